"""`-e SOURCE`: a package for one run. Naming it is the consent; policy applies as ever."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pi_host.config.places import Places
from pi_host.packages.load.both_scopes import loadable
from pi_host.packages.load.installed import as_package
from pi_host.packages.load.package import InstalledPackage
from pi_host.packages.load.status import PackageStatus, ScopeReader
from pi_host.packages.scopes.entries import Listed
from pi_host.packages.scopes.files import ScopeFiles, Snapshot, State
from pi_host.packages.sources.host import PYTHON
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parsing import may_mean_folder, parse_source
from pi_host.packages.store.marks import Watch
from pi_host.security import log
from pi_host.security.policy.combined import Policy
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from pi_host.packages.manager import Manager
    from pi_host.packages.resolve.plan import Plan


def temporary_packages(
    places: Places, text: str, *, note: Callable[[str], None] = lambda text: None, offline: bool = False
) -> list[InstalledPackage]:
    """A source to try for one run, and what it brings. `note` is told what each may touch."""
    source = _source(places, text)
    statuses = _statuses(places, Snapshot([source.spec]))
    if any(status.problem or status.warning for status in statuses):  # more than a plain folder
        statuses = _statuses(*_fetch(places, source, note, offline))
    packages, warnings = loadable(statuses)
    if warnings:
        raise PiError("\n".join(warnings))
    return list(map(as_package, packages))


def preview(manager: "Manager", text: str) -> list[PackageStatus]:
    """What a source holds, without installing it."""
    return _statuses(manager.places, _plan(manager, _source(manager.places, text)).after)


def _source(places: Places, text: str) -> Source:
    source = parse_source(text, places.cwd)
    if may_mean_folder(source, places.cwd):
        source = parse_source(f"./{text}", places.cwd)
    return parse_source(source.location, places.cwd) if source.is_local else source


def _scope(places: Places) -> ScopeFiles:
    """A scope that is never written, and so is always empty."""
    return ScopeFiles(places, "temporary", places.cache_dir)


def _statuses(places: Places, snapshot: Snapshot) -> list[PackageStatus]:
    state = State(python=PYTHON, now=snapshot)
    return ScopeReader(_scope(places), Policy.load(places, project=False), Watch(), state).packages()


def _plan(manager: "Manager", source: Source) -> "Plan":
    return manager.planner(_scope(manager.places)).plan([Listed(source.spec, source)])


def _fetch(
    places: Places, source: Source, note: Callable[[str], None], offline: bool
) -> tuple[Places, Snapshot]:
    from pi_host.packages.manager import Options, managing
    from pi_host.packages.resolve.consent import describe_request
    from pi_host.packages.sources.network import offline_by_default

    with managing(places, Options(offline=offline or offline_by_default(), note=note)) as manager:
        plan = _plan(manager, source)
        manager.make_way(plan)
    for text in [*map(describe_request, plan.requests), *plan.notes]:
        note(text)
    if manager.places.spare_dir:
        note(f"warning: this is not recorded in {log.log_path(places)}, which is read-only")
    else:
        log.record_all(places, [c.event(plan.scope) | {"event": "try", "scope": None} for c in plan.changes])
    return manager.places, plan.after
