"""What a Node process's extensions declared, kept so that the process need not start until one is called.

It is kept only if they have no hook or provider, and did no more as they loaded than look at files and
variables. It holds for as long as those, their code and Node stay the same.
"""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pi_host.config.cache import Cache, stamp_of
from pi_host.config.places import Places
from pi_host.packages.node.runtime import PINS
from pi_host.packages.store.marks import SETTLED_NS
from pi_host.plugins.extension import Declarations
from pi_host.plugins.shapes import is_texts
from pi_host.security.programs import find_program
from pi_sdk import PiError

MAX_NAMES = 2000
_NEEDED = "needed"


class Remembered:
    """The record of one process, by a name for its extensions and a stamp of their code."""

    def __init__(self, cache: Cache, places: Places, name: str, code: str) -> None:
        self._cache, self._places, self._key = cache, places, f"node:{name}"
        self._stamp = hashlib.sha256(f"{code} {_stamp_of_runtime()}".encode()).hexdigest()
        self._began = time.time_ns()

    def recall(self) -> dict[str, Declarations] | None:
        """Return what each extension declared, by its file, if nothing that it may rest on has changed."""
        kept = self._cache.get(self._key, self._stamp)
        if not kept or kept == _NEEDED or kept["state"] != self._state_of(kept["seen"]):
            return None
        declared: dict[str, Declarations] = kept["declared"]
        return declared

    def keep(self, declared: Mapping[str, Declarations], seen: Any) -> None:
        """Keep what the extensions have just declared, with what the worker says that they looked at."""
        if not isinstance(seen, dict) or not all(map(_is_names, [seen.get("paths"), seen.get("variables")])):
            return
        seen = {"paths": seen["paths"], "variables": seen["variables"], "cwd": bool(seen.get("cwd"))}
        state = self._state_of(seen)
        if not any(map(self._has_changed_during_load, seen["paths"])):
            self._cache.put(self._key, self._stamp, {"declared": declared, "seen": seen, "state": state})

    def was_needed(self) -> bool:
        """Say whether this code had a hook or a provider last time, so that it is not worth watching."""
        return bool(self._cache.get(self._key, self._stamp) == _NEEDED)

    def note_need(self, is_needed: bool) -> None:
        """Keep whether the extensions have a hook or a provider."""
        if is_needed != self.was_needed():
            self._cache.put(self._key, self._stamp, _NEEDED if is_needed else None)

    def forget(self) -> None:
        """Have the next session load the extensions."""
        self._cache.put(self._key, self._stamp, None)
        self._cache.save()

    def _state_of(self, seen: Mapping[str, Any]) -> str:
        """Return one digest of it all, so that no variable's value is kept."""
        places = self._places
        files = [stamp_of(path) for path in seen["paths"]]
        values = [places.env.get(name) for name in seen["variables"]]
        state = [self._stamp, files, values, seen["cwd"] and str(places.cwd)]
        return hashlib.sha256(ascii(state).encode()).hexdigest()

    def _has_changed_during_load(self, path: str) -> bool:
        with suppress(OSError):
            return os.stat(path).st_ctime_ns > self._began - SETTLED_NS
        return False


def _is_names(value: Any) -> bool:
    return is_texts(value) and len(value) <= MAX_NAMES and not any("\0" in name for name in value)


@cache
def _stamp_of_runtime() -> str:
    files = [str(PINS), *sorted(map(str, Path(__file__).with_name("bridge").iterdir()))]
    with suppress(PiError):  # with no Node, the extensions are loaded, and that says what is wrong
        files.append(find_program("node"))
    return stamp_of(*files)
