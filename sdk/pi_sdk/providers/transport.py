"""The HTTP side of every API: connections, proxies, certificates, hooks, and failures as events."""

from __future__ import annotations

import asyncio
import os
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from pi_sdk import wire
from pi_sdk.errors import describe
from pi_sdk.network import CA_HINT, NetworkRules
from pi_sdk.providers.api import Api, StreamError, encode
from pi_sdk.providers.connections import Connections, Outgoing, Response
from pi_sdk.providers.growing import Growing

if TYPE_CHECKING:
    from pi_sdk.context import Context
    from pi_sdk.providers.types import Access, StreamEvent

LINGER_SECONDS = 0.5
ERROR_BYTES = 4000
SHORTEST_SECRET = 8
MOST_AMENDMENTS = 3


class Transport:
    """Keeps a connection to each server open between turns. Redirects are not followed."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str, str], Connections] = {}
        self._handed_off, self._growing = Growing(), Growing()

    async def stream(self, api: Api, ctx: Context) -> AsyncGenerator[StreamEvent]:
        """One reply. It never raises: a failure is the last event. Cancelling closes the connection."""
        reply, model, api._growing = api.reply, api.model, self._growing
        watched = "provider_stream_event" in api.request.get("hooks", ())
        source = {"provider": model["provider"], "api": model["api"], "model": model["id"]}
        patience = (api.access.get("timeoutMs") or 0) / 1000
        try:
            async with aclosing(await self._accepted(api, ctx)) as response:
                reply.start()
                yield reply.take()[0]
                chunks, progressed = response.chunks(), time.monotonic()
                async for chunk in chunks:
                    for data in api.decode(chunk):
                        if watched:
                            await _hook(api, ctx, "provider_stream_event", **source, data=data)
                        api.read(data)
                    for event in (events := reply.take()):
                        yield event
                    if api.finished:
                        await _drain(chunks)
                        break
                    if any(event["type"] != "usage" and event.get("delta") != "" for event in events):
                        progressed = time.monotonic()
                    elif patience and time.monotonic() - progressed > patience:
                        raise StreamError(f"Timed out: the server sent nothing but pings for {patience:g} s")
            api.end()
            reply.finish()
        except Exception as error:
            asked = getattr(error, "retry_after_ms", None)
            reply.fail(_explain(error, api.access), _retry_info_ms(str(error)) if asked is None else asked)
        for event in reply.take():
            yield event

    async def get(self, url: str, access: Access, headers: Mapping[str, str]) -> Any:
        """The JSON at a URL, such as a list of models. A failure is a StreamError."""
        return await self._json("GET", url, access, headers, None)

    async def post(self, url: str, access: Access, headers: Mapping[str, str], question: Any) -> Any:
        """The same, for a server that is asked in JSON."""
        headers = {"content-type": "application/json", **headers}
        return await self._json("POST", url, access, headers, encode(question))

    async def _json(
        self, method: str, url: str, access: Access, headers: Mapping[str, str], body: bytes | None
    ) -> Any:
        url = _query_last(url, access["baseUrl"])
        try:
            async with aclosing(await self._send(method, url, access, headers, body)) as response:
                await _check(response)
                return wire.loads(b"".join([chunk async for chunk in response.chunks()]))
        except Exception as error:
            raise StreamError(_explain(error, access)) from None

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def _accepted(self, api: Api, ctx: Context) -> Response:
        for _ in range(MOST_AMENDMENTS):
            try:
                return await self._post(api, ctx)
            except StreamError as error:
                if not api.amend(str(error)):
                    raise
        return await self._post(api, ctx)

    async def _post(self, api: Api, ctx: Context) -> Response:
        url = _query_last(api.url(), api.access["baseUrl"])
        body = encode((await _hook(api, ctx, "before_provider_request", payload=api.body()))["payload"])
        ours = {"content-type": "application/json", "user-agent": "pi-host", **api.headers()}
        if name := api.compat.get("sessionHeader"):
            ours[name] = api.request["sessionId"]
        headers = _lowered({**ours, **api.access["headers"]})
        headers = _lowered((await _hook(api, ctx, "before_provider_headers", headers=headers))["headers"])
        response = await self._send("POST", url, api.access, await api.sign(url, headers, body), body)
        try:
            await _hook(api, ctx, "after_provider_response", status=response.status, headers=response.headers)
            await _check(response)
        except BaseException:
            await response.aclose()
            raise
        return response

    async def _send(
        self, method: str, url: str, access: Access, headers: Mapping[str, str], body: bytes | None = None
    ) -> Response:
        for name, value in headers.items():
            if not (f"{name}{value}".isascii() and f"{name}{value}".isprintable()):
                raise StreamError(f"The {name} header holds a line break or a character that is not ASCII")
        parts = _parts(url)
        url, origin = parts.geturl(), (parts.scheme, parts.netloc)  # with its scheme in lower case
        if origin not in self._pools:
            self._pools[origin] = _pool(url, NetworkRules.of(os.environ, access.get("proxy")))
        silence = (access.get("timeoutMs") or 0) / 1000 or None
        return await self._pools[origin].send(Outgoing(method, url, headers, body, silence))


def _query_last(url: str, base: str) -> str:
    """A path is added to the end of a base URL, which may have had a query or a fragment there."""
    if not (url.startswith(f"{base}/") and (ending := re.search("[?#]", base))):
        return url
    path, _, more = url.removeprefix(base).partition("?")
    query = "&".join(filter(None, [urlsplit(base[ending.start() :]).query, more]))
    return f"{base[: ending.start()].rstrip('/')}{path}{'?' * bool(query)}{query}"


def _parts(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise StreamError("The provider's baseUrl must begin with http:// or https://, then HOST or HOST:PORT")


def _pool(url: str, rules: NetworkRules) -> Connections:
    if rules.proxy_for(url):
        from pi_sdk.providers.proxied import Proxied

        return Proxied(rules)
    from pi_sdk.providers.direct import Direct

    return Direct(rules.tls() if url.startswith("https:") else None)


def _lowered(headers: Mapping[str, str | None]) -> dict[str, str]:
    merged = {name.lower(): value for name, value in headers.items()}
    return {name: value.strip() for name, value in merged.items() if value is not None}


async def _hook(api: Api, ctx: Context, name: str, /, **fields: Any) -> Any:
    if name not in api.request.get("hooks", ()):
        return fields
    return await ctx._hook({"type": name, **fields})


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Read to the end of the response, which frees its connection for the next turn."""
    with suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(LINGER_SECONDS):
            async for _ in chunks:
                pass


async def _check(response: Response) -> None:
    if 200 <= response.status < 300:
        return
    body = b""
    async for chunk in response.chunks():
        body += chunk
        if len(body) > ERROR_BYTES:
            break
    with suppress(ValueError, LookupError, TypeError):
        body = wire.dumps(wire.loads(body)["error"])
    text = body[:ERROR_BYTES].decode(errors="replace").strip() or "(no body)"
    raise StreamError(f"{response.status}: {text}", _retry_after_ms(response.headers))


def _retry_after_ms(headers: Mapping[str, str]) -> int | None:
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 1), ("retry-after", 1000)):
        with suppress(KeyError, ValueError, OverflowError):
            return max(0, round(float(headers[name]) * unit))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0, round((parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()) * 1000))
    return None


def _retry_info_ms(error: str) -> int | None:
    """Google gives the wait in the body. A gateway may pass that on as a quoted string."""
    match = re.search(r'retryDelay\\*": ?\\*"(\d{1,9}(?:\.\d+)?)s', error)
    return round(float(match[1]) * 1000) if match else None


def _explain(error: Exception, access: Access) -> str:
    server = re.split("[/?#]", access["baseUrl"].partition("://")[2])[0].rpartition("@")[2]
    if isinstance(error, StreamError):
        text = str(error)
    elif isinstance(error, TimeoutError):
        text = f"Timed out: {server} sent nothing for {(access.get('timeoutMs') or 0) / 1000:g} s"
    elif "CERTIFICATE_VERIFY_FAILED" in str(error):
        text = f"The certificate of {server} is not trusted: {error}. {CA_HINT}"
    elif isinstance(error, ConnectionError):
        text = f"Connection error with {server}: {error}"
    else:
        text = f"The exchange with {server} failed: {describe(error)}"
    # Servers quote the keys that they refuse.
    for secret in (
        access["apiKey"] or "",
        *(value.rpartition(" ")[2] for value in access["headers"].values()),
    ):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "[secret]")
    return text
