"""Where a process keeps what it has compiled. It can write anything there, and the next start will run it."""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from pi_host.config.places import Places

KEPT_SECONDS = 7 * 24 * 3600


def compiled_dir(places: Places, home: Path, *, code: object, grant: object) -> Path:
    """Return a folder that only the same code under the same grant will use, and prune old ones.

    `home`, the data folder, will not do, as it outlasts a change of either.
    """
    key = hashlib.sha256(json.dumps([code, grant], sort_keys=True, default=vars).encode()).hexdigest()
    folder = places.cache_dir / "compiled" / home.name / key[:32]
    with suppress(OSError):  # it will compile at every start
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.touch()
        for other in folder.parents[1].glob("*/*"):
            if time.time() - other.stat().st_mtime > KEPT_SECONDS:
                discard(other)
    return folder


def forget_compiled(places: Places) -> None:
    """Delete all that processes have compiled as they ran, which nothing can check. They compile it again.

    The folders stay, for those that are running.
    """
    for top in (places.cache_dir / name for name in ("compiled", "node", "node-snapshots")):
        with suppress(OSError, RecursionError):
            for _, _, names, folder in os.fwalk(top):  # which follows no link that confined code has made
                for name in names:
                    with suppress(OSError):
                        os.unlink(name, dir_fd=folder)


def discard(folder: str | Path) -> None:
    """Delete a folder as far as possible. Confined code can make it resist, which must raise no error."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
