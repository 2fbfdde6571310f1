"""GitHub Copilot. Its plugins are laid out much as Claude Code's are, or else as Agent Plugins."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_common.other_agents import claude_code
from pi_common.other_agents.interface import (
    USUAL_PLACES,
    AgentFiles,
    OtherAgent,
    Placeholders,
    PluginFormat,
    ServerFormat,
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
)
