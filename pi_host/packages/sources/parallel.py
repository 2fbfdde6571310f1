"""Doing downloads side by side."""

from collections.abc import Callable, Sequence
from typing import TypeVar

WORKERS = 8
T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Do work on each item in threads, and return the results in order.

    The first failure is raised once the work in hand has stopped.
    """
    if len(items) < 2:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(work, items))
