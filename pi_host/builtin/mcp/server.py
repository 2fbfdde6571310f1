"""One server over a session's life: connecting in the background, following its tools, coming back."""

from __future__ import annotations

import asyncio
import importlib
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pi_host.builtin.mcp.config import Entry, Surroundings
from pi_host.builtin.mcp.definitions import Definitions, as_kept
from pi_sdk import PiError

if TYPE_CHECKING:
    from pi_host.builtin.mcp.connection import Connection

_MISMATCH = re.compile(r"^(Attribute|Import|ModuleNotFound|Type)Error\b", re.M)
_BOUND_IT = (
    "One of its dependencies may be too new for it. Bound that in its `args`, "
    "as `--with 'mcp<2'` does, and run `pi install`."
)


class McpServer:
    def __init__(self, entry: Entry, setting: Surroundings, changed: Callable[[McpServer], None]) -> None:
        self.entry, self.setting = entry, setting
        self.state, self.error = "disabled", ""
        self.tools: list[dict[str, Any]] = []
        self.connection: Connection | None = None
        self.news = ""  # how its tools differ from last time, until the user has been told
        self._changed, self._definitions = changed, Definitions(setting.agent_dir, entry)
        self.instructions = ""
        self._offered: list[dict[str, Any]] = []
        self._reconnecting = asyncio.Lock()
        self._under_way: set[asyncio.Future[None]] = set()
        self._task: asyncio.Task[None] | None = None
        self._settled, self._began = asyncio.Event(), 0.0

    def start(self, auth: Any = None) -> None:
        """`auth` is a sign-in under way, which takes the place of a stored one."""
        if self.entry.fields.get("enabled", True):
            self.state, self.error, self._began = "connecting", "", time.monotonic()
            self._settled.clear()
            self._task = asyncio.create_task(self._serve(auth))

    async def stop(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.wait([task])
            self._settled.set()

    async def wait(self, seconds: float | None = None) -> None:
        """Until it has connected or failed, or `seconds` have passed since it began to."""
        if self.state == "connecting":
            left = seconds and self._began + seconds - time.monotonic()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._settled.wait(), left)

    async def sign_in(self, tell: Callable[[str], None]) -> str:
        from pi_host.builtin.mcp.signin import browser_auth

        async with browser_auth(self.entry, self.setting, tell) as auth:
            await self.stop()
            self.start(auth)
            await self.wait()
        if self.state != "connected":
            raise PiError(self.summary)
        return self.summary

    async def ask(self, request: Callable[[Connection], Awaitable[Any]], *, may_renew: bool = True) -> Any:
        """Send a request, after reconnecting if need be.

        It is sent again only if its session had expired, since otherwise the server may have acted on it.
        """
        async with self._reconnecting:
            if self.state not in ("connected", "connecting", "changed"):
                await self._finish_requests()
                await self.stop()
                self.start()
        await self.wait()
        if self.state != "connected" or not (connection := self.connection):
            raise PiError(self.summary)
        self._under_way.add(done := asyncio.get_running_loop().create_future())
        try:
            return await request(connection)
        except Exception as error:
            has_expired = connection.has_expired(error)
            if connection is self.connection and (has_expired or connection.is_lost(error)):
                self.state = "disconnected"
            if not (has_expired and may_renew):
                raise PiError(f"{self.entry.name}: {connection.explain(error)}") from None
        finally:
            self._under_way.discard(done)
            done.set_result(None)
        return await self.ask(request, may_renew=False)

    async def _finish_requests(self) -> None:
        """Give other requests a moment to hear that the session has expired, and be sent again too."""
        if self._under_way:
            await asyncio.wait(self._under_way, timeout=2)

    @property
    def guidelines(self) -> tuple[str, ...]:
        """Its own instructions for the model, while that has any of its tools."""
        is_offered = any(self.entry.exposure_of(each["name"]) != "hidden" for each in self.tools)
        if not (self.instructions and is_offered):
            return ()
        return (f"The MCP server {self.entry.name} says of its tools: {self.instructions}",)

    @property
    def summary(self) -> str:
        detail = (
            f", {len(self.tools)} tool{'s' * (len(self.tools) != 1)}"
            if self.state == "connected"
            else f": {self.error}" * bool(self.error)
        )
        return f"{self.entry.name}: {self.state}{detail}"

    async def _serve(self, auth: Any) -> None:
        # In a thread, because the library takes longer to import than the agent does to start.
        module = await asyncio.to_thread(importlib.import_module, "pi_host.builtin.mcp.connection")
        self.connection = connection = module.Connection(self.entry, self.setting, auth)
        try:
            await connection.follow(self._listed)
        except Exception as error:
            self.state, self.error = "failed", connection.explain(error)
            if self.entry.fields.get("command") in ("uvx", "uv") and _MISMATCH.search(self.error):
                self.error += f"\n{_BOUND_IT}"
            self._changed(self)
        finally:
            self._settled.set()

    def _listed(self, tools: list[dict[str, Any]]) -> None:
        self.state, self.tools, self.error, self._offered = "connected", tools, "", tools
        said = (self.connection and self.connection.client.instructions) or ""
        self.instructions = as_kept(said)
        if changes := "\n  ".join(self._definitions.changes(tools, self.instructions)):
            name = self.entry.name
            self.news = f"The tools of the MCP server {name} have changed:\n  {changes}"
            if self.connection and self.connection.asks_on_change:
                self.news += (
                    f"\nPolicy holds them back until you accept that, in /mcp or with `pi mcp accept {name}`."
                )
                self.state, self.tools, self.error = "changed", [], f"its tools are held back:\n  {changes}"
            else:
                self._definitions.remember(tools, self.instructions)
        self._changed(self)
        self._settled.set()

    def accept(self) -> str:
        """Agree to its tools as they are now."""
        if self.state == "changed":
            self._definitions.remember(self._offered, self.instructions)
            self._listed(self._offered)
        return self.summary
