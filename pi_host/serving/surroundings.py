"""Making up for how other agents start a command: in any folder of a project, and with few variables."""

import os
from collections.abc import Iterator
from pathlib import Path

from pi_host.config.places import Places, repository_top
from pi_host.packages.scopes.agreed import POLICY_VARIABLE, policy_at_install
from pi_host.packages.scopes.files import ScopeFiles

_PROJECT_FILES = ("settings.json", "mcp.json", "pi.lock", "policy.json")


def projects_around(start: Path) -> Iterator[Path]:
    """List the projects that a folder is in, nearest first, up to the top of its repository.

    With no repository, the search ends below the home folder, or below one that is another user's.
    """
    top = repository_top(start)
    for folder in (start, *start.parents):
        is_outside = folder == Path.home().resolve() or folder.stat().st_uid != os.getuid()
        if top is None and folder != start and is_outside:
            return
        if any(os.path.lexists(folder / ".pi" / name) for name in _PROJECT_FILES):
            yield folder
        if folder == top:
            return


def drop_unset_variables() -> None:
    """Remove the variables that an agent forwarded although they were not set.

    Such a one arrives as the placeholder that was to stand for it, or empty.
    """
    for name, value in list(os.environ.items()):
        if value in ("", f"${name}", f"${{{name}}}", f"${{env:{name}}}"):
            del os.environ[name]


def restore_policy_variable(places: Places) -> None:
    """Name the policy file that the packages were installed under, if the agent has dropped its variable."""
    for scope in reversed(ScopeFiles.both(places)):
        if not os.environ.get(POLICY_VARIABLE) and (named := policy_at_install(scope)):
            os.environ[POLICY_VARIABLE] = named
