"""One look at the file system, shared by the sandboxes that start together."""

import os
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from pi_host.config.places import Places
from pi_host.security.sandbox.links import links_on_the_way

MAX_AGE_SECONDS = 1
Found = TypeVar("Found")


class Survey:
    """Remembers what has been looked up, so that each profile does not look again."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self.began = time.monotonic()
        self._real: dict[str, str] = {"/": "/"}
        self._links: dict[str, list[str]] = {}
        self._found: dict[tuple[Hashable, ...], Any] = {}

    def once(self, look: Callable[..., Found], *arguments: Hashable) -> Found:
        """Return what a function gives for these arguments. It is shared, so it must not be changed."""
        key = (look, *arguments)
        if key not in self._found:
            self._found[key] = look(*arguments)
        found: Found = self._found[key]
        return found

    def real(self, path: str | os.PathLike[str]) -> str:
        """Return a path with its links followed, as `realpath` does, looking at each folder only once."""
        path = os.fspath(path)
        if path not in self._real:
            folder, _, name = path.rpartition("/")
            if path.startswith("/") and name not in ("", ".", ".."):
                last_step = f"{self.real(folder or '/').rstrip('/')}/{name}"
                self._real[path] = os.path.realpath(path) if os.path.islink(last_step) else last_step
            else:
                self._real[path] = os.path.realpath(path)
        return self._real[path]

    def links_to(self, path: str | os.PathLike[str]) -> list[str]:
        """List each link that is followed to reach an absolute path. The list must not be changed."""
        path = os.fspath(path)
        if path not in self._links:
            folder, _, name = path.rpartition("/")
            is_plain = folder and name not in ("", ".", "..") and not os.path.islink(path)
            self._links[path] = self.links_to(folder) if is_plain else links_on_the_way(path)
        return self._links[path]


_latest: list[Survey] = []


def survey_since(places: Places, asked: float) -> Survey:
    """Return a survey that began after a launch was asked for, and so misses nothing that was there then."""
    earliest = max(asked, time.monotonic() - MAX_AGE_SECONDS)
    for survey in _latest.copy():
        if survey.places is places and survey.began > earliest:
            return survey
    survey = Survey(places)
    _latest[:] = [survey]
    return survey
