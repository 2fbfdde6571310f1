"""Codex. Its plugins' hooks and commands are written as Claude Code's are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pi_common.frontmatter import with_frontmatter
from pi_common.other_agents import claude_code
from pi_common.other_agents.calling import Call, Caller, Json, Verdict, patch_calls
from pi_common.other_agents.interface import USUAL_PLACES, AgentFiles, OtherAgent, Placeholders, PluginFormat
from pi_common.other_agents.writing import (
    SHARED_SKILLS,
    Command,
    Entry,
    File,
    GatedHook,
    GatedServer,
    Listing,
    Locations,
    Subagent,
    Table,
    Writer,
    failing_closed,
    grouped_hook,
    settings_in,
)
from pi_common.runnable import GUARD_EVENT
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


def _server(server: GatedServer) -> Table:
    entry: Table = {"command": server.words[0], "args": server.words[1:]}
    return entry | {"env_vars": list(server.variables)} if server.variables else entry


def _command(command: Command) -> Iterator[File]:
    """Codex has no commands. A skill that only the user can call, as `$NAME`, stands in for one."""
    fields = {"name": command.name, "description": command.description}
    text = command.text("<what the user wrote after this skill's name>")
    yield File(f"{command.name}/SKILL.md", with_frontmatter(fields, text))
    yield File(f"{command.name}/agents/openai.yaml", "policy:\n  allow_implicit_invocation: false\n")


def _subagent(agent: Subagent) -> File:
    import tomli_w

    fields = {"name": agent.name, "description": agent.description}
    if agent.is_read_only:
        fields["sandbox_mode"] = "read-only"
    fields["developer_instructions"] = agent.prompt
    return File(f"{agent.name}.toml", tomli_w.dumps(fields, multiline_strings=True))


def _hooks(hooks: Sequence[GatedHook]) -> Iterator[Entry]:
    for hook in hooks:
        timeout = _LONGEST_AT_THE_END if hook.event == "SessionEnd" else hook.timeout
        yield grouped_hook(hook.event, failing_closed(hook), timeout)


_LONGEST_AT_THE_END = 3  # seconds. It warns at each start of a SessionEnd hook that asks for more.
_EVENTS = """PreToolUse PostToolUse UserPromptSubmit Stop SessionStart SessionEnd SubagentStart SubagentStop
PreCompact PostCompact"""
_LOCATIONS = Locations(
    skills=(SHARED_SKILLS, ".codex/skills"),
    commands=(".codex/skills",),
    agents=(".codex/agents",),
    servers=(Listing((".codex/config.toml",), ("mcp_servers",)),),
    hooks=(
        Listing((".codex/hooks.json",), ("hooks",)),
        Listing((".codex/config.toml",), ("hooks",), is_written=False),
    ),
    programs=settings_in((".codex/config.toml",), "notify"),
)
WRITER = Writer(
    id="codex",
    project=_LOCATIONS,
    home=_LOCATIONS,
    server=_server,
    command=_command,
    subagent=_subagent,
    events={name: name for name in _EVENTS.split()},
    hooks=_hooks,
    moved_by={".codex": ("CODEX_HOME", ".")},
    built_in_agents=("default", "worker", "explorer"),
    first_step="trust the project there, and approve the hooks in /hooks. Until then it has no guards",
    limits_tools=False,
)


def _other_calls(event: Json, servers: Sequence[str]) -> list[Call] | None:
    return patch_calls(event["tool_input"].get("command")) if event["tool_name"] == "apply_patch" else None


def _answer(event: str, verdict: Verdict, fields: Json) -> Json:
    """Spell a verdict. Codex ignores the whole of an answer that has a field which it does not support."""
    if verdict.result is not None:  # the reason of a block takes the place of the result
        verdict = verdict._replace(blocks=verdict.result or "(no output)", result=None)
    if event == GUARD_EVENT:
        verdict = verdict._replace(stops=False)
    answer = claude_code.answer(event, verdict, fields)
    if verdict.arguments is not None:  # which it takes only beside this word. That skips no approval there.
        answer["hookSpecificOutput"]["permissionDecision"] = "allow"
    return answer


CALLER = Caller(
    tools={"Bash": "bash", "view_image": "read", "spawn_agent": "subagent"},
    arguments={"subagent": {"message": "task", "agent_type": "agent"}},
    answer=_answer,
    other_calls=_other_calls,
    can_ask=False,
)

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
    writer=WRITER,
    caller=CALLER,
)
