"""Running an extension that nothing confines: in this process if its modules can be, or else in a worker."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from pi_host.plugins.extension import Declarations, Extension, Runner, SessionFacts
from pi_host.plugins.python import import_path
from pi_sdk import PiError
from pi_sdk.context import Link


class FullAccess:
    """Runs an unconfined package here, or in a worker if its modules clash with some already here."""

    def __init__(self, extension: Extension, here: Callable[[], Runner], apart: Callable[[], Runner]) -> None:
        self._folders, self._here, self._apart = extension.import_paths, here, apart
        self._runner: Runner | None = None
        self._has_lease = False

    @property
    def times_forgotten(self) -> int:
        """How often its worker has ended with state, which is never if it runs here."""
        return self._runner.times_forgotten if self._runner else 0

    async def load(self) -> Declarations:
        """Import the extension, and return what it declares."""
        try:
            return await self._chosen().load()
        finally:
            if not self._has_lease:  # in a reload, the version in its way has gone by the first call
                await self.close()

    async def call(self, kind: str, name: str, payload: Any, facts: SessionFacts, link: Link) -> Any:
        """Run one thing that the extension declared. A session store can run only in this process."""
        runner = self._chosen(first=kind in ("session_stores", "subcommands"))  # these need this process
        if kind == "session_stores" and not self._has_lease:
            raise PiError(
                f"the store for {name} cannot run: this program has another version of its libraries"
            )
        return await runner.call(kind, name, payload, facts, link)

    def stream(self, name: str, payload: Any, facts: SessionFacts, link: Link) -> AsyncIterator[Any]:
        """Call one of the extension's providers, and yield what it gives."""
        return self._chosen().stream(name, payload, facts, link)

    def wake(self) -> None:
        """Choose where it runs, and start its worker if it needs one."""
        self._chosen().wake()

    async def close(self) -> None:
        """Stop its worker, or take its folders off the import path."""
        runner, self._runner = self._runner, None
        if runner:
            await runner.close()
        if self._has_lease:
            self._has_lease = False
            import_path.give_back(self._folders)

    def _chosen(self, *, first: bool = False) -> Runner:
        if not self._runner:
            self._has_lease = import_path.take(self._folders, first=first)
            self._runner = self._here() if self._has_lease else self._apart()
        return self._runner
