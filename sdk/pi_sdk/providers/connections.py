"""What the transport needs of HTTP. A failure is a `TimeoutError` or a `ConnectionError`."""

from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple, Protocol

CONNECT_SECONDS = 30
KEEP_ALIVE_SECONDS = 60


class Outgoing(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes | None
    silence: float | None  # seconds that the server may say nothing

    @property
    def connect_seconds(self) -> float:
        return min(self.silence or CONNECT_SECONDS, CONNECT_SECONDS)


class Response(Protocol):
    status: int
    headers: dict[str, str]  # by names in lower case

    def chunks(self) -> AsyncIterator[bytes]: ...

    async def aclose(self) -> None: ...


class Connections(Protocol):
    """Those to one server."""

    async def send(self, request: Outgoing) -> Response: ...

    async def aclose(self) -> None: ...
