"""Cursor. Its plugins cannot be installed here."""

from collections.abc import Iterator, Sequence

from pi_common.frontmatter import with_frontmatter
from pi_common.other_agents.interface import AgentFiles, OtherAgent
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
)

_EVENTS = {
    "PreToolUse": "preToolUse",
    "PostToolUse": "postToolUse",
    "PostToolUseFailure": "postToolUseFailure",
    "UserPromptSubmit": "beforeSubmitPrompt",
    "Stop": "stop",
    "SubagentStart": "subagentStart",
    "SubagentStop": "subagentStop",
    "SessionStart": "sessionStart",
    "SessionEnd": "sessionEnd",
    "PreCompact": "preCompact",
}


def _server(server: GatedServer) -> Table:
    return {"type": "stdio", "command": server.words[0], "args": server.words[1:]}


def _command(command: Command) -> Iterator[File]:
    yield File(f"{command.name}.md", command.text("<what the user wrote after this command>") + "\n")


def _subagent(agent: Subagent) -> File:
    fields = {"name": agent.name, "description": agent.description, "readonly": agent.is_read_only or None}
    return File(f"{agent.name}.md", with_frontmatter(fields, agent.prompt))


def _hooks(hooks: Sequence[GatedHook]) -> Iterator[Entry]:
    for hook in hooks:
        value: Table = {"command": failing_closed(hook), "timeout": hook.seconds}
        if hook.is_guard:
            value["failClosed"] = True
        yield Entry(_EVENTS[hook.event], value, value["command"])


_LOCATIONS = Locations(
    skills=(SHARED_SKILLS, ".cursor/skills"),
    commands=(".cursor/commands",),
    agents=(".cursor/agents",),
    servers=(Listing((".cursor/mcp.json",), ("mcpServers",)),),
    hooks=(Listing((".cursor/hooks.json",), ("hooks",), initial={"version": 1}),),
)
WRITER = Writer(
    id="cursor",
    project=_LOCATIONS,
    home=_LOCATIONS,
    server=_server,
    command=_command,
    subagent=_subagent,
    events=_EVENTS,
    hooks=_hooks,
    built_in_agents=("explore", "bash", "browser"),
    limits_tools=False,
    hides_skills=True,
)

AGENT = OtherAgent(
    name="Cursor",
    files=AgentFiles(
        home_folders=(".cursor", ".config/cursor", ".config/Cursor"),
        project_folders=(".cursor",),
        programs=(".local/share/cursor-agent",),
        folder_variables={"CURSOR_CONFIG_DIR": "."},
    ),
    writer=WRITER,
)
