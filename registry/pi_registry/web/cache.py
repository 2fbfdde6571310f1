"""Remembering answers in a replica's memory without ever giving a stale one."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pi_registry.storage.database import Database

MAX_BYTES = 64 << 20
_ENTRY_BYTES = 500
T = TypeVar("T")
_Question = tuple[Callable[..., Any], tuple[Hashable, ...]]


@dataclass
class Memory:
    """The cached answers for one generation of the database.

    Questions that come together are answered in one thread on one connection, as a thread and a connection
    for each cost more than the answers.
    """

    generation: int
    database: Database
    answers: dict[_Question, Any] = field(default_factory=dict)
    size: int = 0
    asked: dict[_Question, None] = field(default_factory=dict)
    batch: asyncio.Task[dict[_Question, Any]] | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def get(self, make: Callable[..., T], *key: Hashable) -> T:
        """Return `make(connection, *key)`, from the cache if it is there. An error is not cached."""
        answer: T | None = self.answers.get((make, key))
        if answer is not None:
            return answer
        self.asked[make, key] = None
        self.batch = self.batch or asyncio.create_task(self._answer_batch())
        found: T | Exception = (await asyncio.shield(self.batch))[make, key]
        if isinstance(found, Exception):
            raise found
        return found

    async def _answer_batch(self) -> dict[_Question, Any]:
        async with self.turn:
            asked = self.asked
            self.asked, self.batch = {}, None
            found = await asyncio.to_thread(self._make, list(asked))
        if self.size > MAX_BYTES:
            self.answers, self.size = {}, 0
        for question, answer in found.items():
            if not isinstance(answer, Exception):
                self.answers[question] = answer
                self.size += _ENTRY_BYTES + len(getattr(answer, "body", b""))
        return found

    def _make(self, asked: list[_Question]) -> dict[_Question, Any]:
        found: dict[_Question, Any] = {}
        with self.database.reading() as db:
            for make, key in asked:
                try:
                    found[make, key] = make(db, *key)
                except Exception as error:  # it is raised to those who asked this, and to no others
                    found[make, key] = error
                    db.rollback()
        return found


class AnswerCache:
    """Hands each request the `Memory` of the database's current generation.

    Each request waits for a look at the generation that began after it came, so it sees every change that any
    replica made before then. Requests that come together share one look.
    """

    def __init__(self, database: Database) -> None:
        self._memory = Memory(-1, database)
        self._next: asyncio.Task[Memory] | None = None
        self._turn = asyncio.Lock()

    async def current(self) -> Memory:
        """Look at the database's generation, and return the answers that are good for it."""
        self._next = self._next or asyncio.create_task(self._look())
        return await asyncio.shield(self._next)

    async def _look(self) -> Memory:
        async with self._turn:
            self._next = None
            database = self._memory.database
            generation = await asyncio.to_thread(database.generation)
            if generation != self._memory.generation:
                self._memory = Memory(generation, database)
            return self._memory
