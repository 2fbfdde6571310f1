"""A model server on loopback that sends exactly the bytes that a test gives it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from ssl import SSLContext
from typing import Any, Literal, Self

from pi_sdk import wire


@dataclass
class Answer:
    """A response. `then` is what follows the body: its proper end, silence, or a broken connection."""

    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    chunk_bytes: int = 1 << 16
    then: Literal["end", "stall", "drop"] = "end"


@dataclass
class Received:
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        return wire.loads(self.body)


class ProviderServer:
    """Use with `async with`. It gives its answers in order, and repeats the last."""

    def __init__(self, *answers: Answer, tls: SSLContext | None = None) -> None:
        self.answers = list(answers)
        self.requests: list[Received] = []
        self.hung_up = asyncio.Event()
        self.connections: list[asyncio.StreamWriter] = []
        self._tls = tls

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._tls)
        self.url = (
            f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for writer in self.connections:
            writer.transport.abort()
        await asyncio.sleep(0)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections.append(writer)
        with suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            while True:
                self.requests.append(await _receive(reader))
                answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
                writer.write(_response(answer))
                await writer.drain()
                if answer.then == "drop":
                    break
        self.hung_up.set()
        writer.close()


async def _receive(reader: asyncio.StreamReader) -> Received:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return Received(
        first.split()[1], headers, await reader.readexactly(int(headers.get("content-length", 0)))
    )


def _response(answer: Answer) -> bytes:
    kind = "text/event-stream" if answer.status == 200 else "application/json"
    headers = {"content-type": kind, "transfer-encoding": "chunked", **answer.headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    size = answer.chunk_bytes
    pieces = [answer.body[at : at + size] for at in range(0, len(answer.body), size)]
    pieces += [b""] if answer.then == "end" else []
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    return f"HTTP/1.1 {answer.status} Scripted\r\n{head}\r\n".encode() + chunks
