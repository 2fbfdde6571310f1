"""`/packages`. It runs `pi`'s own commands in the terminal, so consent and policy are exactly theirs."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
from typing import Any

from pi_common.manifest import parse_words
from pi_common.permissions import Permissions
from pi_host.agent.workspace.loaded import Workspace
from pi_host.agent.workspace.survey import Survey, survey
from pi_host.modes.tui.commands.interface import CommandHost
from pi_host.modes.tui.commands.setup import reload_command
from pi_host.modes.tui.input.menu import Row
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.report.rows import row_of
from pi_host.security.gate.grants import briefly
from pi_host.security.gate.rulebook import Rulebook
from pi_sdk import PiError
from pi_sdk.text import printable

_PI = [sys.executable, "-P", "-m", "pi_host"]


async def packages_command(terminal: CommandHost, words: str) -> None:
    if words:
        return await _search(terminal, words)
    rows = [
        Row("Search…", _search, "by a word in the name or summary"),
        Row("Install…", _install, "from a name, git, npm or a folder"),
        Row("Switch resources on and off…", _switch, "single extensions, skills, prompts and themes"),
        Row("Marketplaces…", _marketplaces, "plugins made for Claude Code, Codex and Gemini CLI"),
    ]
    workspace = terminal.workspace
    rulebook = Rulebook(workspace.places)  # as the files are now, for what is not in this session
    try:
        rules = rulebook.for_session(workspace.config.trust)
        found = await asyncio.to_thread(survey, workspace.places, rulebook, rules)
    except PiError as error:
        terminal.view.warn(f"The packages cannot be listed: {error}")
        found = Survey()
    names = {status.name for status in found.packages}
    for status in found.everything:
        package = row_of(status, names)
        about = ["MCP server"] if package["kind"] == "server" else []
        about += [
            package["release"].strip("-"),
            _state(status, workspace),
            _signature(package),
            briefly(package["access"] or ""),
        ]
        rows.append(Row(package["name"], package, " · ".join(filter(None, about))))
    if chosen := await terminal.dialogs.choose("Packages", rows):
        await (chosen(terminal) if callable(chosen) else _manage(terminal, chosen))
    return None


def _state(status: PackageStatus, workspace: Workspace) -> str:
    """Say what has become of a package, a server or a loose extension in this session."""
    if status.is_server:
        if status.problem:
            return "not loaded"
        return "switched off" if status.is_switched_off else "may start: see /mcp"
    is_loose = status.root is None
    owner = (status.origin if is_loose else status.name, status.scope)
    if any((each.owner.name, each.owner.scope) == owner for each in workspace.plugins.unloaded):
        return "failed to load"
    if is_loose:
        is_in_use = any((each.owner.name, each.owner.scope) == owner for each in workspace.plugins.all)
    else:
        in_session = workspace.sources.packages_for("extensions" if status.facts.has_code else "skills")
        release = (status.origin, status.scope, status.version)
        is_in_use = any((each.origin, each.scope, each.version) == release for each in in_session)
    if is_in_use:
        return "in use"
    return "not loaded" if status.problem else "not in this session"


async def _search(terminal: CommandHost, words: str | None = None) -> None:
    words = words or await terminal.dialogs.ask("Search for")
    if words is None:
        return
    done = await _finished(terminal, "search", "--json", "--", words)
    if done.stderr.strip():  # which names the places and results that were left out
        terminal.view.output(done.stderr.strip())
    if done.returncode:
        return
    rows = []
    for each in json.loads(done.stdout):
        about = " · ".join(filter(None, [each["place"], each["version"], each["summary"]]))
        rows.append(Row(_one_line(each["name"]), each, _one_line(about)))
    if not rows:
        terminal.view.output(f"Nothing matches {words!r}. For more, add a marketplace in /packages.")
    elif chosen := await terminal.dialogs.choose("Install", rows):
        await _install_result(terminal, chosen)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


async def _install_result(terminal: CommandHost, found: dict[str, Any]) -> None:
    """Show the command of a search's result, and run it for the scope that the user chooses."""
    if found["problem"]:
        terminal.view.warn(_one_line(f"{found['name']} cannot be run here: {found['problem']}"))
        return
    terminal.view.output(found["command"])
    if found["variables"]:
        terminal.view.output(f"It needs the variables {', '.join(found['variables'])}.")
    words = shlex.split(found["command"])[1:]
    verb = 2 if words[0] == "mcp" else 1
    in_project = [*words[:verb], "-l", *words[verb:]]
    scopes = [Row("you", words, "in every project"), Row("this project", in_project)]
    if command := await terminal.dialogs.choose("Install it for", scopes):
        await _change(terminal, *command)


async def _plugins(terminal: CommandHost, market: str) -> list[Row]:
    found = json.loads(await _output(terminal, "marketplace", "search", "--json"))
    return [
        Row(each["name"], each["source"], each["summary"]) for each in found if each["marketplace"] == market
    ]


async def _marketplaces(terminal: CommandHost) -> None:
    markets = json.loads(await _output(terminal, "marketplace", "list", "--json"))
    rows = [Row(each["name"], each, f"{each['plugins']} plugins · {each['source']}") for each in markets]
    rows.append(Row("Add…", "add", "a repository, such as anthropics/claude-plugins-official"))
    if markets:
        rows += [Row("Update their lists", "update"), Row("Forget one…", "remove")]
    rows.append(Row("Bring in from other agents…", "import", "the servers and plugins that you use there"))
    chosen = await terminal.dialogs.choose("Marketplaces", rows)
    if chosen == "import":
        await _change(terminal, "import")
    elif isinstance(chosen, dict):
        rows = await _plugins(terminal, market=chosen["name"])
        if source := await terminal.dialogs.choose(f"Install from {chosen['name']}", rows):
            await _install(terminal, source)
    elif chosen:
        words = []
        if chosen == "add":
            words = [await terminal.dialogs.ask("Repository: OWNER/REPO, git:URL or a folder")]
        elif chosen == "remove":
            words = [await terminal.dialogs.choose("Forget", [Row(m["name"], m["name"]) for m in markets])]
        if all(words):
            await _output(terminal, "marketplace", chosen, "--", *(str(word).strip() for word in words))
        await _marketplaces(terminal)


async def _install(terminal: CommandHost, source: str | None = None) -> None:
    if source := source or await terminal.dialogs.ask("Source: a name, git:URL, npm:NAME or ./folder"):
        scopes = [Row("you", ["install"], "in every project"), Row("this project", ["install", "-l"])]
        if command := await terminal.dialogs.choose("Install it for", scopes):
            await _change(terminal, *command, "--", source.strip())


async def _manage(terminal: CommandHost, package: dict[str, Any]) -> None:
    name, scope = package["name"], ["-l"] if package["scope"] == "project" else []
    terminal.view.output(_account(await _report(terminal, "info", "--", name)))
    rows = [Row("Leave it", None), Row("Update", "update"), Row("Remove", "remove")]
    if package["run"] == "isolated":
        rows += [Row("Grant…", "grant", "let it do more"), Row("Revoke…", "revoke", "take a permission away")]
    elif package["access"] == "full access":
        rows.append(Row("Confine…", "confine", "to the least that it is seen to need"))
    command = await terminal.dialogs.choose(name, rows)
    is_server = package["kind"] == "server"
    target = f"mcp:{name}" if is_server else name
    if command in ("grant", "revoke"):
        if permissions := await _permissions_to(terminal, command, package):
            await _change(terminal, command, *scope, "--", target, *permissions)
    elif command == "confine":
        await _change(terminal, command, *scope, "--", target)
    elif command:
        words = ["mcp", command] if is_server and command == "remove" else [command]
        await _change(terminal, *words, *scope, "--", name)


async def _permissions_to(terminal: CommandHost, command: str, package: dict[str, Any]) -> list[str]:
    """Ask which permissions to grant or revoke."""
    if command == "revoke":
        held = Permissions.from_table(package["permissions"] or {}).as_typed()
        chosen = await terminal.dialogs.choose("Revoke", [Row(each, each) for each in held])
        return [chosen] if chosen else []
    typed = await terminal.dialogs.ask(
        "Grant, such as: network=example.com filesystem=workspace:read process"
    )
    try:
        return parse_words(shlex.split(typed or ""), "grant").as_typed()
    except ValueError:
        raise PiError("a quote is not closed") from None


def _account(package: dict[str, Any]) -> str:
    rows = [
        ("package", f"{package['name']} {package['release'].strip('-')}"),
        ("from", package["source"]),
        ("installed", "for this project" if package["scope"] == "project" else "for you, in every project"),
        ("files", package["path"]),
        ("signature", _signature(package)),
        ("access", package["access"]),
        *((kind, ", ".join(names)) for kind, names in package["resources"].items()),
        ("needs", ", ".join(package["dependencies"])),
        *(("note", remark) for remark in package["remarks"]),
        *(("left out", part) for part in package["leftOut"]),
        *(("warning", notice) for notice in package["notices"]),
    ]
    return "\n".join(f"{name:<11} {value}" for name, value in rows if value)


def _signature(package: dict[str, Any]) -> str:
    """A policy's `level` is about who signed, and says nothing of whether the user agreed to the package."""
    standing = {"official": "an official signer", "verified": "a signer that your policy lists"}
    if not package["signer"]:
        return "unsigned"
    return f"signed by {package['signer']}, {standing.get(package['level'], 'whom no policy lists')}"


async def _switch(terminal: CommandHost) -> None:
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


async def _change(terminal: CommandHost, *words: str) -> None:
    if not await terminal.screen.run_program([*_PI, *words], **_place(terminal)):
        await reload_command(terminal, "")


async def _report(terminal: CommandHost, command: str, *words: str) -> Any:
    return json.loads(await _output(terminal, command, "--json", *words))


async def _finished(terminal: CommandHost, *words: str) -> subprocess.CompletedProcess[str]:
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, **_place(terminal)}
    return await asyncio.to_thread(lambda: subprocess.run([*_PI, *words], **options))


async def _output(terminal: CommandHost, *words: str) -> str:
    done = await _finished(terminal, *words)
    if done.returncode:
        raise PiError(f"`pi {words[0]}` failed", done.stderr.strip())
    return str(done.stdout.rstrip())


def _place(terminal: CommandHost) -> dict[str, Any]:
    places = terminal.workspace.places
    return {"cwd": places.cwd, "env": os.environ | {"PI_CODING_AGENT_DIR": str(places.agent_dir)}}
