"""Writing the access that was chosen into a plan: the entries' `permissions`, and the grants that follow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pi_common.permissions import Permissions
from pi_host.packages.lock import reachable
from pi_host.packages.proposals.cases import Case
from pi_host.packages.resolve.plan import Plan, changes_between
from pi_host.packages.scopes.candidates import installed_candidate
from pi_host.packages.scopes.entries import Listed, confinements, read_entries
from pi_host.packages.scopes.installation import Installation, all_installations, installations
from pi_host.security.gate.decide import decide


def with_access(plan: Plan, cases: Sequence[Case]) -> Plan:
    """Return the plan with each case confined as it says. The gate works out the grants again."""
    chosen = [case for case in cases if case.access is not None]
    if not chosen or not plan.fetcher:
        return plan
    servers, of_packages, wanted = dict(plan.servers), {}, dict[str, Permissions]()
    for case in chosen:
        assert case.access is not None
        if case.server:
            servers[case.name] = {**case.server.fields, "permissions": case.access.as_written()}
            wanted |= {case.item.pin.slot: case.access} if case.item else {}
        elif case.item:
            of_packages[case.item.pin.id] = case.access
    settings, entries, after = dict(plan.settings), plan.after.entries, all_installations(plan.after)
    if of_packages:
        packages = installations(plan.after)
        listed = _confined(settings.get("packages", entries), of_packages, packages, plan)
        settings["packages"] = [item.entry for item in listed]
        entries = [item.entry for item in _confined(entries, of_packages, packages, plan)]
        pins = [item.pin for item in packages.values()]
        wanted |= confinements(listed, pins, {id_: item.terms for id_, item in packages.items()})
    for slot in wanted.keys() & after.keys():
        candidate = installed_candidate(after[slot])._replace(confined_to=wanted[slot], inspect=None)
        after[slot] = replace(after[slot], grant=decide(candidate, plan.fetcher.rules).grant)
    return replace(
        plan,
        after=replace(plan.after, entries=entries, packages={s: item.table() for s, item in after.items()}),
        settings=settings,
        servers=servers,
        changes=changes_between(all_installations(plan.state.now), after),
        requests=[replace(each, installation=after[each.installation.pin.slot]) for each in plan.requests],
    )


def _confined(
    entries: Sequence[str | dict[str, object]],
    chosen: Mapping[str, Permissions],
    packages: Mapping[str, Installation],
    plan: Plan,
) -> list[Listed]:
    """Put each package's permissions in its entry or, with none, in those of the bundles that bring it."""
    listed, pins = read_entries(entries, plan.scope), [item.pin for item in packages.values()]
    with_entry = {item.source.id for item in listed if item.source and not item.is_delta}
    for position, item in enumerate(listed):
        if item.source is None or item.is_delta:
            continue
        brought = reachable(pins, [item.source.id]) - {item.source.id}
        members = {id_: chosen[id_] for id_ in brought & chosen.keys() - with_entry}
        if (own := item.source.id) in chosen:
            # An entry's permissions would also bound all that it brings, and no member's may become its own.
            if any(not packages[id_].pin.library for id_ in brought & packages.keys()):
                members[own] = chosen[own]
            else:
                item = item.confined_to(chosen[own])
        if members:
            item = item.with_members(item.member_permissions | members)
        listed[position] = item
    return listed
