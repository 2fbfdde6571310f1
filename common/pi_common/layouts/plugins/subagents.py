"""Reading which of our tools a subagent of another agent's plugin may have."""

from collections.abc import Collection
from typing import Any

from pi_common.frontmatter import listed
from pi_common.other_agents.known import AGENTS, our_tools

_USUAL_TOOLS = ("bash", "read", "write", "edit", "grep", "find", "ls")  # of a subagent that lists none


def subagent_tools(fields: dict[str, Any], laid_out_for: Collection[str]) -> list[str] | None:
    """List the built-in tools that a subagent's frontmatter allows, or return None if it sets no limit."""
    # `Bash(git *)` is a part of a tool, which cannot be kept to here. So it gives none, and takes all.
    named = [tool for name in listed(fields, "tools") for tool in tools_meant(name, laid_out_for)]
    barred = [
        tool
        for name in listed(fields, "disallowedtools")
        for tool in tools_meant(name.split("(")[0], laid_out_for)
    ]
    lists_tools = fields.get("tools") not in (None, "", "*", ["*"])
    if not (lists_tools or barred):
        return None
    return [tool for tool in dict.fromkeys(named if lists_tools else _USUAL_TOOLS) if tool not in barred]


def tools_meant(name: str, laid_out_for: Collection[str]) -> list[str]:
    """List the built-in tools that a name in a subagent's file stands for."""
    tools = our_tools(name)
    for agent in (each for each in AGENTS if each.name in laid_out_for):
        tools += [tool for tool, names in agent.agent_tools.items() if name in names]
    return tools
