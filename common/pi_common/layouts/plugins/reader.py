"""Reading a plugin as one agent lays it out, by that agent's `PluginFormat`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pi_common.layouts.plugins import pages
from pi_common.layouts.plugins.hooks import read_hooks
from pi_common.layouts.plugins.servers import server_entry
from pi_common.left_out import LeftOut
from pi_common.limits import read_limited
from pi_common.other_agents.interface import OtherAgent, PluginFormat, ServerFormat
from pi_common.other_agents.known import AGENTS
from pi_common.other_agents.parts import Parts
from pi_common.runnable import PackagedServer, server_name
from pi_sdk.errors import PiError
from pi_sdk.mcp_entries import is_comment


def manifest_of(top: Path, agent: OtherAgent) -> Path | None:
    """Return a folder's manifest for one agent, if it has one."""
    layout = agent.plugins
    if layout is None:
        return None
    for file in (top / name for name in layout.manifests):
        if file.is_file() and (layout.is_its_manifest is None or layout.is_its_manifest(file)):
            return file
    return None


def read_plugin(top: Path, agent: OtherAgent, *, is_first: bool) -> Parts:
    """Gather all that a folder offers to one agent. Raises PiError if a file of it is not valid."""
    layout = agent.plugins
    assert layout
    # A manifest may be copied from one agent to the next, with its placeholders.
    separators = tuple(name for each in AGENTS for name in each.placeholders.separator)
    file = manifest_of(top, agent)
    manifest = read_limited(file) if file else {}
    file = file or top / layout.manifests[0]
    parts = Parts(
        top, agent.name, manifest, file, separators, is_first, layout.hooks.dialect, {**layout.usual}
    )
    if layout.prepare:
        layout.prepare(parts)
    pages.add_skills(parts, layout)
    pages.add_agents(parts, layout)
    pages.add_commands(parts, layout)
    _add_servers(parts, agent.servers)
    _add_hooks(parts, layout)
    if layout.has_hooks_in_skills:
        pages.add_their_hooks(parts, layout.hooks)
    layout.finish(parts)
    return parts


def _tables(parts: Parts, key: str, paths: list[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each table of one kind with its file: one of `paths`, or the manifest."""
    for path in paths:
        yield path, read_limited(path)
    for value in parts.values(key):
        if isinstance(value, dict):
            yield parts.manifest_file, value


def _add_servers(parts: Parts, server_format: ServerFormat) -> None:
    paths = parts.paths("mcpServers", *parts.usual.get("mcpServers", ()))
    for file, table in _tables(parts, "mcpServers", paths):
        servers = table.get("mcpServers", table.get("mcp_servers", table))
        if not isinstance(servers, dict):
            continue
        for name, written in servers.items():
            if is_comment(name, written):
                continue
            entry, left_out = server_entry(name, written, server_format)
            parts.left_out += left_out
            if entry:
                parts.servers[server_name(name)] = PackagedServer(server_name(name), entry, str(file))


def _add_hooks(parts: Parts, layout: PluginFormat) -> None:
    paths = pages.files_for(parts, layout, "hooks", lambda path: [path])
    for file, table in _tables(parts, "hooks", paths):
        try:
            own = layout.without_own_hooks(table, parts) if layout.without_own_hooks else table
            for hook in read_hooks(own, layout.hooks):
                if isinstance(hook, LeftOut):
                    parts.hooks_left_out.append(hook)
                else:
                    parts.hooks.append(hook._replace(file=str(file)))
        except ValueError as error:
            raise PiError(
                f"its hooks for {parts.agent} are not valid: {error}",
                'Each event takes a list such as [{"matcher": "Bash", "hooks": [{"command": "..."}]}].',
            ) from None
