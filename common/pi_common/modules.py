"""A package's npm dependencies as the lock holds them: a line for each folder in `node_modules`."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_NAME = r"(?:@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*"
PLACE = re.compile(rf"{_NAME}(?:/node_modules/{_NAME})*", re.A)
LINE = re.compile(rf"({_NAME})@(\w[\w.+-]*) (sha(?:1|256|384|512)-[\w+/=]+)((?: [a-z]+(?:=[!-~]+)?)*)", re.A)

MAX_MODULES = 5000
SIBLINGS = ".workspaces"  # in a package that is one workspace of a repository: the others that it needs


class Module(NamedTuple):
    """One folder in a package's `node_modules`."""

    place: str  # below `node_modules`
    name: str
    version: str
    hash: str
    notes: Mapping[
        str, list[str]
    ]  # `direct`, `optional`, `build`; and `os`, `cpu`, `libc`, `needs` with values

    @property
    def label(self) -> str:
        """Its name and version, as `NAME@VERSION`."""
        return f"{self.name}@{self.version}"

    @property
    def file(self) -> str:
        """The name of its archive on an npm registry."""
        return f"{self.name.rpartition('/')[2]}-{self.version}.tgz"

    @property
    def key(self) -> str:
        """The key of its archive in the store."""
        return hashlib.sha256(f"{self.label}\n{self.hash}".encode()).hexdigest()

    @property
    def line(self) -> str:
        """The line that the lock holds for it."""
        notes = (f"{key}={','.join(values)}" if values else key for key, values in self.notes.items())
        return " ".join([self.label, self.hash, *notes])


def modules_of(lines: Mapping[str, str]) -> list[Module]:
    """Read a lock's lines, which have been checked. Each module comes after the one that holds it."""
    modules = []
    for place in sorted(lines):
        match = LINE.fullmatch(lines[place])
        assert match
        pairs = (note.partition("=") for note in match[4].split())
        notes = {key: values.split(",") if values else [] for key, _, values in pairs}
        modules.append(Module(place, match[1], match[2], match[3], notes))
    return modules


def for_platform(modules: Sequence[Module], platform: Mapping[str, str]) -> list[Module]:
    """Leave out the optional modules that are not for this `os`, `cpu` and `libc`."""
    foreign = tuple(f"{m.place}/" for m in modules if "optional" in m.notes and not _fits(m.notes, platform))
    return [module for module in modules if not f"{module.place}/".startswith(foreign)]


def _fits(notes: Mapping[str, list[str]], platform: Mapping[str, str]) -> bool:
    for key, ours in platform.items():
        named = [value for value in notes.get(key, ()) if not value.startswith("!")]
        if f"!{ours}" in notes.get(key, ()) or (named and not {ours, "any"} & {*named}):
            return False
    return True


def imported_as(place: str) -> str:
    """Return the name by which the module at a place is imported, which may be an alias."""
    return place.rpartition("/node_modules/")[2]


def seen_from(place: str, name: str, places: Mapping[str, object]) -> str | None:
    """Return the place of what an import of `name` finds from `place`, by Node's rule."""
    while place and f"{place}/node_modules/{name}" not in places:
        place = place.rpartition("/node_modules/")[0]
    if place:
        return f"{place}/node_modules/{name}"
    return name if name in places else None


def is_inner_path(path: object) -> bool:
    """Say whether a value is a relative path that stays inside the folder that it counts from."""
    return isinstance(path, str) and path.isprintable() and not {"", ".."} & set(path.split("/"))
