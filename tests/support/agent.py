"""Small things that tests of the agent keep needing."""

import asyncio
import contextlib
import json
import os
import textwrap
import time
from types import SimpleNamespace

import psutil
import tomli_w

from pi_host.agent.view import View
from pi_sdk import hookimpl, text_of
from tests.support.model import call

PRELUDE = """\
import asyncio, os, pathlib, subprocess, sys, time
from pi_sdk import *

@hookimpl
def pi_tools():
    return [each for each in globals().values() if isinstance(each, Tool)]

@hookimpl
def pi_commands():
    return [each for each in globals().values() if isinstance(each, Command)]
"""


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


def package(folder, code, permissions=None):
    """A folder package with one extension. With `permissions`, it runs isolated."""
    write(folder / "extensions/main.py", PRELUDE + textwrap.dedent(code))
    if permissions is not None:
        write(folder / "pi.toml", tomli_w.dumps({"api": 1, "permissions": permissions}))
    return folder


async def outcome(agent, model, tool, /, **arguments):
    """Have the model call a tool, and give whether it failed and what it said."""
    model.script += [call(tool, **arguments), "done"]
    await agent.prompt("go")
    result = results(agent)[-1]
    return result["isError"], text_of(result["content"])


class Screen(View):
    """Somebody who gives the prepared answers, and remembers what was shown."""

    has_ui = True

    def __init__(self, *answers):
        self.answers, self.shown = list(answers), []

    async def ask(self, method, params):
        self.shown.append((method, params))
        return self.answers.pop(0)

    def show(self, method, params):
        self.shown.append((method, params))


def launched_processes():
    """Every process below this one, but for the template and the shell that lends it a read-only mount."""
    found = []
    for each in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            words = " ".join(each.cmdline())
            is_template = "forking" in words and each.ppid() == os.getpid()
            if not is_template and "echo $$; read -r _" not in words and not is_gone(each.pid):
                found.append(each)
    return found
