"""Finding the code in a plan that would get full access only because nothing says otherwise."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from pi_common import code_kinds
from pi_common.permissions import Permissions
from pi_host.packages.notes import Note
from pi_host.packages.proposals.files import Surroundings, is_own, named_after, used_by
from pi_host.packages.proposals.least import Proposal, propose
from pi_host.packages.proposals.servers import with_entry
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.behaviour import behaviour_of, by_itself, of_unlocked_server, prepare
from pi_host.packages.scopes.candidates import installed_candidate
from pi_host.packages.scopes.entries import read_entries
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, all_installations
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.security.gate.decide import decide
from pi_sdk.errors import PiError
from pi_sdk.records import record

# What a command does about such code: leave it, offer to confine it, or confine what is a stranger's.
Stance = Literal["leave", "offer", "propose"]


class _Neighbour(NamedTuple):
    item: Installation
    used: dict[str, bool]  # its own places, and whether it writes each
    named: set[str]  # those that only have its name


@record
class Case:
    """One package or server whose access is still to be settled."""

    name: str
    item: Installation | None  # a server that no lock holds has none
    server: ServerEntry | None
    proposal: Proposal
    is_imposed: bool  # it is confined unless the user says otherwise
    access: Permissions | None  # as things stand. None is full access
    notes: Sequence[Note] = ()  # for the user, where nobody is asked

    def confined(self) -> "Case":
        """Return the case with the proposal as its access."""
        return replace(self, access=self.proposal.permissions)


def cases_in(plan: Plan, stance: Stance, named: Collection[str] = ()) -> list[Case]:
    """List a plan's cases: its new code, and the installed packages and servers in `named`.

    A package is named by its id, and a server as `mcp:NAME`.
    """
    if not plan.fetcher or (stance == "leave" and not named):
        return []
    fetcher, after, before = plan.fetcher, all_installations(plan.after), all_installations(plan.state.now)
    asked = [each.installation for each in plan.requests if stance != "leave"]
    items = [
        item for item in asked if item.pin.slot not in before or not before[item.pin.slot].grant.has_code
    ]
    items += [item for item in after.values() if _key(item) in named and item not in items]
    items = [item for item in items if decide(installed_candidate(item), fetcher.rules).is_unlimited]
    items = [item for item in items if item.grant.permissions is None and not item.pin.library]
    # What policy requires must be whole, so a guess at its needs may not limit it.
    required = fetcher.rules.required_with((item.pin.name, item.members) for item in after.values())
    items = [item for item in items if item.pin.server or item.pin.name not in required]
    prepare(items, after, fetcher.behaviours)
    servers, cases = _servers(plan), []
    neighbours = _neighbours(plan, fetcher) if items else []
    has_unread_code = bool(items) and _has_unread_code(plan, items)
    for item in items:
        server = servers.get(item.pin.server or "")
        is_new = stance == "propose" and _is_a_strangers(item) and _key(item) not in named
        around = _surroundings(item, items, neighbours, plan, fetcher)
        around = around._replace(is_new=is_new, has_unread_code=has_unread_code)
        behaviour = behaviour_of(item, after, fetcher.behaviours)
        proposal = propose(item.pin.name, behaviour, around, is_server=server is not None)
        if server:
            proposal = with_entry(proposal, server, fetcher.places)
        proposal = _with_commands(proposal, item.grant.commands)
        proposal = _with_declared_secrets(proposal, item, plan)
        is_imposed = is_new or _key(item) in named
        cases.append(Case(item.pin.server or item.pin.name, item, server, proposal, is_imposed, None))
    for server in servers.values():
        if f"mcp:{server.name}" in named and not server.download and server.permissions is None:
            cases.append(_of_unlocked(server, fetcher))
    return [case.confined() if case.is_imposed else case for case in cases]


def _with_commands(proposal: Proposal, kinds: Collection[str]) -> Proposal:
    """Allow for a plugin's hooks and shell lines, which run in the project and are told of its files."""
    kinds = set(map(code_kinds.plain_kind, kinds))
    permissions, obstacles = proposal.permissions, list(proposal.obstacles)
    if kinds - {code_kinds.SERVERS, code_kinds.PROGRAMS} and "workspace" not in permissions.filesystem:
        permissions = permissions.plus(Permissions(filesystem=("workspace:read",)))
    if code_kinds.PROGRAMS in kinds:
        obstacles.append("the programs in its bin/ are for the agent's own bash, which is not confined")
    return replace(proposal, permissions=permissions, obstacles=obstacles)


def _with_declared_secrets(proposal: Proposal, item: Installation, plan: Plan) -> Proposal:
    """Add the variables that stand in for the secrets which a new package's pi.toml declares."""
    requests = [each for each in plan.requests if each.installation == item and not item.pin.server]
    settings = requests[0].node.facts.settings if requests else {}
    keys = Permissions(
        credentials=tuple(
            name for name, each in settings.items() if each["type"] == "secret" and not name.islower()
        )
    )
    return replace(proposal, permissions=proposal.permissions.plus(keys), secrets=proposal.secrets.plus(keys))


def _key(item: Installation) -> str:
    return f"mcp:{item.pin.server}" if item.pin.server else item.pin.id


def _is_a_strangers(item: Installation) -> bool:
    """Say whether a package came from npm, git or an index, and is not a folder or file of the user's."""
    return item.key is not None and not item.origins[0].startswith(("path:", "example:"))


def _servers(plan: Plan) -> dict[str, ServerEntry]:
    listed: list[ServerEntry] = []
    with suppress(PiError):  # which the plan has a warning for
        listed = servers_of(plan.scope)
    changed = {name: ServerEntry(name, fields) for name, fields in plan.servers.items()}
    return {entry.name: entry for entry in listed} | changed


def _of_unlocked(server: ServerEntry, fetcher: Fetcher) -> Case:
    places = fetcher.places
    proposal = propose(server.name, of_unlocked_server(server, places.cwd), Surroundings(places, {}))
    return Case(server.name, None, server, with_entry(proposal, server, places), True, None)


def _neighbours(plan: Plan, fetcher: Fetcher) -> list[_Neighbour]:
    """List the packages with code that load beside those of a plan."""
    items = list(all_installations(plan.after).values())
    if plan.scope.name != "user":
        with suppress(PiError):
            items += all_installations(ScopeFiles.of(fetcher.places, "user").state().now).values()
    found = []
    for item in (each for each in items if each.grant.has_code):
        is_open = item.grant.permissions is None and not item.pin.library  # so it may compute its paths
        named = set(named_after(item.pin.name, fetcher.places) if is_open else ())
        found.append(_Neighbour(item, _used_by(item, fetcher), named))
    return found


def _has_unread_code(plan: Plan, arriving: list[Installation]) -> bool:
    """Say whether the user has loose extensions, or packages that only Pi has installed."""
    user = ScopeFiles.of(plan.scope.places, "user")
    try:
        state = user.state()
        known = {*state.now.packages, *(item.pin.id for item in arriving)}
        listed = read_entries(user.entries(state), user)
    except PiError:
        return True
    is_listed = any(not item.source or item.source.id not in known for item in listed)
    loose = (user.folder / "extensions").glob("**/*")
    return is_listed or any(file.suffix in (".ts", ".js", ".py") for file in loose)


def _surroundings(
    item: Installation, open_: list[Installation], neighbours: list[_Neighbour], plan: Plan, fetcher: Fetcher
) -> Surroundings:
    """Find the places in which other packages have their settings and data.

    Of two that arrive together and write the same place, neither is the other's elder, so both may have it.
    """
    own = {place for place, writes in _used_by(item, fetcher).items() if writes}
    namesakes = set(named_after(item.pin.name, fetcher.places))
    owners, readers = dict[str, str](), dict[str, str]()
    for other, used, named in (each for each in neighbours if each.item.pin.id != item.pin.id):
        is_peer = other in open_ or item.pin.slot in plan.state.now.packages
        for place, writes in (used | dict.fromkeys(named - namesakes if is_peer else named, True)).items():
            if not (is_peer and place in own):
                (owners if writes else readers)[place] = other.pin.name
    return Surroundings(fetcher.places, owners, readers)


def _used_by(item: Installation, fetcher: Fetcher) -> dict[str, bool]:
    """Map each place of a package's own to whether it writes there."""
    if item.pin.library:
        return {}
    if item.grant.permissions is None:
        return used_by(item.pin.name, by_itself(item, fetcher.behaviours).uses, fetcher.places)
    granted = sorted(item.grant.permissions.filesystem, key=lambda entry: not entry.endswith(":read"))
    used = {re.sub(":(read|write)$", "", entry): not entry.endswith(":read") for entry in granted}
    return {place: used[place] for place in used if place.startswith("~/.") and is_own(place, fetcher.places)}


def by_slot(cases: Collection[Case]) -> Mapping[str, Case]:
    """Map the slot of each case that has an installation to the case."""
    return {case.item.pin.slot: case for case in cases if case.item}
