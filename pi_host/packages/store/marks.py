"""Noticing that files have changed, for the price of one `stat` each."""

import os
from collections.abc import Iterable


def marks(paths: Iterable[str]) -> list[int]:
    """Return a number for each path that moves when it is written, replaced or, for a folder, added to.

    It rests on the change time, which unlike the modification time no program can set back.
    """
    found = []
    for path in paths:
        try:
            status = os.stat(path)
            found.append(status.st_ctime_ns + status.st_size)
        except OSError:
            found.append(0)
    return found


class Watch:
    """The paths that an answer was worked out from, each marked before it was read."""

    def __init__(self) -> None:
        self.marks: dict[str, int] = {}
        self.is_reliable = True

    def see(self, paths: Iterable[str | os.PathLike[str]]) -> list[int]:
        """Mark these paths, unless they have been already, and return their marks."""
        names = [os.fspath(path) for path in paths]
        return [self.marks.setdefault(name, mark) for name, mark in zip(names, marks(names), strict=True)]
