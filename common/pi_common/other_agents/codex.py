"""Codex. Its plugins' hooks and commands are written as Claude Code's are."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pi_common.other_agents import claude_code
from pi_common.other_agents.interface import USUAL_PLACES, AgentFiles, OtherAgent, Placeholders, PluginFormat
from pi_sdk.text import read_text

if TYPE_CHECKING:
    from pi_common.other_agents.parts import Parts
    from pi_common.other_agents.set_up import Found, Search


def _finish(parts: Parts) -> None:
    from pi_common.left_out import Omission

    for name, server in parts.servers.items():
        cwd = server.entry.get("cwd", "")
        if cwd.startswith("."):
            parts.servers[name] = server._replace(entry={**server.entry, "cwd": f"${{PLUGIN_ROOT}}/{cwd}"})
    if "hooks" not in parts.manifest and (parts.top / "hooks.json").exists():
        parts.leave_out(Omission.HOOKS_NOT_NAMED)
    if parts.has("apps", ".app.json"):
        parts.leave_out(Omission.FEATURE, "apps")


def _find_set_up(search: Search) -> Iterator[Found]:
    from pi_common.manifest import parse_toml
    from pi_common.other_agents.set_up import FoundServers, git_source, plugins_of, table_at

    home = Path(search.env.get("CODEX_HOME") or Path.home() / ".codex")
    folder = search.cwd / ".codex" if search.in_project else home
    path = folder / "config.toml"
    config = parse_toml(read_text(path), str(path)) if path.is_file() else {}
    servers = table_at(config, "mcp_servers")
    is_shared = folder != home and search.is_shared(path)
    yield FoundServers(servers, shared=servers if is_shared else ())
    markets: dict[str, str | None] = {"openai-curated": "git:github.com/openai/plugins"}  # which is built in
    for name in table_at(config, "marketplaces"):
        market = table_at(config, "marketplaces", name)
        markets[name] = git_source(market.get("source"), market.get("ref"))
    plugins = table_at(config, "plugins")
    enabled = [name for name in plugins if table_at(plugins, name).get("enabled", True)]
    yield from plugins_of(enabled, markets, home)


AGENT = OtherAgent(
    name="Codex",
    files=AgentFiles(
        home_folders=(".codex",), project_folders=(".codex",), folder_variables={"CODEX_HOME": "."}
    ),
    plugins=PluginFormat(
        manifests=(".codex-plugin/plugin.json",),
        hooks=claude_code.HOOKS,
        commands=claude_code.COMMANDS,
        finish=_finish,
        usual={**USUAL_PLACES, "mcpServers": (".mcp.json",)},
        replacing=("hooks", "commands"),
        nests_skills=True,
        marketplaces=(".agents/plugins/marketplace.json",),
    ),
    placeholders=Placeholders(root=("PLUGIN_ROOT",), data=("PLUGIN_DATA",)),
    find_set_up=_find_set_up,
)
