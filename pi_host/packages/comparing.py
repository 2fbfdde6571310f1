"""Working out the changes that `pi diff` shows. Every release comes through the fetcher, and none is run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pi_host.packages.changing import raise_if_blocked
from pi_host.packages.lock import Pin, parse_both_sides
from pi_host.packages.manager import Manager
from pi_host.packages.notes import Note, warning
from pi_host.packages.releases_by_name import entry_for, other_release, refuse_namesake
from pi_host.packages.report.pinned_files import artefact_of, key_with_modules
from pi_host.packages.resolve.bystanders import is_same_release
from pi_host.packages.resolve.graph import Demand, GraphNode
from pi_host.packages.resolve.plan import Change, Plan, assess
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, all_installations
from pi_host.packages.scopes.locked import read_all_locked
from pi_host.security.gate.decision import Refused
from pi_sdk.errors import PiError


class Comparison(NamedTuple):
    """What would change, and what a reader should know about how that was found."""

    changes: Sequence[Change]
    warnings: Sequence[Note]
    notes: Sequence[Note]  # those of the plans, which explain why nothing would change


def compare(manager: Manager, names: Sequence[str], *, local: bool) -> Comparison:
    """Compare what the scopes have with an update or, if `names` has releases, with those.

    What is named is shown even if policy refuses it, since that is how it comes to be reviewed.
    """
    warnings = []
    try:
        plans = _plans(manager, names, local)
    except Refused as refusal:
        if not names:
            raise
        warnings.append(warning(f"this is refused, and is shown without policy's limits on it: {refusal}"))
        plans = _plans(manager.only_to_look(), names, local)
    changes = list[Change]()
    for plan in plans:
        warnings += plan.notes_on_held()
        changes += _since_the_lock(plan, manager, warnings)
    notes = [note for plan in plans for note in plan.notes if note not in warnings]
    return Comparison(changes, warnings, notes)


def _plans(manager: Manager, names: Sequence[str], local: bool) -> list[Plan]:
    scopes = manager.scopes_for(local)
    plans, plain, sources = list[Plan](), list[str](), dict[ScopeFiles, list[str]]()
    for name in names:
        release = other_release(name, scopes)
        if release and release.pin.server:
            plans.append(manager.install(release.scope, [], new_servers=entry_for(release)))
        elif release:
            sources.setdefault(release.scope, []).append(release.spec)
        elif manager.names_a_release(name):
            refuse_namesake(name, manager.scopes)
            holding = [scope for scope in scopes if manager.find(scope, name)]
            sources.setdefault(holding[-1] if holding else scopes[0], []).append(name)
        else:
            plain.append(name)
    plans += [manager.install(scope, specs, override=True) for scope, specs in sources.items()]
    if plain or not names:
        plans += manager.update(scopes, plain, raise_if_blocked)
    return plans


def _since_the_lock(plan: Plan, manager: Manager, warnings: list[Note]) -> Iterator[Change]:
    """List a plan's changes. Where nothing is installed, as in a fresh clone, they count from the lock."""
    scope, installed = plan.scope, all_installations(plan.state.now)
    locked = parse_both_sides(scope.lock_text(plan.state), scope.lock_path)
    staying = {pin.slot for pin in parse_both_sides(plan.after.lock, scope.lock_path)}
    pairs: list[tuple[Pin, Installation | None]] = []
    for change in plan.changes:
        earlier = [pin for pin in locked if pin.slot == change.pin.slot]
        if change.old or not earlier:
            yield change
        elif not any(is_same_release(pin, change.pin) for pin in earlier):
            pairs.append(
                (next((pin for pin in earlier if pin.marker == change.pin.marker), earlier[0]), change.new)
            )
    pairs += [(pin, None) for pin in locked if pin.slot not in staying and pin.slot not in installed]
    for pin, new in pairs:
        try:
            yield Change(_as_if_installed(pin, new, scope, manager), new)
        except PiError as error:
            warnings.append(
                warning(f"{pin.name} {pin.release} could not be read to compare: {error.message}")
            )
            if new:
                yield Change(None, new)


def _as_if_installed(
    pin: Pin, successor: Installation | None, scope: ScopeFiles, manager: Manager
) -> Installation:
    """Fetch a locked release, whatever policy says of it, and describe it as an install would."""
    locked = next(each for each in read_all_locked(scope) if each.server == pin.server)
    source = locked.source(pin)
    if source is None or source.loads_in_place:
        raise PiError("it is a folder or file on someone's machine")
    looking = manager.only_to_look().fetcher(scope)
    artefact = artefact_of(pin, source, looking)
    if successor:  # a lock does not hold the terms of bundles
        locked = replace(locked, installed={**locked.installed, pin.id: successor})
    node = GraphNode(Demand(source), pin, artefact.record.facts, artefact, is_locked=True)
    item, _ = assess(node, manager.fetcher(scope), locked.confinements().get(pin.id))
    return replace(item, tree=key_with_modules(pin, artefact, None, looking))
