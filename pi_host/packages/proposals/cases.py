"""Finding the code in a plan that would get full access only because nothing says otherwise."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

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
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, all_installations
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.security.gate.decide import decide
from pi_sdk.errors import PiError
from pi_sdk.records import record

# What a command does about such code: leave it, offer to confine it, or confine what is a stranger's.
Stance = Literal["leave", "offer", "propose"]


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
    prepare(items, after, fetcher.behaviours)
    servers, cases = _servers(plan), []
    for item in items:
        server = servers.get(item.pin.server or "")
        is_new = stance == "propose" and _is_a_strangers(item) and _key(item) not in named
        around = _surroundings(item, items, plan, fetcher)._replace(is_new=is_new)
        behaviour = behaviour_of(item, after, fetcher.behaviours)
        proposal = propose(item.pin.name, behaviour, around, is_server=server is not None)
        if server:
            proposal = with_entry(proposal, server, fetcher.places)
        proposal = _with_commands(proposal, item.grant.commands)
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


def _surroundings(
    item: Installation, open_: list[Installation], plan: Plan, fetcher: Fetcher
) -> Surroundings:
    """Find the places in which other packages have their settings and data.

    Of two that arrive together and write the same place, neither is the other's elder, so both may have it.
    """
    others = list(all_installations(plan.after).values())
    if plan.scope.name != "user":
        with suppress(PiError):
            others += all_installations(ScopeFiles.of(fetcher.places, "user").state().now).values()
    own = {place for place, writes in _used_by(item, fetcher).items() if writes}
    namesakes = set(named_after(item.pin.name, fetcher.places))
    owners, readers = dict[str, str](), dict[str, str]()
    for other in (each for each in others if each.grant.has_code and each.pin.id != item.pin.id):
        is_peer = other in open_ or item.pin.slot in plan.state.now.packages
        used = _used_by(other, fetcher)
        if other.grant.permissions is None and not other.pin.library:  # it may compute its paths
            guessed = set(named_after(other.pin.name, fetcher.places))
            used |= dict.fromkeys(guessed - namesakes if is_peer else guessed, True)
        for place, writes in used.items():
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
