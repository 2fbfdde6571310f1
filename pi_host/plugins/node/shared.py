"""Node extensions share a process: all that have full access, or those of one confined package."""

from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import count
from os.path import realpath
from typing import Any

from pi_host.plugins.answers import types_of
from pi_host.plugins.extension import Broken, Declarations, Extension, SessionFacts
from pi_host.plugins.runtime import Placement
from pi_host.plugins.workers.runner import WorkerRunner
from pi_sdk import PiError
from pi_sdk.context import Link
from pi_sdk.hookspecs import HEARING

_numbers = count()


class NodeRunner:
    """Runs one extension in the Node process of its group.

    The process outlasts a change of session, so long as the same code is to run in it.
    """

    def __init__(self, extension: Extension, placement: Placement) -> None:
        def group(each: Extension) -> object:
            if each.permissions is None:
                return each.runtime
            return each.runtime, each.owner, each.root, each.permissions

        code = [(each.target, each.stamp) for each in placement.all if group(each) == group(extension)]
        self._key, self._placement = repr((group(extension), code, placement.places.cwd)), placement
        if self._key not in placement.shared:
            placement.shared[self._key] = placement.worker()
        self._worker: WorkerRunner = placement.shared[self._key]
        self._number = next(_numbers)
        self._about = {"id": self._number, "target": realpath(extension.target), "events": list(HEARING)}
        self._worker.links[self._number] = placement.link

    @property
    def times_forgotten(self) -> int:
        """How often the shared process has ended with state of this extension's."""
        return self._worker.forgotten[self._number]

    async def load(self) -> Declarations:
        """Load the extension into the process, and return what it has registered."""
        facts = self._placement.facts()
        declared: Declarations = await self._worker.request("load", facts, extension=self._about)
        return declared

    async def call(self, kind: str, name: str, payload: Any, facts: SessionFacts, link: Link) -> Any:
        """Run one of the extension's tools, hooks or commands, and return its answer."""
        answers = list(types_of(payload["event"]["type"])[1]) if kind == "hooks" else []
        try:
            return await self._worker.call(
                kind, name, payload, facts, link, extension=self._about, answers=answers
            )
        except Broken:
            if kind == "commands" and self._number not in self._worker.links:  # it ended its own session
                return None
            raise

    def stream(self, name: str, payload: Any, facts: SessionFacts, link: Link) -> AsyncIterator[Any]:
        """Call one of the extension's providers, and yield what it gives."""
        return self._worker.stream(name, payload, facts, link, extension=self._about)

    def wake(self) -> None:
        """Start the process in the background."""
        self._worker.wake()

    async def ping(self, seconds: float | None) -> None:
        """End the process, and raise, if it is running and does not answer within this time."""
        if self._worker.is_running:
            await self._worker.request("ping", None, patience=seconds)

    async def close(self) -> None:
        """Unload the extension. The last one to leave ends the process."""
        if not self._worker.leave(self._number):
            return
        if not self._worker.links:
            del self._placement.shared[self._key]
            await self._worker.close()
        elif self._worker.is_running:
            with suppress(PiError, TimeoutError):
                await self._worker.request("unload", None, patience=30, extension=self._about)
