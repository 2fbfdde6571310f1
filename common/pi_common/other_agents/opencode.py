"""OpenCode. It has no format of plugins that can be installed here, and no command hooks."""

from collections.abc import Iterator, Sequence

from pi_common.frontmatter import with_frontmatter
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


def _hooks(hooks: Sequence[GatedHook]) -> list[File]:
    return []


def _locations(folder: str, *servers: Listing) -> Locations:
    return Locations(
        skills=(SHARED_SKILLS, f"{folder}/skills", f"{folder}/skill"),
        commands=(f"{folder}/commands", f"{folder}/command"),
        agents=(f"{folder}/agents", f"{folder}/agent"),
        servers=servers,
        code=(f"{folder}/plugins", f"{folder}/plugin", f"{folder}/tools", f"{folder}/tool"),
    )


WRITER = Writer(
    id="opencode",
    project=_locations(
        ".opencode",
        Listing(("opencode.jsonc", "opencode.json"), ("mcp",)),
        Listing((".opencode/opencode.jsonc", ".opencode/opencode.json"), ("mcp",), is_written=False),
    ),
    home=_locations(
        ".config/opencode",
        Listing((".config/opencode/opencode.jsonc", ".config/opencode/opencode.json"), ("mcp",)),
    ),
    server=_server,
    command=_command,
    subagent=_subagent,
    events={},
    hooks=_hooks,
    moved_by={".config": ("XDG_CONFIG_HOME", ".")},
    built_in_agents=("build", "plan", "general", "explore", "compaction", "title", "summary"),
    runs_in_skills=_STARTS_A_SHELL_LINE,  # it offers each skill as a command too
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
)
