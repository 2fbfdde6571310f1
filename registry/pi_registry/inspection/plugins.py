"""What a package would start, and what another agent's plugin holds: MCP servers, hooks and commands."""

import json
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pi_common.layouts.plugins.adding import MANIFESTS, plugin_manifests
from pi_registry.inspection.source_code import Found
from pi_sdk.errors import PiError

_MAX_MANIFEST_BYTES = 1 << 20
_MAX_PATHS = 50  # under one key of a manifest
# A manifest's key -> how its files are read, and where they usually are.
_PARTS = {
    "mcpServers": ("servers", ()),
    "hooks": ("hookCommands", ("hooks/hooks.json", "hooks.json")),
    "commands": ("pluginCommands", ("commands",)),
    "agents": ("agents", ("agents",)),
}


def manifests_of(home: Path) -> dict[str, Any]:
    """One that cannot be read still marks the layout, and is then named among the undescribed files."""
    present = {agent: home / file for agent, file in MANIFESTS.items() if (home / file).is_file()}
    try:
        if all(path.stat().st_size <= _MAX_MANIFEST_BYTES for path in present.values()):
            return plugin_manifests(home)
    except PiError:
        pass
    return {agent: {} for agent in present}


def files_of(home: Path, manifests: Mapping[str, Any]) -> Iterator[tuple[str, Path]]:
    """Each file to read, with what it is. No path of a manifest leads outside the package."""
    yield from (("servers", home / name) for name in ("mcp.json", ".mcp.json"))
    for agent, manifest in manifests.items():
        yield "manifest", home / MANIFESTS[agent]
        for key, (form, usual) in _PARTS.items():
            named = [
                each for each in _as_list(manifest.get(key)) if isinstance(each, str) and each.isprintable()
            ]
            for path in dict.fromkeys(
                Path(os.path.normpath(home / each)) for each in (*usual, *named[:_MAX_PATHS])
            ):
                if path.is_relative_to(home) and os.path.isdir(path):
                    suffixes = (".json",) if form in READERS else (".md", ".toml")
                    yield from ((form, file) for file in sorted(path.rglob("*")) if file.suffix in suffixes)
                elif path.is_relative_to(home) and os.path.isfile(path):
                    yield form, path


def _servers(table: Any) -> Found:
    for name, server in table.get("mcpServers", table.get("mcp_servers", table)).items():
        if isinstance(server, dict):
            variables = [f"{key}={value}" for key, value in server.get("env", {}).items()]
            words = [*variables, server.get("command"), *server.get("args", ())]
            url = server.get("url") or server.get("httpUrl")
            command = shlex.join(map(str, words)) if server.get("command") else url or json.dumps(server)
            yield "servers", {"name": name, "command": str(command)}


def _hooks(table: Any) -> Found:
    for event, groups in table.get("hooks", table).items():
        for group in groups if isinstance(groups, list) else ():
            name = f"{event} {group.get('matcher') or ''}"
            for hook in group.get("hooks", [group]):
                command = " ".join([hook.get("command", ""), *map(shlex.quote, hook.get("args", ()))]).strip()
                yield "hookCommands", {"name": name, "command": command or json.dumps(hook)}


def _manifest(table: Any) -> Found:
    """Servers and hooks may be written in it, in place of a path."""
    for key, read in (("mcpServers", _servers), ("hooks", _hooks)):
        for each in _as_list(table.get(key)):
            yield from read(each) if isinstance(each, dict) else ()


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


READERS: dict[str, Callable[[Any], Found]] = {
    "servers": _servers,
    "hookCommands": _hooks,
    "manifest": _manifest,
}
