"""From the permissions that a package was granted to the paths and variables that its process gets."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pi_common
import pi_sdk
from pi_host.config.places import Places
from pi_host.security.programs import search_path
from pi_host.security.sandbox.interface import SYSTEM, Access, Profile
from pi_host.security.sandbox.repositories import git_paths
from pi_sdk import PiError

KEYS = """
    .ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .git-credentials .password-store .pi .agents
    .config/gh .config/gcloud .config/uv .config/pip .local/share/keyrings Library/Keychains
""".split()  # noqa: SIM905
PLAIN_VARIABLES = (
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "TERM",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
)


def profile_for(
    permissions: Mapping[str, Any],
    places: Places,
    *,
    own: Mapping[str, Access],
    guarded: Iterable[str],
    memory_mb: int,
) -> Profile:
    """`own` is what the process needs in any case. `guarded` is code that it must not be able to change."""
    granted = _granted(permissions.get("filesystem", ()), places.cwd)
    of_git, hooks = git_paths(places.cwd, [path for path, access in granted.items() if access == "write"])
    hidden = [_real(path) for path in (*_secrets(places, granted), *hooks)]
    paths = {
        path: access for path, access in granted.items() if not any(_within(path, each) for each in hidden)
    }
    draft = Profile(
        paths,
        str(places.cwd),
        list(permissions.get("network", ())),
        bool(permissions.get("process")),
        memory_mb,
    )
    runtime = [
        sys.prefix,
        sys.base_prefix,
        str(Path(__file__).parents[2]),
        *pi_sdk.__path__,
        *pi_common.__path__,
    ]
    for path in map(_real, [*guarded, *runtime, *map(str, of_git)]):
        if draft.access(path) == "write" and not any(_within(path, each) for each in hidden):
            paths[path] = "read"
    needed: dict[str, Access] = {**dict.fromkeys(map(_real, [*SYSTEM, *runtime]), "read")}
    paths |= {path: access for path, access in needed.items() if draft.access(path) == "none"}
    paths |= {path: "none" for path in hidden if draft.access(path) != "none"}
    paths |= {_real(path): access for path, access in own.items()}
    _pin_parents(draft)
    return draft._replace(paths={path: paths[path] for path in sorted(paths) if os.path.exists(path)})


def clean_environment(env: Mapping[str, str], home: Path) -> dict[str, str]:
    """What every confined process gets. Python must not run what an earlier version left in its home."""
    plain = {name: env[name] for name in PLAIN_VARIABLES if name in env}
    return plain | {"PATH": search_path(), "HOME": str(home), "PYTHONNOUSERSITE": "1"}


def secrets_for(credentials: Iterable[str], env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if names_secret(credentials, name)}


def names_secret(credentials: Iterable[str], variable: str) -> bool:
    """`GITHUB_TOKEN` names that variable. `github` names every `GITHUB_*`."""
    return any(
        variable == name or (name.islower() and variable.startswith(re.sub(r"\W", "_", name.upper()) + "_"))
        for name in credentials
    )


def _granted(entries: Iterable[str], cwd: Path) -> dict[str, Access]:
    granted: dict[str, Access] = {}
    for entry in sorted(entries, key=lambda entry: not entry.endswith(":read")):
        name = os.path.expanduser(re.sub(r"^workspace(?=/|$)", ".", re.sub(r":(read|write)$", "", entry)))
        path = _real(cwd / name)
        if not os.path.isabs(name) and not _within(path, str(cwd)):
            raise PiError(f"its permission for {entry} leads out of the workspace, to {path}")
        granted[path] = "read" if entry.endswith(":read") else "write"
        if granted[path] == "write" and not os.path.lexists(path) and not Path(path).suffix:
            os.makedirs(path)  # only what exists can be granted
    return granted


def _secrets(places: Places, granted: dict[str, Access]) -> list[Path]:
    """What no grant reaches. Those that a process could otherwise create for itself are created, empty."""
    reach = Profile(granted, "", [], False, 0).access
    always = [places.agent_dir, places.project_dir, Path.home() / ".ssh", Path.home() / ".pi"]
    for path in always:
        if reach(_real(path.parent)) == "write" and os.access(path.parent, os.W_OK):
            if path.is_symlink():
                raise PiError(f"{path} is a link, which a process that may write beside it could replace")
            path.mkdir(exist_ok=True, mode=0o700 if path != places.project_dir else 0o777)
    policies = [Path(each) for each in ("/etc/pi", places.env.get("PI_SYSTEM_POLICY")) if each]
    system = [Path(each) for each in ("/proc", "/sys", "/dev", "/run", "/etc/shadow", "/etc/ssh")]
    return [*always, *policies, *system, *(Path.home() / name for name in KEYS)]


def _pin_parents(profile: Profile) -> None:
    """A folder with a rule of its own cannot be renamed, so nothing can be swapped for what it protects."""
    for path, access in list(profile.paths.items()):
        for parent in map(str, Path(path).parents) if access != "write" else ():
            if profile.access(parent) == "write":
                profile.paths[parent] = "write"


def _real(path: str | Path) -> str:
    return os.path.realpath(path)


def _within(path: str, folder: str) -> bool:
    return Path(path).is_relative_to(folder)
