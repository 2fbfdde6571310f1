"""Serving one MCP server to another agent, from its name to its end."""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path

from pi_host.serving.servers.choosing import Choice, choose, entries_of
from pi_host.serving.servers.limits import Limits
from pi_host.serving.servers.local import serve_local


def serve(name: str, start: Path) -> None:
    """Serve the server of this name to an agent that works in `start`. Raises if it may not run."""
    choice = choose(name, start)
    with suppress(asyncio.CancelledError):
        asyncio.run(_serve(name, choice))


async def _serve(name: str, choice: Choice) -> None:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with choice.setup.admitting(choice.packages) as admission:
        entries = entries_of(name, choice, admission)
        limits = Limits(entries, choice.setup.tool_policy())
        if "url" in entries[0].fields:
            from pi_host.serving.servers.remote import serve_remote

            await serve_remote(entries[0], admission, limits)
        else:
            await serve_local(entries[0], admission, limits)
