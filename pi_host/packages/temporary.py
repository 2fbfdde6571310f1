"""`-e SOURCE`: a package for one run. Naming it is the consent; policy applies as ever."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pi_host.config.places import Places
from pi_host.packages.entries import Listed
from pi_host.packages.host import PYTHON
from pi_host.packages.loading import loadable
from pi_host.packages.marks import Watch
from pi_host.packages.scope import ScopeFiles, State
from pi_host.packages.source import Source, parse_source
from pi_host.packages.survey import Standing, Survey
from pi_host.security import log
from pi_host.security.policy import Policy
from pi_sdk.errors import PiError


def try_source(
    places: Places, text: str, note: Callable[[str], None], *, offline: bool
) -> list[dict[str, Any]]:
    source = parse_source(text, places.cwd)
    if source.kind == "index" and (places.cwd / text).exists():
        source = parse_source(f"./{text}", places.cwd)
    if source.is_local:
        source = parse_source(source.location, places.cwd)
    scope = ScopeFiles(places, "temporary", places.cache_dir)
    policy = Policy.load(places, project=False)
    standings = _survey(scope, policy, State(now=replace(State().now, entries=[source.spec])))
    if any(standing.problem or standing.remark for standing in standings):  # more than a plain folder
        standings = _survey(scope, policy, _fetch(scope, source, note, offline))
    packages, warnings = loadable(standings)
    if warnings:
        raise PiError("\n".join(warnings))
    return packages


def _survey(scope: ScopeFiles, policy: Policy, state: State) -> list[Standing]:
    return Survey(scope, policy, Watch(), state).packages()


def _fetch(scope: ScopeFiles, source: Source, note: Callable[[str], None], offline: bool) -> State:
    from pi_host.packages.consent import describe_request
    from pi_host.packages.manager import Options, managing
    from pi_host.packages.network import offline_by_default

    with managing(scope.places, Options(offline=offline or offline_by_default(), note=note)) as manager:
        plan = manager.planner(scope).plan([Listed(source.spec, source)])
    for text in [*map(describe_request, plan.requests), *plan.notes]:
        note(text)
    log.record_all(
        scope.places, [change.event(scope) | {"event": "try", "scope": None} for change in plan.changes]
    )
    return State(python=PYTHON, now=plan.after)
