"""HTTP through a proxy, by httpx."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import httpx

from pi_sdk.errors import describe
from pi_sdk.network import NetworkRules
from pi_sdk.providers.connections import KEEP_ALIVE_SECONDS, Outgoing


class Proxied:
    def __init__(self, rules: NetworkRules) -> None:
        limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
        self._pool = rules.transport(httpx.AsyncHTTPTransport, httpx.Proxy, limits=limits)
        self.aclose = self._pool.aclose

    async def send(self, request: Outgoing) -> "_Incoming":
        method, url, headers, body, silence = request
        timeout = {"connect": request.connect_seconds, "read": silence, "write": silence}
        sent = httpx.Request(method, url, headers=headers, content=body, extensions={"timeout": timeout})
        with _plain_errors():
            return _Incoming(await self._pool.handle_async_request(sent))


class _Incoming:
    def __init__(self, response: httpx.Response) -> None:
        self.status, self.headers = response.status_code, dict(response.headers)
        self._response, self.aclose = response, response.aclose

    async def chunks(self) -> AsyncIterator[bytes]:
        with _plain_errors():
            async for chunk in self._response.aiter_bytes():
                yield chunk


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except httpx.ReadTimeout:
        raise TimeoutError from None
    except httpx.TransportError as error:
        raise ConnectionError(describe(error)) from None
