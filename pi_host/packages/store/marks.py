"""Noticing that files have changed, for the price of one `stat` each."""

import os
import re
from collections.abc import Iterable
from typing import Any

# File times move in ticks, so a second write within one would leave a mark as it was.
SETTLED_NS = 20_000_000


def marks(paths: Iterable[str] | Iterable[bytes], below: int | None = None) -> list[int]:
    """Return a number for each path that moves when it is written, replaced or, for a folder, added to.

    It rests on the change time, which unlike the modification time no program can set back.
    Relative paths are `below` the folder with that descriptor.
    """
    found = []
    for path in paths:
        try:
            status = os.stat(path, dir_fd=below)
            found.append(status.st_ctime_ns + status.st_size)
        except OSError:
            found.append(0)
    return found


def marks_in(folder: str, names: str) -> list[int] | None:
    """Return the marks of a folder's paths, which are joined by NULs, without walking to it for each."""
    try:
        below = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        return marks(os.fsencode(names).split(b"\0"), below)
    finally:
        os.close(below)


def are_unchanged(packed: Iterable[Any]) -> bool:
    """Say whether all the paths that a `Watch` has packed still have their marks."""
    return all(marks_in(folder, names) == seen for folder, names, seen in packed)


class Watch:
    """The paths that an answer was worked out from, each marked before it was read."""

    def __init__(self) -> None:
        self.marks: dict[str, int] = {}
        self.is_reliable = True

    def see(self, paths: Iterable[str | os.PathLike[str]]) -> list[int]:
        """Mark these paths, unless they have been already, and return their marks."""
        names = [os.fspath(path) for path in paths]
        return [self.marks.setdefault(name, mark) for name, mark in zip(names, marks(names), strict=True)]

    def packed(self) -> list[tuple[str, str, list[int]]]:
        """Return the paths and marks in little room: those of each tree in the store apart."""
        groups: dict[str, dict[str, int]] = {}
        for path, mark in self.marks.items():
            inside = re.match(r"(.*/trees/[0-9a-f]{64})/(.+)", path)
            folder, name = inside.groups() if inside else ("/", path)
            groups.setdefault(folder, {})[name] = mark
        return [(folder, "\0".join(names), list(names.values())) for folder, names in groups.items()]
