"""Small things that tests of the agent keep needing."""

import asyncio
import json
import textwrap
import time
from types import SimpleNamespace

import psutil

from pi_sdk import hookimpl


def plugin(*tools, **hooks):
    """An extension in memory, with these tools and hooks."""
    hooks = hooks | ({"pi_tools": lambda: tools} if tools else {})
    return SimpleNamespace(**{name: hookimpl(function) for name, function in hooks.items()})


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(text) if isinstance(text, dict) else textwrap.dedent(text).lstrip("\n"))
    return path


def lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def of_type(events, *kinds):
    return [event for event in events if event["type"] in kinds]


def results(agent):
    return [message for message in agent.messages if message["role"] == "toolResult"]


def session_file(pi):
    [path] = pi.agent_dir.glob("sessions/*/*.jsonl")
    return path


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
