"""The channel between host and worker: lines of JSON, each of limited size, and nothing else.

Host to worker: setup or begin, then load, call, stream and unload (each with an `id`), cancel, and answer.
Worker to host: tell and ask (for the `id` of the call that does so), withdraw, item, result, error, denied.
An answer has a `value` or an `error`, and `denied` if the error is for want of a permission.
Where extensions share a worker, the host names the `extension`, and the worker its `instance`.
"""

import asyncio
from typing import Any

from pi_sdk import PiError
from pi_sdk.wire import dumps, loads

MAX_MESSAGE_BYTES = 32 << 20
Message = dict[str, Any]


class Channel:
    """One end of the connection between the host and a worker."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def send(self, op: str, **fields: Any) -> None:
        """Queue a message, or drop it if the other end has gone. Raises if it is too large."""
        line = dumps({"op": op, **fields})
        _check_size(len(line))
        if not self._writer.is_closing():
            self._writer.write(line + b"\n")

    async def drain(self) -> None:
        """Wait until the other end has caught up with what was sent."""
        await self._writer.drain()

    async def receive(self) -> tuple[Message, int]:
        """Return the next message and its size. Raises EOFError at the end, ValueError for a bad one."""
        try:
            line = await self._reader.readuntil(b"\n")
        except asyncio.LimitOverrunError:
            raise ValueError(f"a message over the limit of {MAX_MESSAGE_BYTES >> 20} MiB") from None
        except ConnectionError:
            raise EOFError from None
        message = loads(line)
        if not isinstance(message, dict):
            raise ValueError("a message that is not an object")
        return message, len(line)


def sendable(value: Any) -> Any:
    """Return a value, or raise if it is too large to send.

    It is measured before it is encoded: near a worker's memory limit, orjson crashes and does not raise.
    """
    _check_size(_characters(value))
    return value


def _check_size(size: int) -> None:
    if size >= MAX_MESSAGE_BYTES:
        raise PiError(f"a message to or from a worker is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")


def _characters(value: Any) -> int:
    if isinstance(value, dict | list | tuple):
        return sum(map(_characters, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 1
