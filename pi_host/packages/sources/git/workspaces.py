"""A folder that is one of its repository's npm workspaces, and the siblings that it imports by name.

Without them npm would look those names up on its registry, where they may be anyone's.
"""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_common.limits import MAX_MANIFEST_BYTES
from pi_common.modules import PLACE, SIBLINGS, is_inner_path
from pi_host.packages.sources.git.repository import Repository
from pi_sdk.errors import PiError
from pi_sdk.files import parse_json

_CODE = ("*package.json", "*.ts", "*.mts", "*.cts", "*.tsx", "*.js", "*.mjs", "*.cjs")


def siblings_of(repository: Repository, tree: str, folder: str) -> tuple[str, ...]:
    """List the other workspaces whose names a folder's code or manifest quotes, however indirectly."""
    workspaces = _workspaces(repository, tree)
    if folder not in workspaces.values():
        return ()
    quoted = {f"{quote}{name}{end}": name for name in workspaces for quote in "\"'" for end in (quote, "/")}
    found = [folder]
    for each in found:
        names = {quoted[text] for text in repository.search(f"{tree}:{each}", list(quoted), _CODE)}
        found += sorted({workspaces[name] for name in names} - set(found))
    return tuple(sorted(found[1:]))


def with_siblings(repository: Repository, tree: str, folder: str, siblings: Sequence[str]) -> str:
    """Return a tree in which the folder holds a copy of each sibling."""
    grafted = tree
    for number, sibling in enumerate(siblings):
        place = f"{folder}/{SIBLINGS}/{number}-{posixpath.basename(sibling)}"
        grafted = repository.graft(grafted, place, repository.id_of(f"{tree}:{sibling}"))
    return grafted


def _workspaces(repository: Repository, tree: str) -> dict[str, str]:
    """Map the name of each workspace to its folder."""
    patterns = _patterns(repository, tree)
    if not isinstance(patterns, list):
        return {}
    from wcmatch import glob

    globs = [posixpath.normpath(each) for each in patterns if isinstance(each, str)]
    files = [
        path for path in repository.files(tree) if path.endswith("/package.json") and is_inner_path(path)
    ]
    folders = [posixpath.dirname(path) for path in files if "node_modules/" not in path]
    folders = list(glob.globfilter(folders, globs, flags=glob.GLOBSTAR | glob.BRACE | glob.NEGATE))
    manifests = repository.objects(*(f"{tree}:{folder}/package.json" for folder in folders))
    names = (str(_manifest(each).get("name", "")) for each in manifests)
    return {name: folder for name, folder in zip(names, folders, strict=True) if PLACE.fullmatch(name)}


def _patterns(repository: Repository, tree: str) -> object:
    """Read which folders are workspaces, as npm, Yarn, Bun or pnpm is told."""
    manifest, pnpms = repository.objects(f"{tree}:package.json", f"{tree}:pnpm-workspace.yaml")
    patterns = _manifest(manifest).get("workspaces")
    if not patterns and pnpms and len(pnpms[1]) <= MAX_MANIFEST_BYTES:
        import yaml

        with suppress(yaml.YAMLError, RecursionError):
            patterns = yaml.load(pnpms[1], yaml.BaseLoader)
    return patterns.get("packages") if isinstance(patterns, dict) else patterns


def _manifest(found: tuple[str, bytes] | None) -> dict[str, Any]:
    with suppress(PiError):
        return (
            parse_json(found[1].decode("utf-8-sig", errors="replace"), Path("package.json")) if found else {}
        )
    return {}
