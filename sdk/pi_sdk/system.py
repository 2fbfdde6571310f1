"""What differs between Linux and macOS, outside the sandbox. Nothing here has been run on macOS."""

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path

__all__ = ["sync"]
# Started as `../venv/bin/python`, it keeps the `..`, and a sandbox lacks the folder before that.
PYTHON = os.path.abspath(sys.executable)


def sync(descriptor: int) -> None:
    """Have what was written outlast a power cut. macOS's `fsync` leaves it in the drive's cache."""
    if sys.platform == "darwin":
        with suppress(OSError):  # not every file system can
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def ignores_case() -> bool:
    """Whether `.ENV` usually opens `.env`."""
    return sys.platform == "darwin"


def system_proxy(scheme: str, host: str) -> str:
    """The one in macOS's network settings, which have their own list of exceptions."""
    if sys.platform == "darwin":
        from urllib.request import getproxies, proxy_bypass

        if (proxy := getproxies().get(scheme)) and not proxy_bypass(host):
            return proxy
    return ""


def children_of_thread(native_id: int | None) -> list[int]:
    """The processes that a thread started. Only Linux knows."""
    with suppress(OSError):
        return list(map(int, Path(f"/proc/self/task/{native_id}/children").read_text().split()))
    return []


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. Return False, with nothing done, where the file system cannot."""
    import ctypes

    libc, swap, from_here = ctypes.CDLL(None), 2, -100
    one, other = os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renamex_np"):
        return bool(libc.renamex_np(one, other, swap) == 0)
    return hasattr(libc, "renameat2") and libc.renameat2(from_here, one, from_here, other, swap) == 0
