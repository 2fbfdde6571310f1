"""Holding a confined process, and each that it starts, to a limit on the memory that it really uses.

The kernel's own limit, RLIMIT_DATA, counts what is reserved and never touched too: 512 MiB for each of
Node's threads. So that limit is set higher, as a last resort, and the host watches from outside.
"""

import _thread
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress

_USED = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+) kB", re.MULTILINE)
_FASTEST_MB_A_SECOND = 4000  # at which a process can fill memory
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0


class MemoryWatch:
    """Looks at a process and its descendants, the more often the nearer one of them is to the limit."""

    def __init__(self, pid: int, limit_mb: int, stop: Callable[[], None], *, may_multiply: bool) -> None:
        """`stop` is called, in another thread, if the limit is passed."""
        self.is_passed = False
        self._pid, self._limit_mb, self._stop, self._may_multiply = pid, limit_mb, stop, may_multiply
        self._is_closed = threading.Event()
        # In a thread, as the event loop may be busy. `Thread.start` would wait for a core to run it.
        _thread.start_new_thread(self._watch, ())

    def close(self) -> None:
        """Stop looking."""
        self._is_closed.set()

    def _watch(self) -> None:
        family: list[int] = []
        room = float(self._limit_mb)
        while not self._is_closed.wait(
            min(max(room / _FASTEST_MB_A_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        ):
            if self._may_multiply or not family:
                family = _family_of(self._pid)
            room = self._limit_mb - max(map(_used_mb, family))
            if room < 0 and not self._is_closed.is_set():
                self.is_passed = True
                self._stop()
                return


def _used_mb(pid: int) -> float:
    """Return what a process holds in memory or in swap, without the files that it has mapped."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb", buffering=0) as status:
        return sum(map(int, _USED.findall(status.read()))) / 1024
    return 0


def _family_of(pid: int) -> list[int]:
    """List a process and all its descendants."""
    family = [pid]
    if os.path.exists("/proc/thread-self/children"):
        for member in family:
            family += _children_of(member)
        return family
    import psutil  # it reads every process of the machine, where the kernel lists no children

    with suppress(psutil.Error):
        family += [each.pid for each in psutil.Process(pid).children(recursive=True)]
    return family


def _children_of(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as listed:
                children += map(int, listed.read().split())
    return children
