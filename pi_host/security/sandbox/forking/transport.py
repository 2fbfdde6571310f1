"""A forked process as asyncio's transport, so that it is used like one that the host started itself."""

import asyncio
import json
import os
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from pi_host.security.sandbox.forking.template import TEMPLATE


class Fork(asyncio.SubprocessTransport):
    """The host's end of one keeper. Its id is the keeper's, whose group can be killed to end the process."""

    def __init__(self) -> None:
        super().__init__()
        self._pid, self._is_closing = 0, False
        self._code: int | None = None
        self._held = ExitStack()
        self._ends: dict[int, Any] = {}  # the host's ends of the pipes, by the process's descriptor
        self._pipes: dict[int, asyncio.BaseTransport] = {}

    async def begin(self, module: str, setup: object, handover: int, streams: Sequence[int] | None) -> bool:
        """Ask the template for a keeper, and give that the setup. Return False if there is none.

        With no `streams`, the process gets pipes to the host.
        """
        with ExitStack() as passed:
            ours, theirs = socket.socketpair()
            self._held.enter_context(ours)
            passed.enter_context(theirs)
            streams = streams or [self._make_pipe(number, passed) for number in range(3)]
            if not TEMPLATE.send(module, [theirs.fileno(), handover, *streams]):
                return False
        self._line, writer = await asyncio.open_unix_connection(sock=ours)
        self._held.callback(writer.close)
        writer.write(json.dumps(setup).encode() + b"\n")
        self._pid = await self._next_number() or 0
        return self._pid > 0

    async def connect(self, protocol: asyncio.SubprocessProtocol) -> None:
        """Begin to tell a protocol of the process's output and its exit."""
        loop = asyncio.get_running_loop()
        pipes = {number: _Pipe(protocol, number) for number in self._ends}
        for number, end in self._ends.items():
            connect: Any = loop.connect_read_pipe if number else loop.connect_write_pipe
            self._pipes[number], _ = await connect(partial(pipes.get, number), end)
        protocol.connection_made(self)
        for pipe in pipes.values():
            pipe.begin_to_tell()
        self._waiting = asyncio.create_task(self._await_exit(protocol))

    def get_pid(self) -> int:
        return self._pid

    def get_returncode(self) -> int | None:
        return self._code

    def get_pipe_transport(self, fd: int) -> asyncio.BaseTransport | None:
        return self._pipes.get(fd)

    def is_closing(self) -> bool:
        return self._is_closing

    def close(self) -> None:
        """Kill the process if it lives, and close the pipes."""
        if self._is_closing:
            return
        self._is_closing = True
        if self._pid and self._code is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
        for number, end in self._ends.items():
            self._pipes.get(number, end).close()
        self._held.close()

    def _make_pipe(self, number: int, passed: ExitStack) -> int:
        """Keep the host's end of a new pipe, and return the process's."""
        reading, writing = os.pipe()
        ours, theirs = (reading, writing) if number else (writing, reading)
        self._ends[number] = open(ours, "rb" if number else "wb", buffering=0)  # noqa: SIM115
        passed.callback(os.close, theirs)
        return theirs

    async def _next_number(self) -> int | None:
        with suppress(OSError, ValueError):
            return int(await self._line.readline())
        return None

    async def _await_exit(self, protocol: asyncio.SubprocessProtocol) -> None:
        code = await self._next_number()
        self._code = -signal.SIGKILL if code is None else code  # a keeper is silent only if it was killed
        protocol.process_exited()


class _Pipe(asyncio.Protocol):
    """Passes on what happens to one of the process's pipes."""

    def __init__(self, protocol: asyncio.SubprocessProtocol, number: int) -> None:
        self._protocol, self._number = protocol, number
        self._early: list[Callable[[], None]] | None = []  # what happened before the protocol had all pipes

    def begin_to_tell(self) -> None:
        """Tell the protocol what has happened so far, and from now on each thing as it happens."""
        early, self._early = self._early or [], None
        for news in early:
            news()

    def data_received(self, data: bytes) -> None:
        self._tell(partial(self._protocol.pipe_data_received, self._number, data))

    def connection_lost(self, exc: Exception | None) -> None:
        self._tell(partial(self._protocol.pipe_connection_lost, self._number, exc))

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def _tell(self, news: Callable[[], None]) -> None:
        if self._early is None:
            news()
        else:
            self._early.append(news)
