"""Time limits that stand still while the user is asked whether confined code may do something."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary

__all__ = ["Patience"]


@dataclass
class _Clocks:
    """The limits that are running in one event loop, and how many questions are open there."""

    running: set["Patience"] = field(default_factory=set)
    questions: int = 0


_CLOCKS: WeakKeyDictionary[asyncio.AbstractEventLoop, _Clocks] = WeakKeyDictionary()


def _clocks() -> _Clocks:
    loop = asyncio.get_running_loop()
    if loop not in _CLOCKS:
        _CLOCKS[loop] = _Clocks()
    return _CLOCKS[loop]


class Patience:
    """Like `asyncio.timeout`, but it stops during a question, and starts afresh after the answer."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds, self._timeout = seconds, asyncio.timeout(None)
        self._is_running = False

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._is_running = True
        _clocks().running.add(self)
        self.restart()
        return self

    async def __aexit__(self, *error: Any) -> None:
        self._is_running = False
        _clocks().running.discard(self)
        await self._timeout.__aexit__(*error)

    def expired(self) -> bool:
        """Say whether the time has run out."""
        return self._timeout.expired()

    def allow(self, seconds: float | None) -> None:
        """Allow this long from now. None is no limit."""
        self._seconds = seconds
        self.restart()

    def restart(self) -> None:
        """Allow the whole time again."""
        if not self._is_running or self.expired():
            return
        if self._seconds is None or _clocks().questions:
            self._timeout.reschedule(None)
        else:
            self._timeout.reschedule(asyncio.get_running_loop().time() + self._seconds)


@contextmanager
def waiting_for_user() -> Iterator[None]:
    """Stop every `Patience` during a block. One call may be waiting for another, so none is left running."""
    clocks = _clocks()

    def count(change: int) -> None:
        clocks.questions += change
        for each in clocks.running:
            each.restart()

    count(1)
    try:
        yield
    finally:
        count(-1)
