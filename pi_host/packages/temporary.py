"""`-e SOURCE`: a package for one run. Naming it is the consent, and it passes the gate as an install does."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.packages.load.both_scopes import loadable
from pi_host.packages.load.installed import as_package
from pi_host.packages.load.package import InstalledPackage
from pi_host.packages.load.reader import ScopeReader
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.scopes.entries import Listed
from pi_host.packages.scopes.files import ScopeFiles, ScopeState, Snapshot
from pi_host.packages.scopes.installation import Installation, all_installations
from pi_host.packages.scopes.standing_limits import limit_on, standing_limits
from pi_host.packages.sources.host import PYTHON
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parsing import may_mean_folder, parse_source
from pi_host.packages.store.marks import Watch
from pi_host.security import log
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from pi_host.packages.manager import Manager
    from pi_host.packages.resolve.plan import Plan

Limits = Mapping[str, Permissions]  # as `standing_limits` gives them


def temporary_packages(
    places: Places, rules: Rules, text: str, *, note: Callable[[str], None] = lambda text: None
) -> list[InstalledPackage]:
    """Get a source, and all that it brings, ready for one run. `note` is told what each may touch.

    What the user has installed confined is confined here too, whatever its version.
    """
    source, limits = _source(places, text), standing_limits(places, rules.project_loads)
    if source.is_local:
        rules = rules._replace(draft=source.origin)
    if places.authors:
        from pi_host.packages.libraries import borrow_libraries

        borrow_libraries(places, places.authors)
    statuses = statuses_in(_scope(places), rules, limits, Snapshot([source.spec]))
    if any(status.problem or status.remark for status in statuses):  # it is more than a plain folder
        places, snapshot = _fetch(places, rules, limits, source, note)
        statuses = statuses_in(_scope(places), rules, limits, snapshot)
    elif limit_on(limits, source.id, source.origin):
        note(f"{statuses[0].name} is confined, as where it is installed: {statuses[0].grant}")
    packages, warnings = loadable([replace(status, heard=()) for status in statuses])  # which `note` has had
    if warnings:
        raise PiError("\n".join(warnings))
    return list(map(as_package, packages))


def preview(
    manager: "Manager", rules: Rules, text: str
) -> tuple[list[PackageStatus], dict[str, Installation]]:
    """Fetch a source whatever the rules say of it. Return how it would stand, and all that it brings."""
    plan = _plan(manager, rules.only_to_look(), {}, _source(manager.places, text))
    return statuses_in(_scope(manager.places), rules, {}, plan.after), all_installations(plan.after)


def _source(places: Places, text: str) -> Source:
    source = parse_source(text, places.cwd)
    if may_mean_folder(source, places.cwd):
        source = parse_source(f"./{text}", places.cwd)
    return parse_source(source.absolute_spec, places.cwd) if source.is_local else source


def _scope(places: Places) -> ScopeFiles:
    """Make a scope that is never written, and so is always empty."""
    return ScopeFiles(places, "temporary", places.cache_dir)


def statuses_in(scope: ScopeFiles, rules: Rules, limits: Limits, snapshot: Snapshot) -> list[PackageStatus]:
    """Say how a scope's packages would stand if it held this snapshot."""
    state = ScopeState(python=PYTHON, now=snapshot)
    return ScopeReader(scope, rules, Watch(), state, standing=limits).packages()


def _plan(manager: "Manager", rules: Rules, limits: Limits, source: Source) -> "Plan":
    planner = replace(manager.planner(_scope(manager.places), rules=rules), standing=limits)
    return planner.plan([Listed(source.spec, source)])


def _fetch(
    places: Places, rules: Rules, limits: Limits, source: Source, note: Callable[[str], None]
) -> tuple[Places, Snapshot]:
    """Put a source in the store. Return the places that it is found by, and what would be installed."""
    from pi_host.packages.applying import make_way
    from pi_host.packages.changing import Choices, Unattended, check
    from pi_host.packages.manager import ManagerOptions, managing
    from pi_host.web.network import offline_by_default

    audience = Unattended()
    options = ManagerOptions(offline=offline_by_default(), tell=lambda each: note(str(each)))
    with managing(places, options) as manager:
        plan = _plan(manager, rules, limits, source)
        check([plan], Choices(), audience)
        make_way(manager.places, plan, manager.tell)
    for each in audience.notes:
        note(str(each))
    if manager.places.spare_dir:
        note(f"warning: this is not recorded in {log.log_path(places)}, which is read-only")
    else:
        log.record_all(places, [c.event(plan.scope) | {"event": "try", "scope": None} for c in plan.changes])
    return manager.places, plan.after
