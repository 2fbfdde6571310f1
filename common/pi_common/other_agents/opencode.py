"""OpenCode. Its plugins cannot be installed here. It has no command hooks, so a plugin of ours runs them."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pi_common.frontmatter import with_frontmatter
from pi_common.other_agents.calling import (
    Call,
    Caller,
    Json,
    Verdict,
    mcp_calls_by_prefix,
    patch_calls,
    without_empty,
)
from pi_common.other_agents.interface import AgentFiles, OtherAgent
from pi_common.other_agents.writing import (
    SHARED_SKILLS,
    Command,
    File,
    GatedHook,
    GatedServer,
    Listing,
    Locations,
    Subagent,
    Table,
    Writer,
    defused,
    settings_in,
)

# What it would run as a shell line, also once an empty argument has been taken out from between.
_STARTS_A_SHELL_LINE = r"!(?=(?:\$(?:ARGUMENTS|\d{1,9}))*+`)"
# Each of its permissions -> those of our tools that need it.
_PERMISSIONS = {
    "bash": {"bash"},
    "read": {"read"},
    "edit": {"edit", "write"},
    "grep": {"grep"},
    "glob": {"find"},
    "list": {"ls"},
    "task": {"subagent"},
    "webfetch": set(),
    "websearch": set(),
}


def _server(server: GatedServer) -> Table:
    return {"type": "local", "command": server.words}


def _command(command: Command) -> Iterator[File]:
    text = defused(command.text("$ARGUMENTS", lambda number: f"${number}"), _STARTS_A_SHELL_LINE)
    yield File(f"{command.name}.md", with_frontmatter({"description": command.description}, text))


def _subagent(agent: Subagent) -> File:
    """Only denials are written, since an `allow` here would overrule the user's own settings."""
    fields: Table = {"description": agent.description, "mode": "subagent"}
    if agent.tools is not None:
        fields["permission"] = {
            name: "deny" for name, tools in _PERMISSIONS.items() if not tools & {*agent.tools}
        }
    return File(f"{agent.name}.md", with_frontmatter(fields, agent.prompt))


def _hooks(hooks: Sequence[GatedHook]) -> Iterator[File]:
    """Write, for each package, the plugin that stands in for command hooks."""
    plugin = Path(__file__).with_name("opencode_plugin.js").read_text("utf-8")
    for package in dict.fromkeys(hook.package for hook in hooks):
        own = [hook for hook in hooks if hook.package == package]
        listed = [{"event": hook.event, "line": hook.line, "seconds": hook.timeout} for hook in own]
        name = re.sub(r"[^a-z0-9-]", lambda match: f"_{ord(match[0]):x}_", package)  # no two give the same
        text = plugin.replace("HOOKS = []", f"HOOKS = {json.dumps(listed, indent=2)}", 1)
        yield File(f"pi-host-{name}.js", text)


def _locations(folder: str, *servers: Listing) -> Locations:
    return Locations(
        skills=(SHARED_SKILLS, f"{folder}/skills", f"{folder}/skill"),
        commands=(f"{folder}/commands", f"{folder}/command"),
        agents=(f"{folder}/agents", f"{folder}/agent"),
        servers=servers,
        packages=settings_in(tuple(file for listing in servers for file in listing.files), "plugin"),
        code=(f"{folder}/plugins", f"{folder}/plugin", f"{folder}/tools", f"{folder}/tool"),
    )


_NEW_FILE = {"$schema": "https://opencode.ai/config.json"}  # or it would add that itself
WRITER = Writer(
    id="opencode",
    project=_locations(
        ".opencode",
        Listing(("opencode.jsonc", "opencode.json"), ("mcp",), initial=_NEW_FILE),
        Listing((".opencode/opencode.jsonc", ".opencode/opencode.json"), ("mcp",), is_written=False),
    ),
    home=_locations(
        ".config/opencode",
        Listing(
            (".config/opencode/opencode.jsonc", ".config/opencode/opencode.json"), ("mcp",), initial=_NEW_FILE
        ),
    ),
    server=_server,
    command=_command,
    subagent=_subagent,
    events={"PreToolUse": "tool.execute.before", "PostToolUse": "tool.execute.after"},
    hooks=_hooks,
    moved_by={".config": ("XDG_CONFIG_HOME", ".")},
    built_in_agents=("build", "plan", "general", "explore", "compaction", "title", "summary"),
    runs_in_skills=_STARTS_A_SHELL_LINE,  # it offers each skill as a command too
)


def _other_calls(event: Json, servers: Sequence[str]) -> list[Call] | None:
    if event["tool_name"] in ("apply_patch", "patch"):
        return patch_calls(event["tool_input"].get("patchText"))
    if event["tool_name"] in _TOOLS:
        return None
    return mcp_calls_by_prefix(event, event.get("mcp_servers") or servers, "_")


def _answer(event: str, verdict: Verdict, fields: Json) -> Json:
    """Spell a verdict for our own plugin, which knows a block by the exit code."""
    answer = without_empty({"args": verdict.arguments, "context": verdict.context})
    return answer if verdict.result is None else answer | {"output": verdict.result}


_TOOLS = {
    **{name: name for name in ("bash", "read", "write", "edit", "grep")},
    "glob": "find",
    "list": "ls",
    "task": "subagent",
}
CALLER = Caller(
    tools=_TOOLS,
    arguments={
        "read": {"filePath": "path"},
        "write": {"filePath": "path"},
        "edit": {"filePath": "path", "oldString": "oldText", "newString": "newText"},
        "subagent": {"prompt": "task", "subagent_type": "agent"},
    },
    answer=_answer,
    other_calls=_other_calls,
    can_ask=False,
)

AGENT = OtherAgent(
    name="OpenCode",
    files=AgentFiles(
        home_folders=(".opencode", ".config/opencode", ".local/share/opencode"),
        project_folders=(".opencode",),
        project_files=("opencode.json", "opencode.jsonc"),
        caches=(".cache/opencode",),
        folder_variables={"OPENCODE_CONFIG_DIR": "."},
        file_variables=("OPENCODE_CONFIG",),
    ),
    writer=WRITER,
    caller=CALLER,
)
