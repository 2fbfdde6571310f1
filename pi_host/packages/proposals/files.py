"""The places outside the project that a proposal names: a package's own settings and data, and no others'."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pi_common.analysis.behaviour import Use
from pi_common.analysis.sensitive import secrets_at
from pi_host.config.places import Places
from pi_host.security.programs import search_path
from pi_host.security.sandbox.home import SETTINGS
from pi_host.security.sandbox.interface import SYSTEM, Access
from pi_host.security.sandbox.own_places import (
    AGENT_DIR,
    RESOURCES,
    expanded,
    is_named_after,
    most_allowed,
    most_for,
)
from pi_host.security.sandbox.sensitive import entries_of, is_private, linked_places, user_places

SESSIONS = f"{AGENT_DIR}/sessions"
# What a child agent loads as it starts.
OF_A_CHILD = [
    f"{folder}/{name}:read"
    for folder in (AGENT_DIR, "workspace/.pi")
    for name in RESOURCES
    if name != "agents"
]
OF_A_CHILD.append(f"{SETTINGS}:read")
# The folders in which each entry belongs to one program, the innermost first.
_IN_PI = (f"{AGENT_DIR}/extensions", SESSIONS, AGENT_DIR, "~/.pi")
_ELSEWHERE = ("~/.config", "~/.cache", "~/.local/share", "~/.local/state", "~")
_KEY_SETTING = re.compile(rb"""(?i)(?:key|token|secret|password)["']?\s*[:=]""")
_PLAIN_NAME = re.compile(r"[\w.@-]+")


class Surroundings(NamedTuple):
    """The machine that a proposal is for."""

    places: Places
    owners: Mapping[str, str]  # a place, and the name of the other package that keeps its data there
    readers: Mapping[str, str] = {}  # the same for a place that one only reads, such as a guard's rules
    is_new: bool = False  # the package has not run here, so it cannot be assumed to have left what exists
    has_unread_code: bool = False  # the user has code whose places are not known, and which may have left it


@dataclass
class Files:
    """The entries of `filesystem` to propose, and what must be said of the rest."""

    plain: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)  # these may hold what is not the package's own
    obstacles: list[str] = field(default_factory=list)
    taken: list[str] = field(default_factory=list)


def places_for(name: str, uses: Sequence[Use], around: Surroundings, *, computes_paths: bool) -> Files:
    """Sort the places that a package's own code names and, if it computes others, those named after it."""
    files, places = Files(), around.places
    uses = [use for use in uses if use.kind == "filesystem"]
    seen = _wanted(name, uses, places)
    wanted = dict.fromkeys(named_after(name, places) if computes_paths else (), True) | seen
    for place, writes in sorted(wanted.items()):
        most = most_for(place, places)
        # In a folder that it may write, it could put a link where the inner place was.
        is_inside = any(wanted[each] and place.startswith(f"{each}/") for each in wanted)
        if place == SETTINGS:
            files.plain.append(f"{place}:read")
        elif most == "none" or (most is None and is_inside):
            continue
        elif whose := _whose(place, name, around, writes=writes and most != "read"):
            files.taken.append(f"{place}, which {whose}")
        else:
            is_secret = _needs_an_answer(place, name, around, most)
            is_secret |= place not in seen and not _has_same_name(place, name)
            entry = place if writes and most != "read" else f"{place}:read"
            (files.private if is_secret else files.plain).append(entry)
    if any(use.value == f"{AGENT_DIR}/mcp.json" for use in uses):
        files.obstacles.append("it manages your mcp.json, which holds keys and says what the host starts")
    if sockets := [use.value.removesuffix(":read") for use in uses if ".sock" in use.value]:
        files.obstacles.append(f"it uses the socket {sockets[0]}, and no sandbox may open one")
    if written := [use.value for use in uses if re.fullmatch(r"workspace/\.claude/[^:]+", use.value)]:
        place = written[0].removeprefix("workspace/")
        files.obstacles.append(f"it writes {place} in the project, beside settings that can start programs")
    files.plain += _in_project(name, uses, places)
    return files


def used_by(name: str, uses: Sequence[Use], places: Places) -> dict[str, bool]:
    """Map the places in which a package has its settings and data to whether it writes them."""
    own = [use for use in uses if use.kind == "filesystem" and use.dependency is None]
    wanted = _wanted(name, own, places)
    return {place: wanted[place] for place in wanted if place.startswith("~/.") and is_own(place, places)}


def is_own(place: str, places: Places) -> bool:
    """Say whether a place can be one package's own, and is not the host's or everyone's."""
    return most_for(place, places) in ("write", None)


def _whose(place: str, name: str, around: Surroundings, *, writes: bool) -> str | None:
    """Say why a place is not the package's to have, in words that follow "which"."""
    if place in around.owners:
        return f"is {around.owners[place]}'s"
    if not around.is_new:
        return None
    if writes and place in around.readers:
        return f"{around.readers[place]} reads"
    if not _may_be_anothers(place, name):
        return None
    program = _label(place).lstrip(".").partition(".")[0].removesuffix("rc")
    if program and shutil.which(program, path=search_path()):
        return f"is {program}'s"
    if os.path.lexists(expanded(place, around.places)) and not _has_same_name(place, name):
        return "another program has made"
    return None


def _needs_an_answer(place: str, name: str, around: Surroundings, most: Access | None) -> bool:
    """Say whether a place may hold what is not the package's own."""
    if place == SESSIONS or _may_be_anothers(place, name):
        return True
    exists = os.path.lexists(expanded(place, around.places))
    if most == "write":
        label, own = _label(place), name.rpartition("/")[2]
        if not (exists and around.is_new) or is_named_after(label, name):
            return False
        is_alike = is_named_after(own, label.partition(".")[0])
        return (around.has_unread_code and not is_alike) or _speaks_of_keys(expanded(place, around.places))
    return exists and most is None and place.startswith("~/") and not place.startswith("~/.")


def _speaks_of_keys(path: str) -> bool:
    """Say whether a file, or one in a folder, has a setting that is named as a key would be."""
    for file in islice([Path(path)] if os.path.isfile(path) else Path(path).rglob("*"), 1000):
        with suppress(OSError):
            if file.is_file():
                with file.open("rb") as stream:
                    if _KEY_SETTING.search(stream.read(1 << 16)):
                        return True
    return False


def _wanted(name: str, uses: Sequence[Use], places: Places) -> dict[str, bool]:
    """Map each place that may be proposed to whether it is written."""
    wanted: dict[str, bool] = {}
    in_agent_dir = {_top_entry(use.value, [AGENT_DIR]) for use in uses}
    for use in uses:
        path, writes = use.value.removesuffix(":read"), not use.value.endswith(":read")
        path = re.sub(f"^{re.escape(str(Path.home()))}/", "~/", path)
        if path.startswith("~/.pi/"):
            place = _top_entry(path, _IN_PI)
            if place and place.startswith(_IN_PI[0]):  # only its files of settings can be granted
                place = path
            if place and place.startswith(f"{SESSIONS}/--"):
                place = SESSIONS
            if not place or path == AGENT_DIR or not _PLAIN_NAME.fullmatch(_label(place)):
                continue
        elif path.startswith("~/."):
            place = _top_entry(path, _ELSEWHERE)
            if not place or place in (*_ELSEWHERE, "~/.pi", "~/.local"):
                continue
            if not (writes or _has_same_name(place, name)) or _is_protected(place, places):
                continue
        else:
            # PI_CODING_AGENT_DIR may be `~`, so code that expands it seems to use the home itself.
            is_twin = (_top_entry(path, ["~"]) or "").replace("~", AGENT_DIR, 1) in in_agent_dir
            if use.guessed or is_twin or not _is_ordinary(path, places, writes=writes):
                continue
            place = path
        is_named = place.startswith("~/.") and is_named_after(_label(place), name)
        wanted[place] = wanted.get(place, False) or writes or (is_named and place != SETTINGS)
    # Some look in `~/.pi` as well, where their earlier versions kept things.
    twins = {place.replace(AGENT_DIR, "~/.pi", 1) for place in wanted if place.startswith(AGENT_DIR)}
    unused = {place for place in twins if not os.path.exists(expanded(place, places))}
    return {place: writes for place, writes in wanted.items() if place not in unused}


def named_after(name: str, places: Places) -> Iterator[str]:
    """Yield what exists and has the package's name, since the analysis cannot follow every path."""
    for folder in _IN_PI:
        for entry in entries_of(expanded(folder, places)):
            if not is_named_after(entry.name, name, exactly=True):
                continue
            if folder == _IN_PI[0] and entry.is_dir():
                inside = (each.name for each in entries_of(entry.path) if each.is_file())
                found = [f"{folder}/{entry.name}/{each}" for each in inside]
            else:
                found = [f"{folder}/{entry.name}"]
            yield from (place for place in found if is_own(place, places))
    for folder in _ELSEWHERE:
        for entry in entries_of(expanded(folder, places)):
            place = f"{folder}/{entry.name}"
            if place.startswith("~/.") and _has_same_name(place, name) and not _is_protected(place, places):
                yield place


def _in_project(name: str, uses: Sequence[Use], places: Places) -> Iterator[str]:
    """Yield its entries of the project's `.pi`, which a grant of the project leaves out."""
    values = {use.value for use in uses if use.value.startswith("workspace/.pi/")}
    for place in {value.removesuffix(":read") for value in values}:
        entry = PurePosixPath(place).name
        most = most_allowed(os.path.realpath(places.project_dir) + f"/{entry}", places)
        if most == "write" and entry != "agent" and (place in values or is_named_after(entry, name)):
            yield place
        elif most in ("read", "write") and entry != "sessions":
            yield f"{place}:read"


def _top_entry(path: str, folders: Sequence[str]) -> str | None:
    """Return the entry, in the first of these folders to have the path, that the path is or lies in."""
    for folder in folders:
        if path.startswith(f"{folder}/"):
            return f"{folder}/{path.removeprefix(f'{folder}/').partition('/')[0].removesuffix(':read')}"
    return None


def _label(place: str) -> str:
    return PurePosixPath(_top_entry(place, (*_IN_PI, *_ELSEWHERE)) or place).name


def _has_same_name(place: str, name: str) -> bool:
    return PurePosixPath(_label(place).lstrip(".")).stem.lower() == name.rpartition("/")[2].lower()


def _may_be_anothers(place: str, name: str) -> bool:
    """Say whether a place outside Pi's folders may be another program's, whose name anyone can take."""
    if (
        not place.startswith("~/")
        or place.startswith("~/.pi/")
        or not is_private(PurePosixPath(place).parts[1])
    ):
        return False
    return not (_has_same_name(place, name) and _label(place).lstrip(".").startswith("pi-"))


def _is_ordinary(path: str, places: Places, *, writes: bool) -> bool:
    """Say whether a path is of the user's own files, and one that a grant can reach."""
    if not path.startswith(("/", "~/")) or "…" in path:
        return False
    real = Path(os.path.realpath(os.path.expanduser(path)))
    if any(each.is_relative_to(real) for each in (Path.home().resolve(), Path("/tmp"), Path("/var/tmp"))):
        return False
    if real.is_relative_to(Path.home().resolve()):
        if is_private(real.relative_to(Path.home().resolve()).parts[0]):
            return False
    elif any(map(real.is_relative_to, SYSTEM)):
        return False
    can_be_made = (
        writes and not real.suffix and real.parent != Path("/tmp") and os.access(real.parent, os.W_OK)
    )
    return (os.path.exists(real) or can_be_made) and not _is_protected(path, places)


def _is_protected(place: str, places: Places) -> bool:
    """Say whether a place holds keys or start-up code, or is where a link among those leads."""
    path, closed = Path(os.path.realpath(os.path.expanduser(place))), user_places(places)
    closed += [link for each in closed if each.holds_settings for link in linked_places(each)]
    reals = (os.path.realpath(each.path) for each in closed)
    return bool(secrets_at(place)) or any(map(path.is_relative_to, reals))
