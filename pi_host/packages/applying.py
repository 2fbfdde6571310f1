"""Making a plan so. Call these with the store held, and only once the plan is checked and agreed to."""

import os
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pi_common.permissions import Permissions
from pi_host.config.places import Places, Scope
from pi_host.packages.data_folders import before_installing, data_not_inherited, is_same_package
from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.agreed import remember_consent
from pi_host.packages.scopes.entries import (
    entry_key,
    read_entries,
)
from pi_host.packages.scopes.files import ScopeState, Snapshot, spec_of, with_spec
from pi_host.packages.scopes.installation import Installation, all_installations
from pi_host.packages.scopes.servers import servers_of
from pi_host.packages.sources.host import PYTHON
from pi_host.packages.store.artefacts import PackageStore
from pi_host.packages.store.handing_on import hand_on, take_over
from pi_host.packages.store.writable import require_writable
from pi_host.security import log
from pi_host.security.trust.decisions import own_change
from pi_host.security.trust.restrictions import forget_guards
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, read_json
from pi_sdk.text import first_few

Tell = Callable[[Note], None]


def apply(places: Places, plan: Plan, tell: Tell) -> None:
    """Make a plan the scope's state, with one rename. `changing.carry_out` checks and asks first."""
    scope, old = plan.scope, plan.state
    is_same = (old.now.lock, old.now.packages) == (plan.after.lock, plan.after.packages)
    python = PYTHON if plan.is_resolved else old.python
    if (
        is_same
        and not plan.settings
        and not plan.servers
        and not plan.writes_lock
        and (old.python == python or not old.change)
    ):
        _remember_consent(plan)
        return
    require_writable(places)
    if plan.servers:
        read_json(scope.folder / "mcp.json")  # raises before any change if it has comments to lose
    make_way(places, plan, tell)
    log.record_all(places, plan.decisions())
    known, on_disk = (
        {entry_key(item): item.entry for item in read_entries(entries, scope)}
        for entries in (old.now.entries, scope.entries(old))
    )
    installed = {key: with_spec(on_disk.get(key, entry), spec_of(entry)) for key, entry in known.items()}
    before = old.before
    regranted = _regranted(plan)
    if plan.changes or plan.settings or regranted:
        before = replace(old.now, entries=[*(known | on_disk | installed).values()])
    if not old.change:
        before = Snapshot(scope.entries(old))
    if before and regranted:
        before = replace(before, regranted=regranted)
    state = ScopeState(str(scope.folder), os.urandom(8).hex(), python, plan.after, before)
    writes_project = scope.name == "project" and (plan.settings or plan.writes_lock or plan.servers)
    with own_change(places) if writes_project else nullcontext():
        scope.switch(state, plan.settings, plan.after.lock if plan.writes_lock else None)
        if plan.servers:
            mode = 0o600 if scope.name == "user" else None  # an entry may hold a key
            with editing_json(scope.folder / "mcp.json", mode) as table:
                table["mcpServers"] = {**(table.get("mcpServers") or {}), **plan.servers}
    _remember_consent(plan)
    log.record_all(places, [change.event(scope) for change in plan.changes])
    for name, (_, permissions) in regranted.items():
        log.record(places, "server regranted", package=name, scope=scope.folder, permissions=permissions)
        tell(Note(f"The MCP server {name} now has: {_in_words(permissions)}"))


def _remember_consent(plan: Plan) -> None:
    """Record what was agreed to. If that fails, another agent runs it only once the project is trusted."""
    if plan.scope.name != "temporary" and plan.scope.state_path.exists():
        with suppress(PiError, OSError):
            remember_consent(plan.scope, [request.installation for request in plan.requests])


def _regranted(plan: Plan) -> dict[str, list[object]]:
    """Map each server whose permissions a plan changes to those that it has, and those that it will have."""
    pairs = {
        entry.name: [entry.fields.get("permissions"), plan.servers[entry.name].get("permissions")]
        for entry in (servers_of(plan.scope) if plan.servers else ())
        if entry.name in plan.servers
    }
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _in_words(table: Any) -> str:
    if table is None:
        return "full access"
    return "; ".join(Permissions.from_table(table).words()) or "no permissions"


def make_way(places: Places, plan: Plan, tell: Tell) -> None:
    """See that each package of a plan will find what it has stored, and nothing that another has."""
    arrivals = [change.new for change in plan.changes if change.new]
    before_installing(places, [(each.data_name, each.identity) for each in arrivals if each.data_name])
    store = PackageStore(places)
    if plan.scope.name == "user":  # a project's copies may be a stranger's, and the store is shared
        for item in (each for each in arrivals if each.pin.slot in plan.pis_folders):
            _take_over_from_pi(store, item, plan.pis_folders[item.pin.slot], tell)
    for old, new in ((change.old, change.new) for change in plan.changes):
        if not (old and old.key and new and new.key):
            continue
        if not is_same_package(old.identity, new.identity):
            name = new.data_name
            if name and (note := data_not_inherited(places, name, old.identity, new.identity)):
                tell(Note(note))
            continue
        source, target = old.tree or old.key, new.tree or new.key
        if source != target and (paths := hand_on(store, source, target)):
            tell(
                Note(
                    f"{new.pin.name}: both versions have {', '.join(paths)}. "
                    f"The copy that is not used is kept in {store.aside(target)}."
                )
            )


def _take_over_from_pi(store: PackageStore, new: Installation, copy: Path, tell: Tell) -> None:
    copied, edited = take_over(store, copy, new.tree or new.key or "")
    if copied:
        tell(Note(f"{new.pin.name}: copied {first_few(copied, 3)} from Pi's folder for it."))
    if edited:
        tell(warning(f"{new.pin.name}: the edits to {first_few(edited, 3)} in {copy} do not carry over."))


def compile_packages(places: Places, plan: Plan) -> None:
    """Compile the TypeScript of a plan's packages, and Pi's libraries, so that no start has to."""
    items = [item for item in all_installations(plan.after).values() if item.pin.runtime]
    if not items:
        return
    from pi_host.packages.node.compiled import compile_trees
    from pi_host.packages.node.runtime import runtime_key

    with suppress(PiError):  # as with no Node here. The first start tries again, and says what is wrong
        keys = filter(None, [item.tree or item.key for item in items])
        compile_trees(PackageStore(places), [runtime_key(), *keys])


def drop_guards(places: Places, plan: Plan, accepted: Collection[str]) -> None:
    """After a plan is applied, stop counting on the guards that it removed or that the user has named."""
    scope: Scope = "project" if plan.scope.name == "project" else "user"
    forget_guards(places, scope, [change.pin.name for change in plan.changes if not change.new])
    for name in forget_guards(places, scope, accepted):
        if name not in plan.dropped_guards:  # which are logged with the plan's other decisions
            log.record(places, "guard dropped", package=name, scope=plan.scope.folder)


def write_lock(places: Places, plan: Plan, tell: Tell) -> None:
    """Write a plan's lock and settings, with nothing installed or agreed to."""
    after = replace(plan.after, packages=plan.state.now.packages)
    apply(places, replace(plan, after=after, changes=(), requests=()), tell)
