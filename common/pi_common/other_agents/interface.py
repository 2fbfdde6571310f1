"""What there is to know of another agent. Code outside this folder reads these, and never asks which it is.

Most of it is tables that pair the agent's spelling with ours, so that they can be read in either direction.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pi_common.other_agents.calling import Caller
    from pi_common.other_agents.parts import Parts
    from pi_common.other_agents.set_up import Found, Search
    from pi_common.other_agents.writing import Writer

# Where all agents look for a plugin's parts, by the key under which a manifest may name other places.
USUAL_PLACES = {
    "skills": ("skills",),
    "agents": ("agents",),
    "commands": ("commands",),
    "hooks": ("hooks/hooks.json",),
}


class AgentFiles(NamedTuple):
    """Where an agent keeps its keys and loads code from. A sandbox protects all of these."""

    home_folders: tuple[str, ...]  # below the home folder: its settings and keys
    project_folders: tuple[str, ...]
    project_files: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()  # below the home folder: where it is installed
    caches: tuple[str, ...] = ()  # below the home folder: code that it has downloaded
    # Variables that move its home folder, each with the path from the variable's value to that folder.
    folder_variables: Mapping[str, str] = {}
    file_variables: tuple[str, ...] = ()  # each names a further file of settings


class Placeholders(NamedTuple):
    """The names by which an agent's plugins ask for a value, as `${NAME}` or from the environment."""

    root: tuple[str, ...] = ()  # the plugin's folder
    data: tuple[str, ...] = ()  # a folder that the plugin may write to
    project: tuple[str, ...] = ()
    skill: tuple[str, ...] = ()  # the folder of the skill or command in hand
    session: tuple[str, ...] = ()  # the session's id
    separator: tuple[str, ...] = ()  # of a path


class ServerFormat(NamedTuple):
    """How an agent's entry for an MCP server differs from one of `mcp.json`, apart from its spelling."""

    ticks_per_second: int = 1  # the unit of `timeout`


class ToolNames(NamedTuple):
    """What an agent calls our tools and their arguments."""

    names: Mapping[
        str, tuple[str, ...]
    ]  # our tool -> its names. A hook is told the first, and may match any.
    arguments: Mapping[str, Mapping[str, str]]  # our tool -> our name for an argument -> its name
    mcp_tool: str  # the name of an MCP server's tool, with {server} and {tool}
    plugin_mcp_tool: str  # the same for a server that came with a {plugin}
    in_milliseconds: Mapping[str, str] = {}  # our tool -> an argument that we count in seconds

    def our_tools(self) -> dict[str, str]:
        """Map each of its names for a tool to ours."""
        return {name: ours for ours, names in self.names.items() for name in names}

    def our_arguments(self) -> dict[str, dict[str, str]]:
        """Map each of our tools to its names for arguments, each with ours."""
        return {tool: {name: ours for ours, name in names.items()} for tool, names in self.arguments.items()}


class HookFormat(NamedTuple):
    """How an agent's command hooks are declared, what they are told, and how they answer."""

    dialect: str  # the id by which a stored hook names this format
    events: Mapping[str, str]  # its name for an event -> the common one. Only events that occur here.
    tools: ToolNames
    default_seconds: int
    shorter_defaults: Mapping[str, int]  # by its name for an event, where somebody is waiting
    ticks_per_second: int  # the unit of `timeout`
    cannot_block: tuple[str, ...]  # by its names for the events
    result_keys: tuple[str, ...]  # under which `tool_response` holds a tool's text
    start_sources: Mapping[str, str]  # why our session started -> its `source`. Any other is "startup".
    end_reasons: Mapping[str, str]  # why our session ended -> its `reason`
    max_context_chars: int  # of one text that a hook gives to the model. The rest goes to a file.
    starts_after_compaction: bool = False  # its SessionStart hooks run then too
    tool_matchers_are_regex: bool = False  # even a plain name, which then matches a part of a tool's name
    higher_codes_block: bool = False  # every exit code above 2 blocks, as 2 does
    reads_answers_loosely: bool = False  # the JSON may be on stderr, or be encoded twice
    merges_arguments: bool = (
        False  # those that a hook returns are added to the call's, and do not replace them
    )
    block_withholds_result: bool = False  # a block after a tool has run keeps its result from the model


class CommandFormat(NamedTuple):
    """The syntax of an agent's slash commands."""

    suffix: str
    shell_line: str  # a regular expression, whose last group that matches is the line
    # A regular expression for a use of the arguments. Its group `index` counts from 0 and `number` from 1.
    argument: str
    appended_label: str  # goes before what was typed, where that is added to a command that does not use it
    unused_fields: Callable[[str], list[str]]  # lists what a command's text asks for that has no effect here
    # The same as `argument` with the group `name`, where {names} stands for those that the command declares.
    named_argument: str | None = None
    splits_arguments: bool = False  # in a shell line, all arguments without quotes are several words
    # Reads a file's fields, with its text as `prompt`. None is Markdown with frontmatter.
    read_fields: Callable[[Path], dict[str, Any]] | None = None


class PluginFormat(NamedTuple):
    """How an agent's plugins are laid out. `layouts.plugins.reader` reads one by this."""

    manifests: tuple[str, ...]  # the first of these files that a folder has is its manifest
    hooks: HookFormat
    commands: CommandFormat
    finish: "Callable[[Parts], None]"  # reads what only this agent has, after the common parts
    # By a manifest's key for a kind of part: where those are read from without its naming them.
    usual: Mapping[str, tuple[str, ...]]
    replacing: tuple[str, ...] = ()  # the keys whose places replace the usual ones. Others add to them.
    prepare: "Callable[[Parts], None] | None" = None  # comes before the common parts
    is_its_manifest: Callable[[Path], bool] | None = None  # for a file whose name others use too
    telltale: str | None = None  # a glob for files that mark a folder with no manifest as this agent's
    is_dispensable: bool = False  # a fault in its files does not cost what an earlier agent's give
    is_strict: bool = False  # a plugin that is not valid gives nothing, not even its skills
    nests_skills: bool = False  # it finds skills at any depth, and not only in the folder's children
    nests_agents: bool = False
    needs_descriptions: bool = True  # it loads no skill or agent that has none
    has_hooks_in_skills: bool = False  # in their frontmatter, and in that of commands
    # Takes out of a table of hooks those that are not in the format of `hooks`, and names them.
    without_own_hooks: "Callable[[dict[str, Any], Parts], dict[str, Any]] | None" = None
    marketplaces: tuple[str, ...] = ()  # the files in which a repository may list plugins


class OtherAgent(NamedTuple):
    """Another coding agent, or a format of plugins that several read."""

    name: str
    files: AgentFiles
    plugins: PluginFormat | None = None
    servers: ServerFormat = ServerFormat()
    placeholders: Placeholders = Placeholders()
    models: Mapping[str, str] = {}  # our provider -> a regular expression for a subagent's `model`
    agent_tools: Mapping[str, Sequence[str]] = {}  # our tool -> its further names in a subagent's `tools`
    find_set_up: "Callable[[Search], Iterator[Found]] | None" = None  # for `pi import`
    writer: "Writer | None" = None  # for the setting `otherAgents`
    caller: "Caller | None" = None  # for `pi-host hook run`
