"""HTTP/1.1 without a proxy, on asyncio and httptools.

Model servers send each delta as its own HTTP chunk. httpx parses chunks in Python and hands them up one at a
time, which costs several times all that we then do with a delta. Importing it is a seventh of a start.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from urllib.parse import SplitResult, quote, urlsplit

import httptools

from pi_sdk.providers.connections import KEEP_ALIVE_SECONDS, Outgoing

READ_BYTES = 1 << 16
MAX_HEAD_BYTES = 1 << 20
_UNQUOTED = "!$%&'()*+,/:;=?@[]|"

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Direct:
    """The connections to one server."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._idle: list[tuple[Connection, float]] = []

    async def send(self, request: Outgoing) -> "_Incoming":
        url = urlsplit(request.url)
        head = _head(request, url)
        connection = await self._reuse() or await self._connect(url, request.connect_seconds)
        incoming = _Incoming(connection, self._idle, request.silence)
        try:
            connection[1].write(head)
            connection[1].write(memoryview(request.body or b""))
            await incoming.read_head()
        except BaseException:
            await incoming.aclose()
            raise
        return incoming

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop()[0][1].transport.abort()
        await asyncio.sleep(0)  # the sockets close on the loop's next pass

    async def _reuse(self) -> Connection | None:
        await asyncio.sleep(0)  # lets the loop notice a server that has hung up
        while self._idle:
            (reader, writer), since = self._idle.pop()
            if not (reader.at_eof() or writer.is_closing()) and time.time() - since < KEEP_ALIVE_SECONDS:
                return reader, writer
            writer.transport.abort()
        return None

    async def _connect(self, url: SplitResult, seconds: float) -> Connection:
        host, port = url.hostname, url.port or (443 if self._tls else 80)
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.open_connection(host, port, ssl=self._tls, happy_eyeballs_delay=0.25)
        except OSError as error:
            raise ConnectionError(str(error) or "timed out") from None


def _head(request: Outgoing, url: SplitResult) -> bytes:
    host = url.netloc.rpartition("@")[2].removesuffix(":443" if url.scheme == "https" else ":80")
    headers = {"host": host if host.isascii() else host.encode("idna").decode()}
    headers |= {name.lower(): value for name, value in request.headers.items()}
    if request.body is not None:
        headers["content-length"] = str(len(request.body))
    target = quote((url.path or "/") + f"?{url.query}" * bool(url.query), _UNQUOTED)
    lines = [f"{request.method} {target} HTTP/1.1", *map(": ".join, headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


class _Incoming:
    """One response. The `on_` methods are called by the parser."""

    def __init__(self, connection: Connection, idle: list[tuple[Connection, float]], silence: float | None):
        self.status = 0
        self.headers: dict[str, str] = {}
        self._connection, self._idle, self._silence = connection, idle, silence
        self._pieces: list[bytes] = []
        self._complete = self._reusable = False
        self.on_body = self._pieces.append
        self._parser = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        key, text = name.decode().lower(), value.decode(errors="replace").strip()
        self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status
        else:
            self.headers.clear()

    def on_message_complete(self) -> None:
        self._complete = bool(self.status)
        self._reusable = self._complete and self._parser.should_keep_alive()

    async def read_head(self) -> None:
        size = 0
        while not self.status:
            size += (received := await self._read())
            if not received or size > MAX_HEAD_BYTES:
                raise ConnectionError("the server sent no response")

    def chunks(self) -> AsyncIterator[bytes]:
        if "content-encoding" not in self.headers:
            return self._as_sent()
        import httpx

        encoding = {"content-encoding": self.headers["content-encoding"]}
        return httpx.Response(self.status, headers=encoding, content=self._as_sent()).aiter_bytes()

    async def _as_sent(self) -> AsyncIterator[bytes]:
        while True:
            if self._pieces:
                yield b"".join(self._pieces)
                self._pieces.clear()
            if self._complete:
                return
            if not await self._read():
                if self.headers.keys() & {"content-length", "transfer-encoding"}:
                    raise ConnectionError("the server hung up in the middle of its response")
                return

    async def aclose(self) -> None:
        transport = self._connection[1].transport
        if self._reusable and not transport.get_write_buffer_size():
            self._idle.append((self._connection, time.time()))
        else:
            transport.abort()

    async def _read(self) -> int:
        try:
            async with asyncio.timeout(self._silence):
                data = await self._connection[0].read(READ_BYTES)
            self._parser.feed_data(data)
        except TimeoutError:
            raise
        except (OSError, httptools.HttpParserError) as error:
            raise ConnectionError(str(error)) from None
        return len(data)
