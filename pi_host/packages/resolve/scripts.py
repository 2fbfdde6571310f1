"""What a package with TypeScript needs besides its own files: its npm dependencies, and the runtime."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pi_common.layouts.interface import canonical
from pi_host.packages.lock import Pin
from pi_host.packages.modules import modules_of
from pi_host.packages.node.resolving import resolve, wanted_by
from pi_host.packages.node.trees import for_here
from pi_host.packages.node.young import LockedModules
from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.fetcher import Fetcher, naming
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.sources.cooldowns import policy_cooldowns
from pi_sdk.errors import PiError
from pi_sdk.files import read_json


def pin_modules(
    node: GraphNode, locked: Sequence[Pin], fetcher: Fetcher, *, may_move: bool, frozen: bool
) -> None:
    """Add a package's npm dependencies to its pin: those that are `locked`, unless it may move.

    A folder has its own `node_modules`, so none are added for it.
    """
    kept = [] if may_move else locked
    with naming(node.source):
        folder = node.artefact and fetcher.store.tree(node.artefact.record.key) / node.facts.root
        wanted, lines = wanted_by(folder) if folder else {}, {}
        if folder and node.demand.is_alone:
            wanted["dependencies"] = _peers(folder) | wanted.get("dependencies", {})
            wanted = {kind: table for kind, table in wanted.items() if table}
        if old := next(
            (pin for pin in kept if (pin.runtime or pin.server) and pin.same_content(node.pin)), None
        ):
            lines = dict(old.modules)
        if wanted and not (old and wanted.get("dependencies", {}).keys() <= lines.keys()):
            if frozen or (node.is_locked and fetcher.network.offline and not old):
                node.pin = replace(node.pin, runtime=None, modules={})
                return
            fetcher.network.require("its dependencies")
            npm = fetcher.npm
            earlier = next((LockedModules(pin.modules, npm) for pin in locked if pin.modules), None)
            lines = resolve(
                wanted,
                fetcher.store.scratch(),
                npm.config,
                npm.rules,
                policy_cooldowns(fetcher.rules),
                peers=node.demand.is_alone,
                locked=earlier,
            )
        node.pin = replace(node.pin, runtime="node", modules=lines)


def with_modules(
    node: GraphNode, item: Installation, old: Installation | None, fetcher: Fetcher
) -> Installation:
    """Put a package's npm dependencies in the store, and return its installation with their tree.

    An install script that was allowed stays so until its version changes.
    """
    modules = modules_of(node.pin.modules)
    with naming(node.source):
        allowed = [
            label
            for label in _buildable(node, fetcher)
            if canonical(_name(label)) in fetcher.builds or (old and label in old.built)
        ]
        if node.artefact and (modules or allowed):
            tree = fetcher.trees.obtain(node.artefact.record, modules, {_name(label) for label in allowed})
            item = replace(item, tree=tree, built=allowed)
    return item


def notes_on_scripts(
    node: GraphNode, item: Installation, old: Installation | None, fetcher: Fetcher
) -> Iterator[Note]:
    """Fetch Pi's libraries if a package needs them, and yield notes on whatever of it will not run."""
    name = node.pin.name
    if not (node.pin.runtime or node.pin.server):
        yield warning(f"{name}: its TypeScript does not run until `pi install` locks its dependencies")
        return
    skipped = sorted({_name(label) for label in _buildable(node, fetcher) if label not in item.built})
    if skipped and (not old or (old.key, old.tree) != (item.key, item.tree)):
        flags = " ".join(f"--allow-build {each}" for each in skipped)
        yield Note(f"{name}: install scripts were not run. If it needs them, install it again with {flags}")
    try:
        if node.pin.runtime:
            fetcher.trees.obtain_runtime()
    except PiError as error:
        yield warning(f"{name}: its TypeScript cannot run yet, for want of Pi's libraries: {error.message}")


def _peers(folder: Path) -> dict[str, str]:
    manifest = read_json(folder / "package.json")
    try:
        about, peers = manifest.get("peerDependenciesMeta", {}), manifest.get("peerDependencies", {})
        return {name: want for name, want in peers.items() if not about.get(name, {}).get("optional")}
    except AttributeError:
        raise PiError("package.json: its peers must be an object") from None


def _buildable(node: GraphNode, fetcher: Fetcher) -> list[str]:
    """List the modules that have install scripts, the package itself among them."""
    labels = [each.label for each in for_here(modules_of(node.pin.modules)) if "build" in each.notes]
    if node.artefact:
        own = read_json(fetcher.store.tree(node.artefact.record.key) / node.facts.root / "package.json")
        if isinstance(own.get("scripts"), dict) and own["scripts"].keys() & {"install", "postinstall"}:
            labels.append(f"{node.pin.name}@{node.artefact.record.digest}")
    return labels


def _name(label: str) -> str:
    return label.rpartition("@")[0]
