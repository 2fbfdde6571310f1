"""Looking at a package or server, installed or not and whatever policy says of it. None of it is run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pi_common.analysis.behaviour import Behaviour, joined
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.lock import Pin, pins_for
from pi_host.packages.manager import Manager
from pi_host.packages.resolve.known_names import KnownNames
from pi_host.packages.resolve.plan import judge
from pi_host.packages.resolve.resolver import NotAPackage, Resolver
from pi_host.packages.resolve.scripts import with_modules
from pi_host.packages.scopes.behaviour import (
    Scoped,
    behaviour_of,
    by_itself,
    of_folder,
    of_unlocked_server,
    parts_of,
)
from pi_host.packages.scopes.candidates import installed_candidate
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, all_installations
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parsing import parse_source
from pi_host.packages.temporary import preview, statuses_in
from pi_host.security.gate.decide import decide


class Look(NamedTuple):
    """How a package or server stands, and what it is seen to do."""

    status: PackageStatus
    behaviour: Behaviour
    digest: str = ""  # of its own files, if they are fixed
    # By a finding's id: the name and release, and the digest, of the part that it was found in.
    found_in: Mapping[str, tuple[str, str]] = {}


def look_at(manager: Manager, text: str, listed: PackageStatus | None) -> Look:
    """Look at what is `listed` in a scope or, with that None, at a source. It is fetched if need be."""
    if listed is None:
        return _of_source(manager, text)
    scope = manager.project if listed.scope == "project" else manager.user
    scoped = all_installations(scope.state().now)
    if listed.installation and listed.is_as_locked:
        return _of_installed(manager, listed, scoped)
    if listed.is_server:
        return _of_listed_server(manager, scope, listed, scoped)
    source = listed.root.source if listed.root else None
    if listed.root is None or source is None or listed.whole:
        return Look(listed, of_folder(listed.top) if listed.whole else Behaviour())
    # It is not installed as the lock has it, so look at what an install would bring.
    planner = manager.planner(scope, rules=manager.rulebook.for_scope(scope.name).only_to_look())
    after = planner.plan([listed.root]).after
    statuses = statuses_in(scope, manager.rules_at_start(scope), {}, after)
    status = next((each for each in statuses if each.name == listed.name), statuses[0])
    status.problem = status.problem or listed.problem
    return _of_installed(manager, status, all_installations(after))


def _of_listed_server(manager: Manager, scope: ScopeFiles, listed: PackageStatus, scoped: Scoped) -> Look:
    """Look at a server that is not installed as a lock has it."""
    owner, _, name = listed.origin.removeprefix("mcp:").rpartition("/")
    if owner in scoped:  # its code is that package's
        return Look(listed, behaviour_of(scoped[owner], scoped, manager.fetcher(scope).behaviours))
    entry = next((each for each in servers_of(scope) if each.name == name), ServerEntry(name, {}))
    if entry.download and not manager.network.offline:
        locked = pins_for(manager.planner(scope).served, entry.key)
        look = _of_download(manager, scope, entry.download.sources, locked)
        return look._replace(status=replace(listed, installation=look.status.installation))
    behaviour = of_unlocked_server(entry, manager.places.cwd)
    found_in = {each.id: (f"mcp:{name}", entry.digest) for each in behaviour.suspicions}
    return Look(listed, behaviour, entry.digest, found_in)


def _of_source(manager: Manager, text: str) -> Look:
    try:
        statuses, scoped = preview(manager, manager.rulebook.for_user, text)
    except NotAPackage:
        source = parse_source(text, manager.places.cwd)
        if not source.has_releases:
            raise
        return _of_download(manager, manager.user, [source], [])
    if statuses[0].installation is None:
        return Look(statuses[0], of_folder(statuses[0].top))
    return _of_installed(manager, statuses[0], scoped)


def _of_download(
    manager: Manager, scope: ScopeFiles, sources: Sequence[Source], locked: Sequence[Pin]
) -> Look:
    """Look at what `npx` or `uvx` would fetch for an MCP server."""
    rules = manager.rulebook.for_scope(scope.name)
    fetcher, scoped = manager.fetcher(scope, rules.only_to_look()), dict[str, Installation]()
    for node in Resolver(fetcher, locked, {}, alone=True).resolve(sources).nodes.values():
        node.pin = replace(
            node.pin, server=sources[0].name, library=node.pin.id != sources[0].id, runtime=None
        )
        item, _ = judge(node, fetcher, None)
        scoped[node.pin.slot] = with_modules(node, item, None, fetcher) if node.pin.kind == "npm" else item
    own = next(item for item in scoped.values() if not item.pin.library)
    status = PackageStatus(own.pin.name, own.spec, "temporary", f"mcp:{own.pin.name}", own)
    status.top = fetcher.store.tree(own.tree or own.key or "")
    decisions = [decide(installed_candidate(item), rules) for item in (own, *scoped.values())]
    status.level, status.grant = decisions[0].level, decisions[0].grant
    status.problem = next((each.refusal.message for each in decisions if each.refusal), None)
    return _of_installed(manager, status, scoped)


def _of_installed(manager: Manager, status: PackageStatus, scoped: Scoped) -> Look:
    """Look at an installation with all its parts and, for a bundle, with its members."""
    assert status.installation
    own, fetcher = status.installation, manager.fetcher(manager.user)
    if not own.key:  # `~` may have moved since
        own = replace(own, location=str(status.top))
    members = [each for each in scoped.values() if each.pin.name in status.members and not each.pin.server]
    parts = [*parts_of(own, scoped), *(part for member in members for part in parts_of(member, scoped))]
    names = KnownNames(fetcher)
    behaviours, found_in = [], dict[str, tuple[str, str]]()
    for part in parts:
        behaviour = by_itself(part, fetcher.behaviours)
        if part is own:
            behaviour = behaviour.with_suspicions(names.lookalike(own.pin))
        label = f"{part.pin.name}@{part.pin.release}"
        behaviours.append(behaviour if part is own else behaviour.as_dependency(label))
        if part.key and behaviour.suspicions:
            digest = fetcher.behaviours.digest(part.key)
            found_in |= {each.id: (label, digest) for each in behaviour.suspicions}
    for note in names.notes:
        manager.tell(note)
    return Look(status, joined(behaviours), fetcher.behaviours.digest(own.key) if own.key else "", found_in)
