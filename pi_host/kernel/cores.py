"""Sharing pure computation among the processor's cores, by forking."""

import marshal
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TypeVar

Job = TypeVar("Job")
MAX_PROCESSES = 8


def map_on_cores(work: Callable[[Job], bytes], jobs: Sequence[Job], *, least_share: int) -> list[bytes]:
    """Return `work(job)` for each job, in order. A process is forked only for `least_share` jobs or more.

    `work` must change nothing. Whatever a forked process fails to deliver is done again in this one.
    """
    count = min(_usable_cores(), len(jobs) // least_share) or 1
    own, *others = [jobs[len(jobs) * n // count : len(jobs) * (n + 1) // count] for n in range(count)]
    with ExitStack() as children:
        collectors = [_fork(work, share, children) for share in others]
        results = [work(job) for job in own]
        for share, collect in zip(others, collectors, strict=True):
            try:
                results += marshal.loads(collect())
            except (EOFError, ValueError):
                results += map(work, share)
    return results


def _usable_cores() -> int:
    if threading.active_count() > 1:  # a fork would inherit the locks that other threads hold, for ever
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_PROCESSES)


def _fork(work: Callable[[Job], bytes], share: Sequence[Job], children: ExitStack) -> Callable[[], bytes]:
    """Start on a share in a child, and return the function that waits for its marshalled results."""
    reading, writing = os.pipe()
    with open(writing, "wb") as answer:
        try:
            child = os.fork()
        except OSError:
            os.close(reading)
            return lambda: b""
        if not child:
            try:
                os.close(reading)
                answer.write(marshal.dumps([work(job) for job in share]))
                answer.flush()
            finally:
                os._exit(0)
    children.callback(_reap, child)
    return children.enter_context(open(reading, "rb")).read


def _reap(child: int) -> None:
    with suppress(ChildProcessError):  # as in a program that ignores SIGCHLD
        os.waitpid(child, 0)
