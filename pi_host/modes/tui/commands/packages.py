"""`/packages`. It runs `pi`'s own commands in the terminal, so consent and policy are exactly theirs."""

import asyncio
import json
import os
import subprocess
import sys
from typing import Any

from pi_host.modes.tui.commands.setup import reload_command
from pi_host.modes.tui.dialogs import Row
from pi_host.modes.tui.terminal import Terminal
from pi_sdk import PiError

_PI = [sys.executable, "-P", "-m", "pi_host"]


async def packages_command(terminal: Terminal, words: str) -> None:
    if words:
        return await _search(terminal, words)
    rows = [Row("Search…", _search), Row("Install…", _install), Row("Switch resources on and off…", _switch)]
    for package in await _report(terminal, "list"):
        about = [package["release"], package["scope"], package["level"], *package["remarks"]]
        rows.append(Row(package["name"], package, " · ".join(filter(None, about))))
    if chosen := await terminal.dialogs.choose("Packages", rows):
        await (chosen(terminal) if callable(chosen) else _manage(terminal, chosen))
    return None


async def _search(terminal: Terminal, words: str | None = None) -> None:
    if (words := words or await terminal.dialogs.ask("Search for")) is not None:
        found = await _report(terminal, "search", "--", words)
        rows = [
            Row(each["name"], each["name"], f"{each['version']} {each['summary'] or ''}") for each in found
        ]
        if name := await terminal.dialogs.choose("Install", rows):
            await _install(terminal, name)


async def _install(terminal: Terminal, source: str | None = None) -> None:
    if source := source or await terminal.dialogs.ask("Source: a name, git:URL, npm:NAME or ./folder"):
        scopes = [Row("you", ["install"], "in every project"), Row("this project", ["install", "-l"])]
        if command := await terminal.dialogs.choose("Install it for", scopes):
            await _change(terminal, *command, "--", source.strip())


async def _manage(terminal: Terminal, package: dict[str, Any]) -> None:
    name, scope = package["name"], ["-l"] * (package["scope"] == "project")
    terminal.view.output(await _output(terminal, "info", "--", name))
    rows = [Row("Leave it", None), Row("Update", "update"), Row("Remove", "remove")]
    if command := await terminal.dialogs.choose(name, rows):
        await _change(terminal, command, *scope, "--", name)


async def _switch(terminal: Terminal) -> None:
    chosen, changed = None, False
    while True:
        states = {each["resource"]: each for each in await _report(terminal, "config")}
        rows = [
            Row(f"[{'x' if each['enabled'] else ' '}] {name}", name, each["kind"])
            for name, each in states.items()
        ]
        if not (chosen := await terminal.dialogs.choose("Resources", rows, chosen)):
            break
        await _output(terminal, "config", "disable" if states[chosen]["enabled"] else "enable", "--", chosen)
        changed = True
    if changed:
        await reload_command(terminal, "")


async def _change(terminal: Terminal, *words: str) -> None:
    if not await terminal.screen.run_program([*_PI, *words], **_place(terminal)):
        await reload_command(terminal, "")


async def _report(terminal: Terminal, command: str, *words: str) -> Any:
    return json.loads(await _output(terminal, command, "--json", *words))


async def _output(terminal: Terminal, *words: str) -> str:
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, **_place(terminal)}
    done = await asyncio.to_thread(lambda: subprocess.run([*_PI, *words], **options))
    if done.returncode:
        raise PiError(done.stderr.strip().removeprefix("error: "))
    return str(done.stdout.rstrip())


def _place(terminal: Terminal) -> dict[str, Any]:
    places = terminal.agent.workspace.places
    return {"cwd": places.cwd, "env": os.environ | {"PI_CODING_AGENT_DIR": str(places.agent_dir)}}
