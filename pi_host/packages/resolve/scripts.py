"""What a package with JavaScript needs besides its own files: its npm dependencies, and the runtime."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pi_common.layouts.interface import canonical
from pi_common.modules import modules_of
from pi_host.packages.lock import Pin
from pi_host.packages.node.chosen import Chosen
from pi_host.packages.node.manifests import Manifests, read_manifests
from pi_host.packages.node.resolving import resolve
from pi_host.packages.node.trees import for_here
from pi_host.packages.node.young import LockedModules
from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.fetcher import Fetcher, naming
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.sources.cooldowns import policy_cooldowns
from pi_host.packages.sources.pis_copies import PisCopies
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")


def may_need_npm(node: GraphNode) -> bool:
    """Say whether a package has code that could import its npm dependencies."""
    if node.demand.is_alone:
        return node.pin.kind == "npm"
    if node.facts.scripts:
        return True
    files = node.artefact.record.files if node.artefact and node.pin.kind in ("npm", "git") else {}
    if "package.json" not in files:
        return False
    skills = tuple(file.removesuffix("SKILL.md") for file in node.facts.resources.get("skills", ()))
    return bool(node.facts.runs) or any(
        file.startswith(skills) and file.endswith(_JAVASCRIPT) for file in files
    )


def pin_modules(
    node: GraphNode,
    locked: Sequence[Pin],
    fetcher: Fetcher,
    pis: PisCopies | None,
    *,
    may_move: bool,
    frozen: bool,
) -> None:
    """Add a package's npm dependencies to its pin: those that are `locked`, unless it may move.

    A folder has its own `node_modules`, so none are added for it. Where only hooks, servers or skills would
    use them, the package installs without them if they cannot be locked, and says so.
    """
    is_essential = bool(node.demand.is_alone or node.facts.scripts)
    old = next((pin for pin in locked if pin.same_content(node.pin)), None)
    with naming(node.source):
        chosen: Chosen | None
        if old and not may_move and not is_essential:
            chosen = Chosen(old.modules, old.links)
        else:
            try:
                kept = old if old and old.has_tree and not may_move else None
                chosen = _modules(node, kept, locked, fetcher, pis, frozen=frozen)
            except PiError as error:
                if is_essential or (old and old.has_tree):
                    raise
                chosen = Chosen(remarks=[f"it is installed without its npm packages, as {error.message}"])
    runtime = "node" if chosen is not None and is_essential else None
    chosen = chosen or Chosen()
    node.pin = replace(node.pin, runtime=runtime, modules=chosen.modules, links=chosen.links)
    node.remarks = list(chosen.remarks)


def _modules(
    node: GraphNode,
    kept: Pin | None,
    locked: Sequence[Pin],
    fetcher: Fetcher,
    pis: PisCopies | None,
    *,
    frozen: bool,
) -> Chosen | None:
    """Keep or choose a package's dependencies. Return None if the lock lacks them and npm cannot be asked."""
    if node.artefact is None:
        return Chosen()
    folder = fetcher.store.tree(node.artefact.record.key) / node.facts.root
    manifests = read_manifests(folder, is_repository=node.pin.kind == "git", with_peers=node.demand.is_alone)
    if kept and manifests.root.get("dependencies", {}).keys() <= {*kept.modules, *kept.links}:
        return Chosen(kept.modules, kept.links)
    if not manifests.wants_any:
        return Chosen()
    if frozen or (node.is_locked and fetcher.network.offline and not kept):
        return None
    return _choose(node, manifests, folder, locked, fetcher, pis)


def _choose(
    node: GraphNode,
    manifests: Manifests,
    folder: Path,
    locked: Sequence[Pin],
    fetcher: Fetcher,
    pis: PisCopies | None,
) -> Chosen:
    if fetcher.mirror:  # which has the tree that was reviewed
        release = fetcher.mirror.tree_of(node.pin, is_server=node.demand.is_alone)
        return Chosen(release.modules, release.links)
    key = (folder, node.demand.is_alone)
    if key not in fetcher.npms_choices:
        fetcher.network.require("its dependencies")
        copy = pis.of(node.source) if pis and not locked else None
        as_in_pi = None
        if pis and copy and copy.release in (node.pin.version, node.pin.commit):
            as_in_pi = pis.npm_lock(node.source, copy)
        fetcher.npms_choices[key] = resolve(
            manifests,
            fetcher.store.scratch(),
            fetcher.npm,
            policy_cooldowns(fetcher.rules),
            peers=node.demand.is_alone,
            locked=next((LockedModules(pin.modules, fetcher.npm) for pin in locked if pin.modules), None),
            as_in_pi=as_in_pi,
        )
    return fetcher.npms_choices[key]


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
        if node.artefact and (modules or node.pin.links or allowed):
            built = {_name(label) for label in allowed}
            tree = fetcher.trees.obtain(node.artefact.record, modules, node.pin.links, built)
            item = replace(item, tree=tree, built=allowed)
    return item


def notes_on_scripts(
    node: GraphNode, item: Installation, old: Installation | None, fetcher: Fetcher
) -> Iterator[Note]:
    """Fetch Pi's libraries if a package needs them, and yield notes on whatever of it will not run."""
    name = node.pin.name
    yield from (warning(f"{name}: {remark}") for remark in node.remarks)
    if not node.pin.has_tree:
        if node.facts.scripts:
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
