"""Reading a plugin as one agent lays it out, by that agent's `PluginFormat`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pi_common.layouts.plugins.hooks import read_hooks
from pi_common.layouts.plugins.servers import server_entry, server_name
from pi_common.layouts.resources import discover
from pi_common.left_out import LeftOut, Omission
from pi_common.limits import read_limited
from pi_common.other_agents.interface import HookFormat, OtherAgent, ServerFormat
from pi_common.other_agents.known import AGENTS
from pi_common.other_agents.parts import Parts
from pi_common.runnable import PackagedServer
from pi_sdk.errors import PiError


def is_plugin_for(top: Path, agent: OtherAgent) -> bool:
    """Say whether a folder has the agent's manifest, or a file that stands in for it."""
    if agent.plugins is None:
        return False
    return any((top / name).is_file() for name in (agent.plugins.manifest, agent.plugins.stand_in) if name)


def read_plugin(top: Path, agent: OtherAgent) -> Parts:
    """Gather all that a folder offers to one agent. Raises PiError if a file of it is not valid."""
    layout = agent.plugins
    assert layout
    # A manifest may be copied from one agent to the next, with its placeholders.
    separators = tuple(name for each in AGENTS for name in each.placeholders.separator)
    parts = Parts(top, agent.name, read_limited(top / layout.manifest), top / layout.manifest, separators)
    if layout.prepare:
        layout.prepare(parts)
    for path in parts.paths("skills", *parts.usual_skills):
        parts.skills += [file for file in discover(path, "skills") if file.name == "SKILL.md"]
    for path in parts.paths("agents", "agents"):
        parts.agents += discover(path, "prompts")
    _add_commands(parts, layout.commands.suffix)
    _add_servers(parts, layout.server_files, agent.servers)
    _add_hooks(parts, layout.hooks)
    layout.finish(parts)
    return parts


def _tables(parts: Parts, key: str, *usual: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each table under a key with its file: one of its own, or the manifest."""
    for path in parts.paths(key, *usual):
        yield path, read_limited(path)
    for value in parts.values(key):
        if isinstance(value, dict):
            yield parts.manifest_file, value


def _add_commands(parts: Parts, suffix: str) -> None:
    """A command in a subfolder is `FOLDER:NAME`. A file that is reached twice keeps its first name."""
    names: dict[Path, str] = {}
    for path in parts.paths("commands", "commands"):
        if path.is_dir():
            folder, files = path, sorted(path.rglob(f"*{suffix}"))
        else:
            folder, files = path.parent, [path]
        for file in filter(Path.is_file, files):
            name = names.setdefault(file, ":".join(file.relative_to(folder).with_suffix("").parts))
            parts.commands.setdefault(name, file)
    given = parts.manifest.get("commands")
    if isinstance(given, dict) or any(isinstance(each, dict) for each in parts.values("commands")):
        parts.leave_out(Omission.COMMANDS_IN_MANIFEST)


def _add_servers(parts: Parts, usual: tuple[str, ...], server_format: ServerFormat) -> None:
    for file, table in _tables(parts, "mcpServers", *usual):
        servers = table.get("mcpServers", table.get("mcp_servers", table))
        if not isinstance(servers, dict):
            continue
        for name, written in servers.items():
            entry, left_out = server_entry(name, written, server_format)
            parts.left_out += left_out
            if entry:
                parts.servers[server_name(name)] = PackagedServer(server_name(name), entry, str(file))


def _add_hooks(parts: Parts, hook_format: HookFormat) -> None:
    for file, table in _tables(parts, "hooks", "hooks/hooks.json"):
        try:
            for hook in read_hooks(table, hook_format):
                if isinstance(hook, LeftOut):
                    parts.hooks_left_out.append(hook)
                else:
                    parts.hooks.append(hook._replace(file=str(file)))
        except ValueError as error:
            raise PiError(
                f"its hooks for {parts.agent} are not valid: {error}",
                'Each event takes a list such as [{"matcher": "Bash", "hooks": [{"command": "..."}]}].',
            ) from None
