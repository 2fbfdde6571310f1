"""The places that hold keys, and those from which an agent or a login loads code with full access."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pi_common.layouts.resources import named_paths
from pi_common.other_agents.known import AGENTS
from pi_host.config.places import Places
from pi_host.config.temporary import hosts_folder
from pi_host.security.programs import search_path
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

_OF_AGENTS = [agent.files for agent in AGENTS]

# Below the home folder. A grant of the home reaches no hidden name anyway: these hold even when one is named.
KEYS = """
    .ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .git-credentials .password-store .pgpass
    .vault-token .config/git/credentials .config/gh .config/gcloud .config/uv .config/pip
    .local/share/keyrings Library/Keychains
    .pi .agents .config/Code
""".split()  # noqa: SIM905
KEYS += [name for files in _OF_AGENTS for name in files.home_folders]
ZSH_FILES = [".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"]
STARTUP = """
    .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .cshrc .tcshrc .login .kshrc
    .xprofile .xsessionrc .pam_environment .gitconfig .config/git .config/fish .config/nushell .config/direnv
    .config/autostart .config/environment.d .config/systemd .local/share/systemd Library/LaunchAgents
    .vscode .vscode-server
""".split()  # noqa: SIM905
STARTUP += [name for files in _OF_AGENTS for name in files.programs]
# These are in folders that builds must be able to add to, so they are protected only once they exist.
IN_CACHES: dict[str, Literal["none", "read"]] = {
    ".cargo/credentials": "none",
    ".cargo/credentials.toml": "none",
    ".local/share/uv/credentials": "none",
    **{name: "read" for files in _OF_AGENTS for name in files.caches},
}
PROGRAMS = ["bin", ".local/bin", ".local/lib", "node_modules"]

# What moves those places.
_XDG = {"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_CACHE_HOME": ".cache"}
_KEY_FOLDER_VARIABLES = """
    PI_CODING_AGENT_DIR
    GNUPGHOME DOCKER_CONFIG GH_CONFIG_DIR CLOUDSDK_CONFIG AZURE_CONFIG_DIR PASSWORD_STORE_DIR
""".split()  # noqa: SIM905
_KEY_FILE_VARIABLES = """
    AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE KUBECONFIG NETRC NPM_CONFIG_USERCONFIG npm_config_userconfig
    GOOGLE_APPLICATION_CREDENTIALS
""".split()  # noqa: SIM905
_STARTUP_FILE_VARIABLES = ["BASH_ENV", "GIT_CONFIG_GLOBAL"]
_STARTUP_FILE_VARIABLES += [name for files in _OF_AGENTS for name in files.file_variables]

# In a project.
AGENT_FOLDERS = [".pi", ".agents", ".vscode"]
AGENT_FOLDERS += [name for files in _OF_AGENTS for name in files.project_folders]
AGENT_FILES = [name for files in _OF_AGENTS for name in files.project_files]
AGENT_NAMES = frozenset(name.partition("/")[0] for name in (*AGENT_FOLDERS, *AGENT_FILES))


class Place(NamedTuple):
    """A path that a grant of a folder above it does not open."""

    path: Path
    access: Literal["none", "read"]  # the most that a confined process gets
    # How it is kept from being made: by closing the folder it would be made in, by an empty folder in its
    # place, or only where the mechanism can refuse a name.
    if_missing: Literal["seal", "placeholder", "name"] = "seal"
    is_firm: bool = True  # even a grant that names it gets no more
    holds_settings: bool = False  # what the links in it lead to is loaded too


def is_private(name: str) -> bool:
    """Say whether an entry of the home folder belongs to the user's programs, and is not the user's work."""
    return name.startswith(".") or name in ("Library", "snap")


def user_places(places: Places) -> list[Place]:
    """List the places of the user and of the machine, whether or not they exist."""
    home = Path.home()
    found = [Place(places.agent_dir, "none", holds_settings=True)]
    found.append(Place(hosts_folder(), "none", "name"))  # with other workers' folders
    if places.spare_dir:  # it has the store and the caches
        found.append(Place(places.spare_dir, "none"))
    for name in KEYS:
        found += _below_home(home, name, "none", places)
    for name in (*STARTUP, *ZSH_FILES):
        found += _below_home(home, name, "read", places)
    for name, access in IN_CACHES.items():
        found += [Place(place.path, access, "name") for place in _below_home(home, name, access, places)]
    found += [Place(home / name, "read", is_firm=False) for name in PROGRAMS]
    found += _named_by_variables(places)
    found += [Place(Path(name), "none") for name in ("/etc/pi", places.env.get("PI_SYSTEM_POLICY")) if name]
    system = ("/proc", "/sys", "/dev", "/run", "/etc/shadow", "/etc/ssh")
    found += [Place(Path(name), "none", "name") for name in system]
    found.append(Place(Path("/etc"), "read", is_firm=False))
    for folder in map(Path, dict.fromkeys(filter(None, search_path().split(os.pathsep)))):
        if not _is_in_project(folder, places):  # a project's .venv/bin is the project's to change
            found.append(Place(folder, "read", is_firm=False))
    return found + _named_in_settings(places)


def project_places(folder: Path, *, is_top: bool) -> list[Place]:
    """List what agents load from a folder. Only a project's top gets placeholders."""
    if_missing: Literal["placeholder", "name"] = "placeholder" if is_top else "name"
    found = [
        Place(folder / name, "read", if_missing, is_firm=False, holds_settings=True) for name in AGENT_FOLDERS
    ]
    # A stand-in for one of these files would be read as settings, or would stop its agent.
    found += [Place(folder / name, "read", "name", is_firm=False) for name in AGENT_FILES]
    return [place for place in found if is_top or os.path.lexists(place.path)]


def linked_places(place: Place) -> list[Place]:
    """List the links in a place's first two levels, such as those to a repository of dotfiles."""
    is_projects, found = place.if_missing == "placeholder", []
    for entry in entries_of(place.path):
        if entry.is_symlink():
            may_be_key = place.access == "none" and not is_projects and not entry.name.endswith(".md")
            if may_be_key and os.path.isfile(entry):
                found.append(Place(Path(entry), "none", "name", is_firm=False))
            else:
                found.append(Place(Path(entry), "read", "name", is_firm=False))
        elif entry.is_dir():
            links = [inner for inner in entries_of(entry.path) if inner.is_symlink()]
            found += [Place(Path(link), "read", "name", is_firm=False) for link in links]
    return found


def entries_of(folder: str | Path) -> list[os.DirEntry[str]]:
    """List a folder, or return nothing if it cannot be listed."""
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _below_home(home: Path, name: str, access: Literal["none", "read"], places: Places) -> Iterator[Place]:
    """Yield a place in the home, and where an XDG variable moves it. Another shell may lack that."""
    yield Place(home / name, access, holds_settings=True)
    for variable, usual in _XDG.items():
        base = places.env.get(variable, "") if name.startswith(f"{usual}/") else ""
        if base.startswith("/"):
            yield _moved_folder(Path(base, name.removeprefix(f"{usual}/")), access, places)


def _named_by_variables(places: Places) -> Iterator[Place]:
    def paths(*variables: str) -> Iterator[Path]:
        for variable in variables:
            for value in filter(None, places.env.get(variable, "").split(os.pathsep)):
                yield places.cwd / os.path.expanduser(value)

    folders = list(paths(*_KEY_FOLDER_VARIABLES))
    for files in _OF_AGENTS:
        for variable, inside in files.folder_variables.items():
            folders += [base / inside for base in paths(variable)]
    for folder in folders:
        if not Path.home().is_relative_to(folder):
            yield _moved_folder(folder, "none", places)
    yield from (
        _moved_file(file, "none", places) for file in paths(*_KEY_FILE_VARIABLES) if file != Path(os.devnull)
    )
    yield from (_moved_file(file, "read", places) for file in paths(*_STARTUP_FILE_VARIABLES))
    yield from (_moved_file(base / name, "read", places) for base in paths("ZDOTDIR") for name in ZSH_FILES)
    for base in paths("CARGO_HOME"):
        yield from (Place(base / name, "none", "name") for name in ("credentials", "credentials.toml"))


def _moved_folder(path: Path, access: Literal["none", "read"], places: Places) -> Place:
    """Protect a folder that a variable names, without sealing a project that holds it."""
    return Place(path, access, "placeholder" if _is_in_project(path, places) else "seal", holds_settings=True)


def _moved_file(path: Path, access: Literal["none", "read"], places: Places) -> Place:
    """Protect a file that a variable names, without sealing a project that holds it."""
    return Place(path, access, "name" if _is_in_project(path, places) else "seal")


def _named_in_settings(places: Places) -> list[Place]:
    """List the extensions, skills and local packages that the user's settings load from anywhere."""
    try:
        entries = named_paths(read_json(places.agent_dir / "settings.json"))
    except PiError:  # a file that cannot be read loads nothing
        return []
    paths = [places.agent_dir / os.path.expanduser(entry.removeprefix("+")) for entry in entries]
    return [Place(path, "read", is_firm=False) for path in paths if os.path.exists(path)]


def _is_in_project(path: Path, places: Places) -> bool:
    if not Path(os.path.realpath(path)).is_relative_to(places.cwd):
        return False
    return not Path(os.path.realpath(Path.home())).is_relative_to(places.cwd)
