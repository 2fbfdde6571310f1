"""One extension as the host sees it: what it declared, and calls to it that cannot hang."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from pi_host.config.owners import Owner
from pi_host.kernel.harness import Invocation
from pi_host.plugins.extension import Broken, Declarations, Extension, Runner, SessionFacts
from pi_sdk.errors import describe
from pi_sdk.patience import Patience

if TYPE_CHECKING:
    from pi_host.plugins.workers.checks import PermissionChecks


class Host(Protocol):
    """What plugins need from the session that they run in."""

    def facts(self) -> SessionFacts:
        """Return the plain attributes of `ctx`, such as the working folder and the settings."""

    def serve(self, call: PluginCall, method: str, params: dict[str, Any]) -> Any:
        """Do what a method of `Context` asks. The answer may be an awaitable."""

    def report(self, plugin: Plugin, during: str, error: str) -> None:
        """Tell the user that an extension failed."""


@dataclass(eq=False)
class Plugin:
    """An extension in a session: what it has declared, and the runner that calls it."""

    extension: Extension
    make_runner: Callable[[Plugin], Runner]
    grant: PermissionChecks | None = None  # what the host may do for it; None if it is not isolated
    declared: Declarations = field(default_factory=dict)
    wished: Declarations = field(default_factory=dict)  # those, and what its grant made it do without
    heard_elsewhere: list[str] = field(default_factory=list)  # the channels that confined packages listen to

    @property
    def owner(self) -> Owner:
        """The package, file or built-in that it comes from."""
        return self.extension.owner

    @cached_property
    def runner(self) -> Runner:
        """What runs its code. It is made at first use, so that an idle plugin costs nothing."""
        return self.make_runner(self)

    def failure(self, during: str, error: str) -> dict[str, Any]:
        """Return the `extension_error` event that tells of a failure of this plugin."""
        where = {"package": self.owner.name, "extensionPath": self.extension.target}
        return {"type": "extension_error", **where, "event": during, "error": error}

    async def close(self) -> None:
        """Stop its runner, if it ever had one."""
        if "runner" in vars(self):
            await self.runner.close()


class PluginCall:
    """One call into a plugin, and the link on which the plugin talks back.

    Its time runs out after `patience` seconds of silence. Waiting for the host, as for an answer to a
    dialog, does not count.
    """

    def __init__(
        self, plugin: Plugin, host: Host, patience: float | None, invocation: Invocation | None = None
    ):
        self.plugin, self.invocation = plugin, invocation
        self._host, self._patience = host, patience
        self._clock = Patience(patience)
        self._questions = 0
        self.calls = 0  # of other tools
        self.is_provider = False
        self.tool = ""

    async def load(self) -> Declarations:
        """Have the plugin imported, and return what it declares."""
        declared: Declarations = await self._timed(self.plugin.runner.load())
        return declared

    async def call(self, kind: str, name: str, payload: Any) -> Any:
        """Run one of the plugin's tools, hooks, commands or the like, and return its answer."""
        facts = self._facts()
        if self.invocation:
            self.tool = name
            facts |= {"tool_call_id": self.invocation.id, "idempotency_key": self.invocation.key}
        return await self._timed(self.plugin.runner.call(kind, name, payload, facts, self))

    def stream(self, name: str, payload: Any) -> AsyncIterator[Any]:
        """Call one of the plugin's providers. The provider keeps its own time limits."""
        self.is_provider = True
        return self.plugin.runner.stream(name, payload, self._facts(), self)

    def tell(self, method: str, /, **params: Any) -> None:
        """Serve a request of the plugin's that wants no answer. A failure is reported to the user."""
        self._restart_clock()
        try:
            self._host.serve(self, method, params)
        except Exception as error:
            self._host.report(self.plugin, method, describe(error))

    async def ask(self, method: str, /, **params: Any) -> Any:
        """Serve a request of the plugin's, and return the answer. The clock stops meanwhile."""
        self._questions += 1
        self._restart_clock()
        try:
            answer = self._host.serve(self, method, params)
            return await answer if inspect.isawaitable(answer) else answer
        finally:
            self._questions -= 1
            self._restart_clock()

    def _facts(self) -> SessionFacts:
        facts, extension = self._host.facts(), self.plugin.extension
        written = facts["settings"].get("packageConfig", {}).get(self.plugin.owner.name) or {}
        secrets = {"secrets": extension.secrets} if extension.secrets else {}
        if self.plugin.heard_elsewhere:
            facts = facts | {"heard_elsewhere": self.plugin.heard_elsewhere}
        return facts | {"config": {**extension.config, **written}, **secrets}

    async def _timed(self, work: Awaitable[Any]) -> Any:
        try:
            async with self._clock:
                return await work
        except TimeoutError:
            if not self._clock.expired():
                raise
            raise Broken(f"no answer within {self._patience:g} seconds") from None

    def _restart_clock(self) -> None:
        if self._patience is not None:
            self._clock.allow(None if self._questions else self._patience)
