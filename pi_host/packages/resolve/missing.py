"""What a package that has just arrived will lack when it runs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_common.layouts.patterns import is_glob
from pi_common.layouts.resources import named_paths
from pi_common.modules import SIBLINGS
from pi_host.packages.node.program import require_node, version_of
from pi_host.packages.node.runtime import runtime_modules
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.sources.ranges import npm_needs_newer
from pi_sdk.errors import PiError, with_hint
from pi_sdk.files import read_json
from pi_sdk.text import first_few

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_MAX_POINTER_BYTES = 1024


def missing_parts(node: GraphNode, fetcher: Fetcher) -> Iterator[str]:
    """Word each thing that a package expects and will not find."""
    top = _top(node, fetcher)
    if unbuilt := unbuilt_files(node, fetcher):
        yield unbuilt
    yield from _unbuilt_siblings(top / node.facts.root / SIBLINGS)
    if node.facts.scripts:
        yield from _too_old(_manifest(top / node.facts.root))
    if node.pin.commit and node.artefact:
        yield from fetcher.git.left_out.get(node.pin.id, ())
        pointers = [path for path in sorted(node.artefact.record.files) if _is_lfs_pointer(top / path)]
        if pointers:
            yield f"its files in Git LFS were not fetched: {first_few(pointers, 3)}"


def unbuilt_files(node: GraphNode, fetcher: Fetcher) -> str | None:
    """Name the files that a package lists for Pi and does not hold, if there are any."""
    folder = _top(node, fetcher) / node.facts.root
    absent = [
        path
        for path in named_paths(_manifest(folder).get("pi"))
        if not is_glob(path) and not os.path.exists(folder / path.removeprefix("+"))
    ]
    if not absent:
        return None
    return f"its package.json lists {', '.join(absent)}, which it does not hold. No build is run"


def missing_node() -> str | None:
    """Say why this machine's Node cannot run extensions, if it cannot."""
    try:
        require_node()
    except PiError as error:
        return f"TypeScript extensions will not run: {with_hint(error)}"
    return None


def _unbuilt_siblings(folder: Path) -> Iterator[str]:
    """Name each workspace that came with a package, and that lacks the file which an import of it loads."""
    for sibling in sorted(folder.glob("*")):
        manifest = _manifest(sibling)
        entry = manifest.get("exports") or manifest.get("main")
        while isinstance(entry, dict):
            entry = next((entry[key] for key in (".", "import", "default", "require") if key in entry), None)
        if isinstance(entry, str) and Path(entry).suffix and not os.path.exists(sibling / entry):
            yield f"the workspace {manifest.get('name')}, which it names, lacks {entry}. No build is run"


def _top(node: GraphNode, fetcher: Fetcher) -> Path:
    return fetcher.store.tree(node.artefact.record.key) if node.artefact else Path(node.source.location)


def _manifest(folder: Path) -> Mapping[str, Any]:
    with suppress(PiError):
        return read_json(folder / "package.json")
    return {}


def _too_old(manifest: Mapping[str, Any]) -> Iterator[str]:
    """Compare the versions of Pi and Node that a package asks for with those that it gets."""
    peers, engines = manifest.get("peerDependencies"), manifest.get("engines")
    for module in (each for each in runtime_modules() if each.name.startswith("@earendil-works/")):
        want = peers.get(module.place) if isinstance(peers, dict) else None
        if isinstance(want, str) and npm_needs_newer(module.version, want):
            yield f"it asks for {module.name} {want}, and this pi-host has {module.version}. Upgrade pi-host"
            break
    want = engines.get("node") if isinstance(engines, dict) else None
    if isinstance(want, str) and not missing_node():
        version = version_of(require_node())
        if npm_needs_newer(version, want):
            yield f"it asks for Node {want}, and this machine has {version}"


def _is_lfs_pointer(file: Path) -> bool:
    if not file.is_file() or file.stat().st_size > _MAX_POINTER_BYTES:
        return False
    return file.read_bytes().startswith(_LFS_POINTER)
