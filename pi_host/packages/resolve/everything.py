"""Planning to install all that a scope lists. Some may never have been locked, as after a switch from Pi."""

from dataclasses import replace

from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.resolve.planner import Planner
from pi_host.packages.scopes.entries import Listed
from pi_host.packages.scopes.installation import installations
from pi_host.packages.sources.pis_copies import PisCopies
from pi_sdk.errors import PiError


def plan_everything(planner: Planner) -> Plan:
    """Plan for every entry, at the releases that Pi has. A new entry that fails costs only itself."""
    pis = PisCopies(
        planner.scope.folder, planner.fetcher.npm.config if planner.scope.name == "user" else None
    )
    planner = replace(planner, pis=pis)
    try:
        plan = planner.plan(planner.listed)
    except PiError as error:
        plan = _plan_the_rest(planner, error)
    return _compared_with_pi(plan, planner, pis)


def _plan_the_rest(planner: Planner, error: PiError) -> Plan:
    """Find the new entries that fail by themselves, and plan without them. Raises if that does not help."""
    new = _new_entries(planner)
    if len(planner.listed) < 2:
        raise error
    failures = [_failure_of(item, planner) for item in new]
    failed = [item for item, failure in zip(new, failures, strict=True) if failure]
    rest = [item for item in planner.listed if item not in failed]
    if not failed:
        raise error
    plan = replace(planner, listed=rest).plan(rest)
    planned = iter(plan.after.entries)  # and those that failed stay in the settings, in their places
    entries = [item.entry if item in failed else next(planned) for item in planner.listed]
    settings = {key: value for key, value in plan.settings.items() if key != "packages"}
    if entries != [item.entry for item in planner.listed]:
        settings["packages"] = entries
    return replace(plan, settings=settings, failures=list(filter(None, failures)))


def _new_entries(planner: Planner) -> list[Listed]:
    """List the entries that can be left out with nothing taken from the lock or from what is installed."""
    pins = [*planner.locked, *(item.pin for item in installations(planner.state.now).values())]
    known = {pin.id for pin in pins}
    listed = {item.source.id for item in planner.listed if item.source}
    has_lost_an_entry = any(pin.requested and pin.id not in listed for pin in pins)
    new = [
        item for item in planner.listed if item.source and item.source.id not in known and not item.is_delta
    ]
    if not has_lost_an_entry:  # or one that cannot be read may be that entry, with a slip in it
        new += [item for item in planner.listed if item.problem]
    return new


def _failure_of(item: Listed, planner: Planner) -> PiError | None:
    if item.source is None:
        return item.problem
    try:
        planner.plan([item], only=[item.source.id])
    except PiError as error:
        if item.source.spec in error.message:
            return error
        return PiError(f"{item.spec}: {error.message}", error.hint)
    return None


def _compared_with_pi(plan: Plan, planner: Planner, pis: PisCopies) -> Plan:
    """Say where a package that Pi has gets another release, and note the copies that are taken over."""
    locked, folders = {pin.id for pin in planner.locked}, {}
    sources = {item.source.id: item.source for item in planner.listed if item.source}
    notes: list[Note] = []
    for pin in (change.pin for change in plan.changes if change.kind == "install" and not change.pin.server):
        copy = pis.of(sources[pin.id]) if pin.id in sources and pin.id not in locked else None
        if copy and copy.release in (pin.version, pin.commit):
            folders[pin.id] = copy.folder
        elif copy:
            why = "its entry, its source or a rule does not allow that one"
            notes.append(warning(f"{pin.name} is locked at {pin.release}, and Pi has {copy.label}: {why}."))
    if folders:
        notes.append(Note("The releases that Pi has installed are kept. `pi outdated` lists newer ones."))
    return replace(plan, notes=[*plan.notes, *notes], pis_folders=folders)
