"""Launching confined commands for those who can only start a command line, such as the MCP library.

They are given the command line of `stand_in.py`, with a ticket. The command itself is launched by the host,
like any other confined code. No sandbox lets its code connect to a Unix socket, or read the ticket.
"""

import asyncio
import os
import socket
import struct
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from pi_host.config.places import Places
from pi_host.security.sandbox import stand_in
from pi_host.security.sandbox.compiled import discard
from pi_host.security.sandbox.descriptors import receive_descriptors
from pi_host.security.sandbox.launcher import Launch, Stdio
from pi_sdk.errors import describe
from pi_sdk.system import PYTHON

TICKET_SECONDS = 30  # for a stand-in to show its ticket once it has connected
Starter = Callable[[Launch, asyncio.SubprocessProtocol, Stdio], Awaitable[asyncio.SubprocessTransport]]


class Relay:
    """Listens for stand-ins, and runs the command of each for as long as the stand-in lives."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._starters: dict[bytes, Starter] = {}  # by ticket
        self._folder = None if sys.platform == "linux" else tempfile.mkdtemp(prefix="pi-relay-")
        self._address = f"{self._folder}/socket" if self._folder else f"@pi-relay-{os.urandom(16).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(stand_in.socket_address(self._address))
        self._listener.listen()
        self._listener.setblocking(False)
        self._tasks = {asyncio.create_task(self._accept())}

    def offer(self, starter: Starter) -> tuple[list[str], dict[str, str]]:
        """Return the command line and the variables of a stand-in for what `starter` launches."""
        ticket = os.urandom(32).hex()
        self._starters[ticket.encode()] = starter
        return [PYTHON, "-I", "-S", stand_in.__file__, self._address], {stand_in.TICKET_VARIABLE: ticket}

    async def close(self) -> None:
        """Stop listening, and end the commands that still run."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._listener.close()
        if self._folder:
            discard(self._folder)

    async def _accept(self) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError:  # out of descriptors, for now
                await asyncio.sleep(1)
                continue
            if not _is_from_this_user(connection):
                connection.close()
                continue
            task = asyncio.create_task(self._serve(connection))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):  # which includes a timeout
            async with asyncio.timeout(TICKET_SECONDS):
                ticket, descriptors = await receive_descriptors(connection, max_bytes=64, max_descriptors=3)
            try:
                if ticket in self._starters and len(descriptors) == 3:
                    code = await self._run(self._starters[ticket], Stdio(*descriptors), connection)
                    connection.send(bytes([code]))
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)

    async def _run(self, starter: Starter, streams: Stdio, connection: socket.socket) -> int:
        """Run the command until it or its stand-in ends, and return the stand-in's exit code."""
        loop, ending = asyncio.get_running_loop(), _Ending()
        with closing(Launch(self._places)) as launch:
            try:
                transport = await starter(launch, ending, streams)
            except Exception as error:
                os.write(streams.stderr, f"{describe(error)}\n".encode(errors="replace"))
                return stand_in.NOT_RUN
            loop.add_reader(connection, ending.is_due.set)  # a stand-in says nothing more: this is its end
            try:
                await ending.is_due.wait()
            finally:
                loop.remove_reader(connection)
                launch.kill()
                with suppress(TimeoutError):
                    await asyncio.wait_for(ending.has_exited.wait(), 1)
        code = transport.get_returncode()
        if code is None or not launch.has_entered:
            return stand_in.NOT_RUN
        return code if code >= 0 else 128 - code


def _is_from_this_user(connection: socket.socket) -> bool:
    """On Linux anyone can connect, as the address is no file. Elsewhere its folder keeps others out."""
    if sys.platform != "linux":
        return True
    _, user, _ = struct.unpack("3I", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


class _Ending(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.is_due = asyncio.Event()  # the command or its stand-in has ended
        self.has_exited = asyncio.Event()

    def process_exited(self) -> None:
        self.is_due.set()
        self.has_exited.set()
