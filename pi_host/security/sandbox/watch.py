"""Noticing that a protected place was deleted or replaced, which undoes a running sandbox's mount on it."""

import os
from contextlib import ExitStack, suppress

from pi_host.security.sandbox.interface import LEAST_FIRST, Profile

_MAX_HELD = 100  # each takes a file descriptor


class PlaceWatch:
    """Remembers which file or folder was at each protected place when a sandbox started.

    A new file often gets the inode number of one that was just deleted, unless that one is still open. So the
    places are held open. Of any beyond the limit, every change counts.
    """

    def __init__(self, profile: Profile) -> None:
        self._descriptors = ExitStack()
        self._held: set[str] = set()
        places = sorted(_protected(profile), key=lambda path: (not path.startswith(profile.cwd), len(path)))
        for path in places[:_MAX_HELD]:
            with suppress(OSError):
                descriptor = os.open(path, getattr(os, "O_PATH", os.O_NONBLOCK) | os.O_NOFOLLOW)
                self._descriptors.callback(os.close, descriptor)
                self._held.add(path)
        self._identities = {path: self._identity(path) for path in places}

    def lost_place(self) -> str | None:
        """Return a place that is no longer protected, if there is one."""
        return next((path for path, known in self._identities.items() if self._identity(path) != known), None)

    def close(self) -> None:
        """Let go of the places."""
        self._descriptors.close()

    def _identity(self, path: str) -> tuple[int, ...] | None:
        try:
            status = os.lstat(path)
        except OSError:
            return None
        return status.st_dev, status.st_ino, 0 if path in self._held else status.st_ctime_ns


def _protected(profile: Profile) -> list[str]:
    """List the paths to which the process has less access than to the folder around them."""
    return [
        path
        for path, access in profile.paths.items()
        if LEAST_FIRST.index(access) < LEAST_FIRST.index(profile.access(os.path.dirname(path)))
    ]
