"""The list of other agents, and look-ups across all of them."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from pi_common.other_agents import agent_plugins, claude_code, codex, copilot, cursor, gemini_cli, opencode
from pi_common.other_agents.interface import CommandFormat, HookFormat
from pi_common.runnable import GUARD_EVENT

# Where a folder has a part of one name for several agents, the first agent's counts.
AGENTS = (
    claude_code.AGENT,
    codex.AGENT,
    gemini_cli.AGENT,
    agent_plugins.AGENT,
    copilot.AGENT,
    opencode.AGENT,
    cursor.AGENT,
)
DEFAULT_AGENT = claude_code.AGENT  # whose plugins need no manifest
ENTRY = claude_code.ENTRY

PLUGIN_FORMATS = {agent.name: agent.plugins for agent in AGENTS if agent.plugins}
WRITTEN_FOR = {agent.writer.id: (agent.name, agent.writer) for agent in AGENTS if agent.writer}
CALLERS = {agent.writer.id: agent.caller for agent in AGENTS if agent.writer and agent.caller}
MANIFESTS = tuple(dict.fromkeys(file for each in PLUGIN_FORMATS.values() for file in each.manifests))
MARKETPLACES = tuple(dict.fromkeys(file for each in PLUGIN_FORMATS.values() for file in each.marketplaces))
HOOK_FORMATS = {plugins.hooks.dialect: plugins.hooks for plugins in PLUGIN_FORMATS.values()}  # by dialect
COMMON_HOOK_FORMAT: HookFormat = claude_code.HOOKS  # whose names for events are the common ones


def command_format(file: Path) -> CommandFormat:
    """Return the syntax of a command or skill, which its suffix tells. The usual one is Markdown."""
    for plugins in PLUGIN_FORMATS.values():
        if plugins.commands.suffix == file.suffix:
            return plugins.commands
    return claude_code.COMMANDS


def agent_id(file: Path) -> str:
    """Return the name that a subagent has by its file: `NAME.md`, or `NAME.agent.md`."""
    return file.stem.removesuffix(".agent")


def guard_events() -> list[str]:
    """List each agent's name for the event that comes before a tool call."""
    return [
        name
        for hooks in HOOK_FORMATS.values()
        for name, event in hooks.events.items()
        if event == GUARD_EVENT
    ]


@cache
def tool_aliases() -> Mapping[str, Sequence[str]]:
    """Map each of our tools to all that other agents call it."""
    aliases: dict[str, list[str]] = {}
    for hooks in HOOK_FORMATS.values():
        for tool, names in hooks.tools.names.items():
            aliases.setdefault(tool, []).extend(names)
    return aliases


def our_tools(name: str) -> list[str]:
    """List the built-in tools that a name means, whether it is ours or any other agent's."""
    return [ours for ours, theirs in tool_aliases().items() if name == ours or name in theirs]
