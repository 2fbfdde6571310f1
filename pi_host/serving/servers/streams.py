"""This process's standard streams, over which the other agent speaks MCP: one JSON message to a line."""

import asyncio
import json
import os
import select
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

Message = dict[str, Any]
PARSE_ERROR, METHOD_NOT_FOUND, INTERNAL_ERROR = -32700, -32601, -32603


async def messages_from_agent() -> AsyncIterator[Message]:
    """Yield what the agent sends, until it closes stdin. A line that is no message is answered here."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:  # in a thread, since the loop cannot wait on every kind of file
        with suppress(RuntimeError):  # the loop has ended
            with suppress(OSError), open(0, "rb", closefd=False) as stdin:
                for line in stdin:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    os.set_blocking(0, True)
    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        messages = messages_in(line)
        if line.strip() and not messages:
            send(failure(None, PARSE_ERROR, "This line is not a JSON-RPC message."))
        for message in messages:
            yield message


def messages_in(line: bytes) -> list[Message]:
    """Return the message on a line, or each of a batch. A line of anything else has none."""
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        return []
    batch = found if isinstance(found, list) else [found]
    return [each for each in batch if isinstance(each, dict) and "jsonrpc" in each]


def as_line(message: Message) -> bytes:
    """Write a message as the protocol frames it."""
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def send(message: Message) -> None:
    """Send a message to the agent, unless that has gone."""
    write(1, as_line(message))


def write(descriptor: int, data: bytes) -> None:
    """Write all of some bytes to a stream, which the agent may have made non-blocking or have closed."""
    left = memoryview(data)
    with suppress(ConnectionError):
        while left:
            select.select([], [descriptor], [])
            with suppress(BlockingIOError):
                left = left[os.write(descriptor, left) :]


def success(id_: object, result: Message) -> Message:
    """Make the answer to a request."""
    return {"jsonrpc": "2.0", "id": id_, "result": result}


def failure(id_: object, code: int, text: str) -> Message:
    """Make the answer to a request that failed."""
    return {"jsonrpc": "2.0", "id": id_, "error": {"code": code, "message": text}}
