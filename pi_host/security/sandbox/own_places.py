"""Which places in Pi's folders a grant may name: a package's own settings and data, and never the host's.

The folders are `~/.pi/agent`, `~/.pi` and the project's `.pi`. Packages have always kept their files there.
"""

import os
import re
from pathlib import Path, PurePosixPath

from pi_host.config.places import Places
from pi_host.security.sandbox.interface import LEAST_FIRST, Access

AGENT_DIR = "~/.pi/agent"  # as a grant spells it, wherever PI_CODING_AGENT_DIR has moved it
# What this host or Pi keeps there, by the name up to its first dot, so that a backup or a lock counts too.
_HOSTS = re.compile(
    r"(?:auth|oauth|settings|models|trust|policy)(?:[-_].*)?|accepted-settings|advisories|agents|"
    r"append_system|audit|bin|cache|claude|crashes|data|extensions|git|hooks|installed|keybindings|"
    r"marketplaces|mcp|mcp-(?:auth|secrets|sign-ins|tools)|node_modules|npm|package|package-lock|pi|"
    r"pi-debug|policies|prompts|restrictions|sessions|skills|store|system|themes|tmp|tools|trusted|tsconfig|"
)
RESOURCES = ("agents", "prompts", "skills", "themes", "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md")
_READABLE = (*map(str.lower, RESOURCES), "keybindings.json", "sessions")
_BESIDE_EXTENSIONS = re.compile(r"(?!package|tsconfig|jsconfig|deno)[\w.-]+\.jsonc?")
_FILLERS = ("pi", "config", "settings", "state", "data")


def expanded(place: str, places: Places) -> str:
    """Return a grant's place with `~` filled in."""
    if f"{place}/".startswith(f"{AGENT_DIR}/"):
        return f"{places.agent_dir}{place.removeprefix(AGENT_DIR)}"
    return os.path.expanduser(place)


def pis_folders(places: Places) -> list[Path]:
    """List the real paths of the folders that this module is about, the innermost first."""
    home = Path.home()
    folders = dict.fromkeys((places.agent_dir, home / ".pi/agent", home / ".pi", places.project_dir))
    return [Path(os.path.realpath(folder)) for folder in folders]


def most_allowed(path: str, places: Places) -> Access | None:
    """Return the most that a grant can give of a real path. It is None outside Pi's folders."""
    for folder in pis_folders(places):
        if Path(path).is_relative_to(folder):
            names = Path(path).relative_to(folder).parts
            if not names or any((folder / names[0] / name).exists() for name in ("auth.json", "pi.lock")):
                return "none"  # a second agent's folder is the host's too
            return _most_allowed_of([name.lower() for name in names])
    return None


def most_for(place: str, places: Places) -> Access | None:
    """Return the most that a grant can give of a place, by its name and by where its links lead.

    So `~/.pi/agent/auth.json` stays the host's when it is a link into a folder of dotfiles.
    """
    paths = [os.path.realpath(expanded(place, places))]
    for name, folder in ((AGENT_DIR, places.agent_dir), ("~/.pi", Path.home() / ".pi")):
        if place.startswith(f"{name}/"):
            paths.append(os.path.normpath(os.path.realpath(folder) + place.removeprefix(name)))
            break
    return min((most_allowed(path, places) for path in paths), key=(*LEAST_FIRST, None).index)


def is_named_after(entry: str, package: str, *, exactly: bool = False) -> bool:
    """Say whether a file's name or a setting's key is the package's, as `piVcc` and `vcc-config.json` are.

    Unless `exactly`, more words may follow.
    """
    own, words = _words(package.rpartition("/")[2]), _words(PurePosixPath(entry.lstrip(".")).stem)
    return bool(own) and own == (words if exactly else words[: len(own)])


def _most_allowed_of(names: list[str]) -> Access:
    first, last = names[0], names[-1]
    if first == "extensions":  # a single file of settings, since a folder there would be run
        return "write" if len(names) > 1 and _BESIDE_EXTENSIONS.fullmatch(last) else "none"
    if first == "sessions" and len(names) > 1 and not re.match(r"--|.*\.jsonl$", names[1]):
        return "write"  # a folder of its own, beside those of the projects
    if first in _READABLE:
        return "read"
    return "none" if _HOSTS.fullmatch(first.partition(".")[0]) else "write"


def _words(name: str) -> list[str]:
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z\d]+|[A-Z]+", name))
    return [word.removesuffix("s") for word in words if word not in _FILLERS]
