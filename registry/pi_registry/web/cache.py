"""Remembering answers in a replica's memory without ever giving a stale one."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pi_registry.database import Database

MAX_BYTES = 64 << 20
_ENTRY_BYTES = 500
T = TypeVar("T")


@dataclass
class Memory:
    """What was worked out since one generation of the database."""

    generation: int
    database: Database
    answers: dict[Hashable, Any] = field(default_factory=dict)
    size: int = 0

    async def get(self, make: Callable[..., T], *key: Hashable) -> T:
        """What `make(connection, *key)` returns. An error is not remembered."""
        answer: T | None = self.answers.get((make, key))
        if answer is None:
            answer = await asyncio.to_thread(self._make, make, key)
            if self.size > MAX_BYTES:
                self.answers, self.size = {}, 0
            self.answers[make, key] = answer
            self.size += _ENTRY_BYTES + len(getattr(answer, "body", b""))
        return answer

    def _make(self, make: Callable[..., T], key: tuple[Hashable, ...]) -> T:
        with self.database.reading() as db:
            return make(db, *key)


class Cache:
    """Each request waits for a look at the generation that began after it came, so it sees every change
    that any replica made before then. Requests that come together share one look.
    """

    def __init__(self, database: Database) -> None:
        self._memory = Memory(-1, database)
        self._next: asyncio.Task[Memory] | None = None
        self._turn = asyncio.Lock()

    async def current(self) -> Memory:
        self._next = self._next or asyncio.create_task(self._look())
        return await asyncio.shield(self._next)

    async def _look(self) -> Memory:
        async with self._turn:
            self._next, database = None, self._memory.database
            if (generation := await asyncio.to_thread(database.generation)) != self._memory.generation:
                self._memory = Memory(generation, database)
            return self._memory
