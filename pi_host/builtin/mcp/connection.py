"""Talking to one server through the `mcp` library, over stdio, streamable HTTP or the older SSE."""

import asyncio
import logging
import os
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.auth import OAuthRegistrationError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError

from pi_host.builtin.mcp.config import Entry, Surroundings
from pi_host.builtin.mcp.redaction import Redactor
from pi_host.builtin.mcp.schemas import mend_listing
from pi_host.builtin.mcp.signin import SignInNeeded, stored_auth
from pi_sdk import PiError
from pi_sdk.lifeline import Tie
from pi_sdk.patience import Patience
from pi_sdk.secrets import reveal

MAX_LISTED, MAX_PAGES = 10_000, 1000
SIGN_IN_SECONDS = 300
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 30.0  # seconds
Json = dict[str, Any]

for _name in ("mcp", "client"):  # or else the library's tracebacks land on the user's screen
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    client: Client
    asks_on_change: bool  # by policy, when its tools are not those of last time
    reminder = ""  # for a failure, if it is confined: that it is, and how to widen that

    def __init__(self, entry: Entry, setting: Surroundings, auth: httpx2.Auth | None) -> None:
        self._entry, self._fields, self._setting, self._auth = entry, entry.fields, setting, auth
        self._stale = asyncio.Event()
        self._redactor = Redactor()
        self._redactor.add_secrets([urlsplit(self._fields.get("url", "")).query])
        self._redactor.add_variables(entry.filled)
        self._stderr = ""
        self._status = 0
        self._is_sse = self._fields.get("type") == "sse"

    async def follow(self, listed: Callable[[list[Json]], None]) -> None:
        """Stay connected, and report the tools each time that they change.

        The older handshake is tried first, since some servers stop answering after a request they don't know.
        An address that takes neither handshake is tried as a stream of events, as the protocol advises.
        """
        try:
            await self._follow_either_handshake(listed)
        except Exception as error:
            if hasattr(self, "client") or self._is_sse or self._status not in (400, 404, 405):
                raise
            self._is_sse = True
            try:
                await self._follow(listed, "legacy")
            except Exception as later:
                raise (later if hasattr(self, "client") else error) from None

    async def _follow_either_handshake(self, listed: Callable[[list[Json]], None]) -> None:
        try:
            await self._follow(listed, "auto" if self._fields.get("protocol", "auto") != "auto" else "legacy")
        except Exception as error:
            cause = _first(error)
            if hasattr(self, "client") or not isinstance(cause, MCPError) or self.is_lost(cause):
                raise
            await self._follow(listed, "auto")

    async def call(self, name: str, arguments: Json, on_progress: Callable[[str], None]) -> Json:
        """Each report of progress gives the server its whole time again."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            clock.restart()
            on_progress(message or f"{progress:g}{f' of {total:g}' if total else ''}")

        async with Patience(self._entry.seconds) as clock:
            return _json(await self.client.call_tool(name, arguments, progress_callback=report))

    @property
    def has_resources(self) -> bool:
        return self.client.server_capabilities.resources is not None

    async def resources(self) -> Json:
        async with Patience(self._entry.seconds):
            found = {"resources": await _all(self.client.list_resources, "resources")}
            with suppress(MCPError):  # many a server has resources and no templates
                found["templates"] = await _all(self.client.list_resource_templates, "resourceTemplates")
        return found

    async def read(self, uri: str) -> Json:
        async with Patience(self._entry.seconds):
            return _json(await self.client.read_resource(uri))

    @staticmethod
    def has_expired(error: BaseException) -> bool:
        """Say whether a request was turned away, unread, because the server no longer has the session."""
        return isinstance(_first(error), SessionNotFoundError)

    def is_lost(self, error: BaseException) -> bool:
        cause = _first(error)
        closed = isinstance(cause, MCPError) and cause.code == types.CONNECTION_CLOSED
        return closed or self._status in (401, 404) or isinstance(cause, httpx2.TransportError)

    def explain(self, error: BaseException) -> str:
        cause = _first(error)
        if isinstance(cause, SignInNeeded) or (self._status == 401 and not self._auth):
            return f"it refused the credentials. To sign in: pi mcp login {self._entry.name}"
        words = (
            f"no answer within {self._entry.seconds:g} s" if isinstance(cause, TimeoutError) else str(cause)
        )
        if isinstance(cause, OAuthRegistrationError):
            words += "\nIf it registers no clients, give it `oauth.clientMetadataUrl` or `oauth.clientId`."
        if isinstance(cause, httpx2.ConnectError):
            words = f"{urlsplit(self._fields['url']).netloc.rpartition('@')[2]} cannot be reached: {words}"
        elif "command" in self._fields and self.is_lost(cause):
            words = "its program ended" + (", saying:" if self._stderr else "")
        words = self._redactor.redacted(f"{words or type(cause).__name__}\n{self._stderr}".strip())
        return f"{words[:2000]}\n{self.reminder}".strip()

    async def _follow(self, listed: Callable[[list[Json]], None], mode: str) -> None:
        async with AsyncExitStack() as stack:
            clock = await stack.enter_async_context(
                Patience(SIGN_IN_SECONDS if self._auth else self._entry.seconds)
            )
            transport = await (self._http if "url" in self._fields else self._stdio)(stack)
            client = Client(
                transport,
                mode=mode,
                client_info=types.Implementation(name="pi-host", version=version("pi-host")),
                message_handler=self._heard,
                cache=None,
                middleware=[mend_listing],
            )
            self.client = await stack.enter_async_context(client)
            tools = client.server_capabilities.tools
            if tools and tools.list_changed and client.protocol_version >= "2026":
                is_open = asyncio.Event()
                stack.callback(asyncio.create_task(self._listen(is_open)).cancel)
                await is_open.wait()
            clock.allow(None)
            while True:
                self._stale.clear()
                async with Patience(SIGN_IN_SECONDS if self._auth else self._entry.seconds):
                    listed(await _all(client.list_tools, "tools") if tools else [])
                await self._stale.wait()

    async def _stdio(self, stack: AsyncExitStack) -> Any:
        start = await self._admitted({"env": await self._revealed("env")})
        stderr = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115

        @stack.callback
        def keep_last_words() -> None:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 100_000))
            self._stderr = "\n".join(stderr.read().splitlines()[-5:])

        tie = stack.enter_context(Tie())
        env = start["env"] | tie.variables
        parameters = StdioServerParameters(
            command=start["command"][0], args=start["command"][1:], env=env, cwd=start["cwd"]
        )

        @asynccontextmanager
        async def started() -> AsyncIterator[Any]:
            async with stdio_client(parameters, stderr) as streams:
                tie.narrow()
                yield streams

        return started()

    async def _http(self, stack: AsyncExitStack) -> Any:
        async def authorize(request: httpx2.Request) -> None:
            if not (key := await self._setting.credential(provider)):
                raise PiError(f"it needs `pi auth login {provider}`")
            request.headers["authorization"] = f"Bearer {key}"

        async def note(response: httpx2.Response) -> None:
            is_refused = response.status_code == 400 and "mcp-session-id" in response.request.headers
            if is_refused and b"session" in (await response.aread()).lower():
                response.status_code = 404  # what the protocol asks for, and many a server does not send
            if self._is_sse or (response.request.method == "POST" and response.url == self._fields["url"]):
                self._status = response.status_code

        await self._admitted({})
        headers, provider = await self._revealed("headers"), self._fields.get("auth", {}).get("provider")
        has_own = provider or "authorization" in map(str.lower, headers)
        http = httpx2.AsyncClient(
            transport=self._setting.network.transport(httpx2.AsyncHTTPTransport, httpx2.Proxy),
            headers=headers,
            auth=None if has_own else self._auth or stored_auth(self._entry, self._setting.agent_dir),
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"request": [authorize] if provider else [], "response": [note]},
        )
        if self._is_sse:
            return sse_client(self._fields["url"], httpx_client_factory=lambda *_, **__: http)
        return streamable_http_client(self._fields["url"], http_client=await stack.enter_async_context(http))

    async def _admitted(self, revealed: Json) -> Json:
        answer = await self._setting.admit(
            self._entry.name, str(self._entry.file or ""), self._fields | revealed
        )
        self.asks_on_change = answer["asksOnChange"]
        self.reminder = answer.get("reminder", "")
        self._redactor.add_variables(answer.get("filled", {}))
        return answer

    async def _revealed(self, field: str) -> dict[str, str]:
        values = {
            name: await reveal(value, self._setting.env, f"{field}.{name}")
            for name, value in self._fields.get(field, {}).items()
        }
        self._redactor.add_secrets(values.values())
        return values

    async def _heard(self, message: Any) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    async def _listen(self, has_tried: asyncio.Event) -> None:
        """Hear of changes to the tools. A stream that ends is opened again, after a growing pause."""
        pause = FIRST_PAUSE
        while True:
            began = time.monotonic()
            with suppress(Exception):  # the next request finds out what became of the server
                async with self.client.listen(tools_list_changed=True) as changes:
                    if has_tried.is_set():
                        self._stale.set()  # what changed in between is not sent again
                    has_tried.set()
                    async for _ in changes:
                        self._stale.set()
            has_tried.set()
            pause = FIRST_PAUSE if time.monotonic() - began > LONGEST_PAUSE else min(2 * pause, LONGEST_PAUSE)
            await asyncio.sleep(pause)


async def _all(list_page: Callable[..., Awaitable[Any]], key: str) -> list[Json]:
    """Fetch every page of a list.

    An empty cursor is a cursor. But some servers mean the end by it, and then refuse it or start again.
    """
    items: list[Json] = []
    cursor = None
    for _ in range(MAX_PAGES):
        try:
            page = _json(await list_page(cursor=cursor))
        except MCPError as error:
            if cursor == "" and error.code == types.INVALID_PARAMS:
                return items
            raise
        if cursor == "" and page[key] == items[: len(page[key])]:
            return items
        items += page[key]
        if len(items) > MAX_LISTED:
            break
        cursor = page.get("nextCursor")
        if cursor is None:
            return items
    raise PiError(f"its list of {key} is over the limit of {MAX_LISTED} items or {MAX_PAGES} pages")


def _json(model: Any) -> Json:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
