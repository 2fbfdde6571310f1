"""Remembering what was worked out from files, for as long as they stay the same."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_sdk.files import write_atomically
from pi_sdk.wire import dumps, loads

MAX_UNUSED = 2000


class Cache:
    """One JSON file of values, each with the stamp of what it was made from. Losing it costs only time."""

    def __init__(self, path: Path, edition: str) -> None:
        self._path, self._edition = path, edition
        self._values: dict[str, list[Any]] = {}
        self._used: set[str] = set()
        self._changed = False
        with suppress(OSError, ValueError, LookupError, TypeError):
            self._values = loads(path.read_bytes())[edition]

    def get(self, key: str, stamp: str) -> Any:
        self._used.add(key)
        saved = self._values.get(key)
        return saved[1] if saved and saved[0] == stamp else None

    def put(self, key: str, stamp: str, value: Any) -> None:
        self._values[key] = [stamp, value]
        self._changed = True

    def save(self) -> None:
        if self._changed:
            for key in [key for key in self._values if key not in self._used][:-MAX_UNUSED]:
                del self._values[key]
            with suppress(OSError):
                write_atomically(self._path, dumps({self._edition: self._values}), durable=False)
            self._changed = False


def stamp_of(*paths: str) -> str:
    """Changes when one of these files does, or when one of these folders gains or loses a file."""
    marks = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            marks.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return f"{hash(tuple(marks)):x}"


def stamp_of_code(folder: str, *, deep: bool = True) -> str:
    """Changes when a Python file in the folder does."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if deep and name.isidentifier() and name != "__pycache__"
        )
        files += [os.path.join(parent, name) for name in sorted(names) if name.endswith(".py")]
    return stamp_of(*files)
