"""From the permissions that a package was granted to the paths and variables that its process gets."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pi_common
import pi_sdk
from pi_common.permissions import GIT, Permissions
from pi_host.config.places import Places
from pi_host.security.programs import search_path
from pi_host.security.sandbox import placeholders
from pi_host.security.sandbox.interface import SYSTEM, Access, Profile
from pi_host.security.sandbox.own_git import git_paths
from pi_host.security.sandbox.own_places import expanded, most_allowed, most_for, pis_folders
from pi_host.security.sandbox.protection import Protection
from pi_host.security.sandbox.repositories import git_places
from pi_host.security.sandbox.sensitive import AGENT_NAMES, Place, entries_of, project_places, user_places
from pi_host.security.sandbox.survey import Survey
from pi_sdk import PiError

MAX_FOLDERS = 1_000_000
PLAIN_VARIABLES = (
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
)


def profile_for(
    permissions: Permissions,
    places: Places,
    *,
    own: Mapping[str, Access],
    guarded: Iterable[str],
    memory_mb: int,
    survey: Survey | None = None,
) -> Profile:
    """Work out the profile of a process from its permissions, leaving out the sensitive places.

    `own` is what the process needs in any case. `guarded` is code that it must not be able to change.
    Launches that start together share a `survey`.
    """
    survey = survey or Survey(places)
    runtime = [
        sys.prefix,
        sys.base_prefix,
        str(Path(__file__).parents[2]),
        *pi_sdk.__path__,
        *pi_common.__path__,
    ]
    system = [survey.real(path) for path in (*SYSTEM, *runtime)]
    protection = survey.once(_protected, tuple(permissions.filesystem), tuple(system), survey).copy()
    paths = protection.paths
    if GIT in permissions.filesystem:
        paths |= git_paths(places.cwd)
    for path in map(survey.real, [*guarded, *runtime]):
        if protection.access(path) == "write":
            paths[path] = "read"
    protection.let_read(system)  # Python may be in a part of the home that was just closed
    paths |= {survey.real(path): access for path, access in own.items()}
    _pin_parents(protection)
    needed = [os.path.abspath(path) for path in (sys.executable, *runtime, *own)]
    links = {*protection.links, *(link for path in needed for link in survey.links_to(path))}
    return Profile(
        {path: paths[path] for path in sorted(paths) if os.path.exists(path)},
        str(places.cwd),
        list(permissions.network),
        permissions.process,
        memory_mb,
        sealed=protection.sealed,
        links=sorted(link for link in links if protection.access(link) == "none"),
        pinned=[link for link in protection.pinned if protection.access(link) == "write"],
        absent=sorted({path for path in protection.absent if protection.access(path) != "none"}),
    )


def clean_environment(env: Mapping[str, str], home: Path) -> dict[str, str]:
    """Return the variables that every confined process gets.

    Python is told not to load from the home, where an earlier version may have left code.
    """
    plain = {name: env[name] for name in PLAIN_VARIABLES if name in env}
    return plain | {"PATH": search_path(), "HOME": str(home), "PYTHONNOUSERSITE": "1"}


def secrets_for(credentials: Iterable[str], env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that a grant of these credentials lets a process see."""
    return {name: value for name, value in env.items() if names_secret(credentials, name)}


def names_secret(credentials: Iterable[str], variable: str) -> bool:
    """Say whether credentials cover a variable. `GITHUB_TOKEN` covers itself, and `github` all `GITHUB_*`."""
    return any(
        variable == name or (name.islower() and variable.startswith(re.sub(r"\W", "_", name.upper()) + "_"))
        for name in credentials
    )


def _granted(entries: Iterable[str], places: Places) -> dict[str, Access]:
    cwd, granted = places.cwd, dict[str, Access]()
    for entry in sorted({*entries} - {GIT}, key=lambda entry: not entry.endswith(":read")):
        place = re.sub(r":(read|write)$", "", entry)
        most = most_for(place, places) if place.startswith("~/.pi/") else None
        if most == "none":
            continue
        name = expanded(re.sub(r"^workspace(?=/|$)", ".", place), places)
        path = _real(cwd / name)
        # Whoever made the project chose where its links lead.
        bound = cwd if entry.endswith(":read") else places.project_dir
        if place.startswith("workspace/.pi/") and not _within(path, str(bound)):
            continue
        if not os.path.isabs(name) and not _within(path, str(cwd)):
            raise PiError(f"its permission for {entry} leads out of the workspace, to {path}")
        granted[path] = "read" if entry.endswith(":read") or most == "read" else "write"
    return granted


def _protected(filesystem: Sequence[str], system: Sequence[str], survey: Survey) -> Protection:
    """Narrow a grant to what it may reach. The system's folders are narrowed too: a home may be in /usr."""
    places = survey.places
    granted = _granted(filesystem, places)
    starts = [places.cwd, *map(Path, granted)]
    around = dict.fromkeys(folder for start in starts for folder in (start, *start.parents))
    tops = [folder for folder in around if os.path.exists(folder / ".git")]
    closed = [*survey.once(user_places, places), *git_places(tops, is_writable=False)]
    closed.append(Place(places.project_dir, "none", "placeholder", holds_settings=True))
    granted = _outside(granted, closed, survey)
    for path, access in granted.items():
        if access == "write" and not os.path.lexists(path) and not Path(path).suffix:
            _make_folder(Path(path), places)
    protection = Protection(granted, survey)
    protection.let_read(system)
    protection.seal_home()
    protection.protect(closed)
    if places.project_dir.is_symlink() and protection.access(str(places.cwd)) == "write":
        raise PiError(
            f"{places.project_dir} is a link, which a process that may write beside it could replace"
        )
    if writable := protection.writable_folders():
        protection.protect(survey.once(_places_of_projects, tuple(writable), tuple(tops), places.cwd))
    return protection


def _make_folder(folder: Path, places: Places) -> None:
    """Make a granted folder, since only what exists can be granted. One in `.pi` goes again if unused."""
    if folder.is_relative_to(places.project_dir):
        with suppress(OSError):
            placeholders.reserve(folder, places.cwd)
    else:
        os.makedirs(folder, exist_ok=True)


def _places_of_projects(writable: Sequence[str], tops: Sequence[Path], cwd: Path) -> list[Place]:
    """List what git and agents obey in the writable folders, and in `tops`, the repositories around them."""
    repositories, with_agents = _search(writable)
    found = git_places([*tops, *repositories], is_writable=True)
    for folder in dict.fromkeys([cwd, *tops, *with_agents]):
        if _real(folder) != _real(Path.home()):
            found += project_places(folder, is_top=folder == cwd or folder in tops)
    return found


def _outside(granted: dict[str, Access], places: Iterable[Place], survey: Survey) -> dict[str, Access]:
    """Take from a grant what it names inside a place that no grant opens."""
    kept, shared = dict(granted), survey.once(pis_folders, survey.places)
    for place in (place for place in places if place.is_firm):
        real = survey.real(place.path)
        for path in [path for path in kept if path.startswith(real) and _within(path, real)]:
            inner = Path(path).relative_to(real).parts
            if len(inner) > 1 and inner[0] in ("worktree", "worktrees"):
                continue  # other agents check projects out there
            most = survey.once(most_allowed, path, survey.places) if Path(real) in shared else place.access
            if most == "read":
                kept[path] = "read"
            elif most != "write":
                del kept[path]
    return kept


def _search(roots: Sequence[str]) -> tuple[list[Path], list[Path]]:
    """Find, in and below some folders, the repositories and the folders that have an agent's settings."""
    repositories, with_agents = list[Path](), list[Path]()
    skipped = {*roots, "/proc", "/sys", "/dev"}
    # Beside each is whether it holds the user's own work. What a tool unpacked must stay removable.
    pending = [(root, True) for root in roots]
    for count, (folder, is_own) in enumerate(pending):
        if count > MAX_FOLDERS:
            raise PiError(
                f"it may write more than {MAX_FOLDERS} folders, too many to find the repositories in"
            )
        for entry in entries_of(folder):
            if entry.name == ".git":
                repositories.append(Path(folder))
                continue
            if is_own and entry.name in AGENT_NAMES:
                with_agents.append(Path(folder))
            if entry.is_dir(follow_symlinks=False) and entry.path not in skipped:
                is_unpacked = entry.name.startswith(".") or entry.name in ("node_modules", "site-packages")
                pending.append((entry.path, is_own and not is_unpacked))
    return repositories, with_agents


def _pin_parents(protection: Protection) -> None:
    """Give each folder above a protected place its own rule, so that it cannot be renamed away."""
    kept = [path for path, access in protection.paths.items() if access != "write"]
    for path in (*kept, *protection.pinned):
        parent = path
        while parent != "/":
            parent = parent.rpartition("/")[0] or "/"
            if protection.access(parent) == "write":
                protection.paths[parent] = "write"


def _real(path: str | Path) -> str:
    return os.path.realpath(path)


def _within(path: str, folder: str) -> bool:
    """Say whether one real path is at or below another."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
