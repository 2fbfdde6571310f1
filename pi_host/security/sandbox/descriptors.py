"""Receiving open files over a Unix socket."""

import asyncio
import os
import socket


async def receive_descriptors(
    source: socket.socket, *, max_bytes: int, max_descriptors: int
) -> tuple[bytes, list[int]]:
    """Wait for one message on a Unix socket, and the descriptors sent with it. It is empty at the end."""
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(source, is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(source)
    message, descriptors, _, _ = socket.recv_fds(source, max_bytes, max_descriptors)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return message, descriptors
