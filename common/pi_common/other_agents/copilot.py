"""GitHub Copilot. Its plugins are laid out much as Claude Code's are, or else as Agent Plugins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_common.frontmatter import with_frontmatter
from pi_common.other_agents import claude_code
from pi_common.other_agents.calling import (
    Call,
    Caller,
    Json,
    Verdict,
    mcp_calls_by_prefix,
    patch_calls,
    without_empty,
)
from pi_common.other_agents.interface import (
    USUAL_PLACES,
    AgentFiles,
    OtherAgent,
    Placeholders,
    PluginFormat,
    ServerFormat,
)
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
    server_in_vs_code,
)
from pi_common.runnable import GUARD_EVENT
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.text import read_text

if TYPE_CHECKING:
    from pi_common.other_agents.parts import Parts

MARKETPLACES = (".github/plugin/marketplace.json", ".plugin/marketplace.json")
# Our tool -> what an agent's `tools` may call it, in the terminal and in VS Code.
_TOOL_NAMES = {
    "bash": "execute shell runCommands runInTerminal execute/runInTerminal runCommands/runInTerminal",
    "read": "read view readFile read/readFile search/readFile codebase search/codebase",
    "edit": "edit editFiles edit/editFiles",
    "write": "edit create createFile editFiles edit/createFile edit/editFiles",
    "grep": "search rg codebase search/codebase textSearch search/textSearch",
    "find": "search codebase search/codebase fileSearch search/fileSearch",
    "ls": "search listDirectory search/listDirectory",
}
AGENT_TOOLS = {tool: names.split() for tool, names in _TOOL_NAMES.items()}
_SIGNS_OF_A_PLUGIN = ("skills", "agents", "commands", "hooks", "mcpServers", "hooks.json", ".mcp.json")


def names_the_shared_schema(file: Path) -> bool:
    """Say whether a `plugin.json` is one of Agent Plugins, of whichever version and however broken."""
    with suppress(PiError):
        return "agent-plugins.org/schemas/" in read_text(file).replace("\\/", "/")
    return False


def _is_its_manifest(file: Path) -> bool:
    """Many programs have a `plugin.json`, so one at the top counts only beside a plugin's parts."""
    if file.match(".plugin/plugin.json") or file.match(".github/plugin/plugin.json"):
        return True
    if names_the_shared_schema(file):
        return False
    with suppress(PiError):
        manifest = read_json(file)
        has_parts = any(name in manifest or (file.parent / name).exists() for name in _SIGNS_OF_A_PLUGIN)
        return isinstance(manifest.get("name"), str) and has_parts
    return False


def without_own_hooks(table: dict[str, Any], parts: Parts) -> dict[str, Any]:
    """Name the hooks that are in Copilot's own format, and return those that are in Claude Code's."""
    from pi_common.left_out import LeftOut, Omission

    events = table.get("hooks", table)
    if not isinstance(events, dict):
        return table
    kept = dict(events)
    for event, hooks in events.items():
        if not isinstance(hooks, list):
            continue
        kept[event] = [each for each in hooks if not isinstance(each, dict) or "hooks" in each]
        if len(kept[event]) < len(hooks):
            is_guard = event.lower() == GUARD_EVENT.lower()
            parts.hooks_left_out.append(LeftOut(Omission.HOOK_FORMAT, (event, "Copilot"), is_guard))
    return {"hooks": kept}


def name_its_extensions(parts: Parts) -> None:
    """Name the programs that add to Copilot's own interface, which do not run here."""
    from pi_common.left_out import Omission

    if any(parts.top.glob("extensions/*/extension.mjs")):
        parts.leave_out(Omission.FEATURE, "extensions for Copilot")


def _finish(parts: Parts) -> None:
    from pi_common.left_out import Omission

    name_its_extensions(parts)
    if parts.has("lspServers", "lsp.json", ".github/lsp.json"):
        parts.leave_out(Omission.FEATURE, "language servers")
    if any(parts.top.glob("instructions/*.instructions.md")):
        parts.leave_out(Omission.FEATURE, "instructions/")
    if any(parts.top.glob("hooks/*/hooks.json")):
        parts.leave_out(Omission.FEATURE, "sets of hooks in the folders of hooks/")


def _server(server: GatedServer) -> Table:
    """In the terminal, an entry must list its tools, and a server gets few variables but those in `env`."""
    entry: Table = {"type": "stdio", "command": server.words[0], "args": server.words[1:], "tools": ["*"]}
    return entry | {"env": {name: f"${{{name}}}" for name in server.variables}} if server.variables else entry


def _command(command: Command) -> Iterator[File]:
    """A skill that only the user can call is a command both in the terminal and in VS Code."""
    fields = {"name": command.name, "description": command.description, "argument-hint": command.hint}
    text = command.text("<what the user wrote after this command>")
    yield File(
        f"{command.name}/SKILL.md", with_frontmatter(fields | {"disable-model-invocation": True}, text)
    )


def _subagent(agent: Subagent) -> File:
    fields: Table = {"name": agent.name, "description": agent.description}
    if agent.own_fields:
        fields |= {key: value for key, value in agent.own_fields.items() if key in ("tools", "model")}
    elif agent.tools is not None:
        fields["tools"] = list(
            dict.fromkeys(AGENT_TOOLS[tool][0] for tool in agent.tools if tool in AGENT_TOOLS)
        )
    return File(f"{agent.name}.agent.md", with_frontmatter(fields, agent.prompt))


def _hooks(hooks: Sequence[GatedHook]) -> Iterator[Entry]:
    for hook in hooks:
        line = failing_closed(hook)
        yield Entry(hook.event, {"type": "command", "bash": line, "timeoutSec": hook.timeout}, line)


def _hook_listings(folder: str, *settings: str) -> tuple[Listing, ...]:
    return (
        Listing((f"{folder}/pi-host.json",), ("hooks",), initial={"version": 1}),
        Listing((f"{folder}/*.json", *settings), ("hooks",), is_written=False),
    )


_EVENTS = (
    "PreToolUse PostToolUse PostToolUseFailure UserPromptSubmit Stop SubagentStop SessionStart SessionEnd"
)
WRITER = Writer(
    id="copilot",
    project=Locations(
        skills=(SHARED_SKILLS, ".github/skills"),
        commands=(".github/skills", ".github/prompts"),
        agents=(".github/agents",),
        servers=(
            Listing((".github/mcp.json",), ("mcpServers",)),  # for the terminal
            Listing((".vscode/mcp.json",), ("servers",), server=server_in_vs_code),
        ),
        hooks=_hook_listings(
            ".github/hooks", ".github/copilot/settings.json", ".github/copilot/settings.local.json"
        ),
        code=(".github/extensions",),
        rules=(".github/copilot-instructions.md", ".github/instructions/**/*.instructions.md"),
    ),
    home=Locations(
        skills=(SHARED_SKILLS, ".copilot/skills"),
        commands=(".copilot/skills",),
        agents=(".copilot/agents",),
        servers=(Listing((".copilot/mcp-config.json",), ("mcpServers",)),),
        hooks=_hook_listings(".copilot/hooks", ".copilot/settings.json"),
        code=(".copilot/extensions",),
    ),
    server=_server,
    command=_command,
    subagent=_subagent,
    events={name: name for name in _EVENTS.split()},
    hooks=_hooks,
    moved_by={".copilot": ("COPILOT_HOME", ".")},
    first_step="trust the folder there. Its cloud agent needs pi-host too, or guards block every call",
    built_in_agents=("explore", "task", "general-purpose", "code-review", "research"),
    hides_skills=True,
)


def _common_fields(event: Json) -> Json:
    fields = dict(event)
    if "tool_result" in event:
        fields["tool_response"] = event["tool_result"]
    if isinstance(event.get("tool_input"), str):  # as a patch is
        fields["tool_input"] = {"input": event["tool_input"]}
    if event.get("source") == "new":
        fields["source"] = "startup"
    return fields


def _other_calls(event: Json, servers: Sequence[str]) -> list[Call] | None:
    if event["tool_name"] in ("Edit", "apply_patch"):
        for value in map(event["tool_input"].get, ("input", "patch", "command")):
            if isinstance(value, str) and "*** Begin Patch" in value:
                return patch_calls(value)
    if event["tool_name"].startswith("mcp_") and not event["tool_name"].startswith("mcp__"):  # in VS Code
        return mcp_calls_by_prefix(event | {"tool_name": event["tool_name"][4:]}, servers, "_")
    return mcp_calls_by_prefix(event, servers, "-")


def _answer(event: str, verdict: Verdict, fields: Json) -> Json:
    """Spell a verdict twice: as Claude Code does for VS Code, and at the top for the terminal."""
    answer = claude_code.answer(event, verdict._replace(result=None), fields)
    specific = answer.get("hookSpecificOutput", {})
    keys = ("permissionDecision", "permissionDecisionReason", "additionalContext")
    answer |= {key: specific.get(key) for key in keys} | {"modifiedArgs": verdict.arguments}
    if verdict.result is not None:
        answer["modifiedResult"] = {"resultType": "success", "textResultForLlm": verdict.result}
    return without_empty(answer)


# The terminal gives Claude Code's name for a tool, or else its own. VS Code has others again.
_CALLED = {
    "bash": "bash powershell run_in_terminal",
    "read": "view read_file",
    "write": "create create_file",
    "edit": "edit str_replace_editor replace_string_in_file",
    "grep": "grep rg grep_search",
    "find": "glob file_search",
    "subagent": "task",
}
_PATH = dict.fromkeys(("path", "filePath", "file_path"), "path")
CALLER = Caller(
    tools={
        **claude_code.CALLER.tools,
        **{name: tool for tool, names in _CALLED.items() for name in names.split()},
    },
    arguments={
        "read": _PATH,
        "write": _PATH | dict.fromkeys(("file_text", "content"), "content"),
        "edit": _PATH
        | dict.fromkeys(("old_str", "oldString", "old_string"), "oldText")
        | dict.fromkeys(("new_str", "newString", "new_string"), "newText"),
        "subagent": {"prompt": "task", "agent_type": "agent"},
    },
    answer=_answer,
    other_calls=_other_calls,
    can_ask=True,
    common_fields=_common_fields,
    borrows=("claude", lambda event: "timestamp" in event and "permission_mode" not in event),
)

AGENT = OtherAgent(
    name="Copilot",
    files=AgentFiles(
        home_folders=(".copilot", ".config/github-copilot"),
        project_folders=(
            ".github/hooks",
            ".github/copilot",
            ".github/agents",
            ".github/skills",
            ".github/extensions",
        ),
        project_files=(".github/mcp.json", ".github/lsp.json"),
        folder_variables={"COPILOT_HOME": "."},
    ),
    plugins=PluginFormat(
        manifests=(".plugin/plugin.json", "plugin.json", ".github/plugin/plugin.json"),
        is_its_manifest=_is_its_manifest,
        hooks=claude_code.HOOKS,
        commands=claude_code.COMMANDS,
        finish=_finish,
        usual={
            **USUAL_PLACES,
            "hooks": ("hooks.json", "hooks/hooks.json"),
            "mcpServers": (".mcp.json", ".github/mcp.json"),
        },
        replacing=("skills", "agents", "commands", "hooks"),
        nests_skills=True,
        without_own_hooks=without_own_hooks,
        telltale="agents/*.agent.md",
        marketplaces=MARKETPLACES,
        is_dispensable=True,
    ),
    servers=ServerFormat(ticks_per_second=1000),
    placeholders=Placeholders(
        root=("COPILOT_PLUGIN_ROOT",), data=("COPILOT_PLUGIN_DATA",), project=("COPILOT_PROJECT_DIR",)
    ),
    agent_tools=AGENT_TOOLS,
    writer=WRITER,
    caller=CALLER,
)
