"""Keeping `pi store prune` from deleting what a running session has yet to import or read."""

import fcntl
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

from pi_host.config.places import STORE, Places


class StoreLease:
    """A file that lists keys. The system holds its lock, so it ends with the process however that ends."""

    def __init__(self, places: Places, keys: Collection[str]) -> None:
        self._path = places.agent_dir / STORE / "leases" / os.urandom(8).hex()
        self._file: IO[str] | None = None
        if keys:
            with suppress(OSError):  # nothing can be pruned from a store that is read-only
                self._path.parent.mkdir(exist_ok=True)
                self._file = self._path.with_suffix(".new").open("w")
                fcntl.flock(self._file, fcntl.LOCK_EX)
                print(*keys, file=self._file, flush=True)
                self._path.with_suffix(".new").rename(self._path)

    def release(self) -> None:
        """End the lease, so that its artefacts can be pruned."""
        if self._file and not self._file.closed:
            with suppress(OSError), self._file:
                self._path.unlink()


def keys_in_use(store: Path) -> set[str]:
    """Return the keys that running sessions hold, and delete the leases of those that have ended."""
    keys: set[str] = set()
    for path in store.glob("leases/" + "?" * 16):
        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()
            except BlockingIOError:
                keys.update(file.read().split())
    return keys
