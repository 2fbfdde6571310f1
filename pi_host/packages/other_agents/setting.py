"""The setting `otherAgents`: the agents that a scope's packages are written out for."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from pi_common.other_agents.known import WRITTEN_FOR
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.security.trust.decisions import own_change
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json
from pi_sdk.parsing import check_case

KEY = "otherAgents"


def listed_agents(scope: ScopeFiles) -> list[str]:
    """Read the ids of a scope's other agents."""
    check_case(settings := scope.settings(scope.state()), [KEY], str(scope.settings_path))
    names = settings.get(KEY) or []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise PiError(f'{scope.settings_path}: `{KEY}` must be a list, such as ["claude", "codex"]')
    try:
        return agent_ids(names)
    except PiError as error:
        raise PiError(f"{scope.settings_path}: `{KEY}`: {error.message}", error.hint) from None


def agent_ids(names: Iterable[str]) -> list[str]:
    """Return the id of each agent that is named, once. An agent's full name will do, in any letter case."""
    known = {_plain(name): id_ for id_, (title, _) in WRITTEN_FOR.items() for name in (id_, title)}
    for name in (names := list(names)):
        if _plain(name) not in known:
            raise PiError(f"there is no agent `{name}`", f"Choose among {', '.join(WRITTEN_FOR)}.")
    return list(dict.fromkeys(known[_plain(name)] for name in names))


def check_not_at_home(scope: ScopeFiles, ids: list[str]) -> None:
    """Refuse other agents for a project in the home folder. They would start its hooks in every project."""
    if ids and scope.name == "project" and scope.folder.parent == Path.home().resolve():
        raise PiError(
            f"a project in your home folder cannot have `{KEY}`: they read their files there as your own",
            f"Leave out -l. If {scope.settings_path} has `{KEY}`, take that out.",
        )


def save_agents(scope: ScopeFiles, ids: list[str]) -> None:
    """Make these the scope's other agents."""
    trust_carried = own_change(scope.places) if scope.name == "project" else nullcontext()
    with trust_carried, editing_json(scope.settings_path) as settings:
        settings[KEY] = ids
        if not ids:
            del settings[KEY]


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", " ")
