"""Stopping what a run is waiting for, while the run itself goes on to record that it stopped."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Aborted(Exception):
    def __str__(self) -> str:
        return "Operation aborted"


class Abort:
    def __init__(self) -> None:
        self.requested = False
        self._tasks: set[asyncio.Task[Any]] = set()

    def request(self) -> None:
        self.requested = True
        for task in self._tasks:
            task.cancel()

    async def guard(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`. On an abort, cancel it, let it clean up, and raise Aborted."""
        if self.requested:
            work.close()
            raise Aborted
        task = asyncio.create_task(work)
        self._tasks.add(task)
        try:
            return await task
        except asyncio.CancelledError:
            waiter = asyncio.current_task()
            if waiter and waiter.cancelling():
                raise
            raise Aborted from None
        finally:
            self._tasks.discard(task)
