"""Cursor. Its plugins cannot be installed here."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pi_common.frontmatter import with_frontmatter
from pi_common.other_agents.calling import Call, Caller, Json, Verdict, mcp_call, without_empty
from pi_common.other_agents.interface import AgentFiles, OtherAgent
from pi_common.other_agents.writing import (
    SHARED_SKILLS,
    Command,
    Entry,
    File,
    GatedHook,
    Listing,
    Locations,
    Subagent,
    Table,
    Writer,
    failing_closed,
    server_in_vs_code,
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


def _command(command: Command) -> Iterator[File]:
    yield File(f"{command.name}.md", command.text("<what the user wrote after this command>") + "\n")


def _subagent(agent: Subagent) -> File:
    fields = {"name": agent.name, "description": agent.description, "readonly": agent.is_read_only or None}
    return File(f"{agent.name}.md", with_frontmatter(fields, agent.prompt))


def _hooks(hooks: Sequence[GatedHook]) -> Iterator[Entry]:
    for hook in hooks:
        value: Table = {"command": failing_closed(hook), "timeout": hook.timeout}
        if hook.is_guard:
            value["failClosed"] = True
        yield Entry(_EVENTS[hook.event], value, value["command"])


_LOCATIONS = Locations(
    skills=(SHARED_SKILLS, ".cursor/skills"),
    commands=(".cursor/commands",),
    agents=(".cursor/agents",),
    servers=(Listing((".cursor/mcp.json",), ("mcpServers",)),),
    hooks=(Listing((".cursor/hooks.json",), ("hooks",), initial={"version": 1}),),
    rules=(".cursorrules", ".cursor/rules/**/*.md", ".cursor/rules/**/*.mdc"),
)
WRITER = Writer(
    id="cursor",
    project=_LOCATIONS,
    home=_LOCATIONS,
    server=server_in_vs_code,
    command=_command,
    subagent=_subagent,
    events=_EVENTS,
    hooks=_hooks,
    built_in_agents=("explore", "bash", "browser"),
    limits_tools=False,
    hides_skills=True,
)


def _common_fields(event: Json) -> Json:
    fields = event | {common: event[own] for own, common in _FIELDS.items() if own in event}
    if isinstance(roots := event.get("workspace_roots"), list) and roots and not event.get("cwd"):
        fields["cwd"] = roots[0]
    for key in ("tool_input", "tool_response"):  # which may come as the text of JSON
        with suppress(ValueError, TypeError, KeyError):
            fields[key] = json.loads(fields[key])
    return fields | {"stop_hook_active": bool(event.get("loop_count"))}


def _other_calls(event: Json, servers: Sequence[str]) -> list[Call] | None:
    """Cursor does not say whose an MCP tool is, so the call counts as one to each server."""
    if not event["tool_name"].startswith("MCP:"):
        return None
    return [mcp_call(server, event["tool_name"][4:], event) for server in servers or ["unknown"]]


# At these events, an answer that lacks its decision does not fit Cursor's schema, and may block.
_NO_OBJECTION: dict[str, Json] = {
    "PreToolUse": {"permission": "allow"},
    "SubagentStart": {"permission": "allow"},
    "UserPromptSubmit": {"continue": True},
}


def _answer(event: str, verdict: Verdict, fields: Json) -> Json:
    answer: Json = {"additional_context": verdict.context, "updated_input": verdict.arguments}
    if verdict.result is not None:
        answer["updated_mcp_tool_output"] = {"content": [{"type": "text", "text": verdict.result}]}
    if verdict.blocks is None:
        return without_empty(answer) | _NO_OBJECTION.get(event, {})
    if event in ("Stop", "SubagentStop"):
        return {"followup_message": verdict.blocks}
    if event == "UserPromptSubmit":
        return {"continue": False, "user_message": verdict.blocks}
    return {"permission": "deny", "user_message": verdict.blocks, "agent_message": verdict.blocks}


_FIELDS = {
    "conversation_id": "session_id",
    "tool_output": "tool_response",
    "error_message": "error",
    "subagent_type": "agent_type",
    "summary": "last_assistant_message",
}
_PATH = {"file_path": "path", "path": "path"}  # its reference shows the arguments of no tool but the shell
CALLER = Caller(
    tools={
        "Shell": "bash",
        "Read": "read",
        "Write": "write",
        "Delete": "write",
        "Grep": "grep",
        "Task": "subagent",
    },
    arguments={
        "read": _PATH,
        "write": _PATH | {"contents": "content", "content": "content"},
        "subagent": {"prompt": "task", "subagent_type": "agent"},
    },
    answer=_answer,
    other_calls=_other_calls,
    can_ask=False,  # it takes the word, and lets the call run
    common_fields=_common_fields,
    project_variable="CURSOR_PROJECT_DIR",
    borrows=("claude", lambda event: "cursor_version" in event),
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
    caller=CALLER,
)
