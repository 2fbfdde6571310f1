"""Node extensions share a process: all that have full access, or those of one confined package."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from os.path import realpath
from typing import TYPE_CHECKING, Any

from pi_host.config.cache import Cache
from pi_host.plugins.answers import types_of
from pi_host.plugins.extension import Broken, Declarations, Extension, SessionFacts
from pi_host.plugins.node import ahead
from pi_host.plugins.node.remembered import Remembered
from pi_host.plugins.runtime import Placement
from pi_sdk import PiError
from pi_sdk.context import Link
from pi_sdk.errors import describe

if TYPE_CHECKING:
    from pi_host.plugins.workers.runner import WorkerRunner

SAVE_SECONDS = 1
_numbers = count()


class NodeProcess:
    """The process of one group of extensions. It outlasts a change of session, if the same code is to run.

    Where what they declare is remembered, it starts only when one of them is called.
    """

    def __init__(self, placement: Placement, has_full_access: bool) -> None:
        self._placement, self._has_full_access = placement, has_full_access
        self.members: list[NodeRunner] = []
        self._links: dict[int, Callable[[], Link]] = {}
        self._remembered: Remembered | None = None
        self._recalled: Mapping[str, Declarations] = {}
        self._waiting: list[NodeRunner] = []  # declared from memory, and not loaded yet
        self._loading = asyncio.Lock()
        self._compiled: Mapping[str | None, Mapping[str, str]] | None = None

    @cached_property
    def worker(self) -> "WorkerRunner":
        """The host's end of the process, which is made at first use."""
        started = ahead.take(self._placement.places) if self._has_full_access else None
        worker: WorkerRunner = started or self._placement.worker()
        worker.links = self._links
        return worker

    @property
    def is_running(self) -> bool:
        """Whether there is a process now."""
        return "worker" in vars(self) and self.worker.is_running

    @property
    def was_needed(self) -> bool:
        """Whether the last session with this code could not do without the process."""
        return self._remembered is not None and self._remembered.was_needed()

    def join(self, member: "NodeRunner", link: Callable[[], Link]) -> None:
        """Add an extension, with its link to the host between calls."""
        self.members.append(member)
        self._links[member.number] = link

    def recall(self, cache: Cache, extensions: Sequence[Extension]) -> Mapping[str, Declarations] | None:
        """Return what these extensions declare, by their files, if that is known without starting them."""
        if "worker" in vars(self):  # it has run, for an earlier session
            self._remembered = None
            return None
        name = " ".join(each.target for each in extensions)
        code = repr([(each.stamp, each.permissions) for each in extensions])
        self._remembered = Remembered(cache, self._placement.places, name, code)
        self._recalled = self._remembered.recall() or {}
        self._waiting = self.members[-len(extensions) :] if self._recalled else []
        return self._recalled

    async def remember(self, declared: Mapping[str, Declarations], seconds: float | None) -> None:
        """Keep what the extensions have just declared, if the next session can do with that."""
        is_needed = any(each.get("hooks") or each.get("providers") for each in declared.values())
        if is_needed and self._has_full_access:
            ahead.note_need(self._placement.places)
        if self._remembered:
            self._remembered.note_need(is_needed)
        if not self._remembered or not self.is_running or is_needed:
            return
        with suppress(PiError, TimeoutError):
            self._remembered.keep(declared, await self.worker.request("surroundings", None, seconds))
        if not self._has_full_access and self._remembered.recall():  # there may be hundreds of these
            await self._end()
            del self.worker
            self._recalled, self._waiting = declared, self.members[-len(declared) :]

    async def compiled(self) -> Mapping[str | None, Mapping[str, str]]:
        """Start the process, and say where its packages' compiled code is, by their keys in the store."""
        from pi_host.packages.libraries import compiled_package

        await self.worker.start()  # which sees to Pi's libraries, and to the compiler with them
        if self._compiled is None:
            places, keys = self._placement.places, {each.extension.key for each in self.members}
            found = await asyncio.to_thread(
                lambda: {key: compiled_package(places, key) for key in keys if key}
            )
            self._compiled = {key: each._asdict() for key, each in found.items() if each}
        return self._compiled

    async def catch_up(self) -> None:
        """Load, in their order, the extensions that were declared from memory."""
        async with self._loading:
            while self._waiting:
                await self._load_late(self._waiting[0])
                del self._waiting[:1]

    async def _load_late(self, member: "NodeRunner") -> None:
        link, declared = self._links[member.number](), None
        try:
            declared = await member.load()
        except PiError as error:
            link.tell("report", during="load", error=describe(error))
        if declared != self._recalled[member.extension.target] and self._remembered:
            self._remembered.forget()
            if declared:
                link.tell("declare", declarations=declared)

    async def leave(self, member: "NodeRunner") -> None:
        """Unload an extension. The last one to leave ends the process."""
        self.members.remove(member)
        self._waiting = [each for each in self._waiting if each is not member]
        if "worker" not in vars(self):
            del self._links[member.number]
            return
        self.worker.leave(member.number)
        if not self.members:
            await self._end()
        elif self.is_running:
            with suppress(PiError, TimeoutError):
                await self.worker.request("unload", None, patience=30, extension=member.about)

    async def _end(self) -> None:
        try:
            if self.is_running:
                with suppress(PiError, TimeoutError):  # its bytecode only makes the next start quicker
                    await self.worker.request("save", None, patience=SAVE_SECONDS)
        finally:
            await self.worker.close()


class NodeRunner:
    """Runs one extension in the Node process of its group."""

    def __init__(self, extension: Extension, placement: Placement) -> None:
        code = [(each.target, each.stamp) for each in placement.all if _are_together(each, extension)]
        owner = None if extension.permissions is None else extension.owner
        self._key = repr((owner, extension.permissions, code, placement.places.cwd, id(placement.allowance)))
        self.extension, self.number, self._placement = extension, next(_numbers), placement
        if self._key not in placement.shared:
            placement.shared[self._key] = NodeProcess(placement, extension.permissions is None)
        self.process: NodeProcess = placement.shared[self._key]
        self.process.join(self, placement.link)

    @cached_property
    def about(self) -> dict[str, Any]:
        """What the process is told of the extension, with each request."""
        from pi_sdk.hookspecs import HEARING

        return {"id": self.number, "target": realpath(self.extension.target), "events": list(HEARING)}

    @property
    def times_forgotten(self) -> int:
        """How often the shared process has ended with state of this extension's."""
        return self.process.worker.forgotten[self.number]

    async def load(self) -> Declarations:
        """Load the extension into the process, and return what it has registered."""
        compiled = await self.process.compiled()
        if self.extension.key in compiled:
            self.about["compiled"] = compiled[self.extension.key]
        declared: Declarations = await self.process.worker.request(
            "load", self._placement.facts(), extension=self.about, wasNeeded=self.process.was_needed
        )
        return declared

    async def call(self, kind: str, name: str, payload: Any, facts: SessionFacts, link: Link) -> Any:
        """Run one of the extension's tools, hooks or commands, and return its answer."""
        answers = list(types_of(payload["event"]["type"])[1]) if kind == "hooks" else []
        await self.process.catch_up()
        try:
            return await self.process.worker.call(
                kind, name, payload, facts, link, extension=self.about, answers=answers
            )
        except Broken:
            if kind == "commands" and self not in self.process.members:  # it ended its own session
                return None
            raise

    def stream(self, name: str, payload: Any, facts: SessionFacts, link: Link) -> AsyncIterator[Any]:
        """Call one of the extension's providers, and yield what it gives."""
        return self.process.worker.stream(name, payload, facts, link, extension=self.about)

    def wake(self) -> None:
        """Start the process in the background."""
        self.process.worker.wake()

    async def ping(self, seconds: float | None) -> None:
        """End the process, and raise, if it is running and does not answer within this time."""
        if self.process.is_running:
            await self.process.worker.request("ping", None, patience=seconds)

    async def close(self) -> None:
        """Unload the extension. The last one to leave ends the process."""
        if self not in self.process.members:
            return
        if self.process.members == [self]:
            del self._placement.shared[self._key]
        await self.process.leave(self)


def _are_together(one: Extension, other: Extension) -> bool:
    if one.runtime != other.runtime or one.permissions != other.permissions:
        return False
    return one.permissions is None or (one.owner, one.root) == (other.owner, other.root)
