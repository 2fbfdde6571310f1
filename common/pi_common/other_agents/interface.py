"""What there is to know of another agent. Code outside this folder reads these, and never asks which it is.

Most of it is tables that pair the agent's spelling with ours, so that they can be read in either direction.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pi_common.other_agents.parts import Parts
    from pi_common.other_agents.set_up import Found, Search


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
    """How an agent's entry for an MCP server differs from one of `mcp.json`."""

    keys: Mapping[str, str] = {}  # its name for a key -> ours
    oauth_keys: Mapping[str, str] = {}  # the same, inside `oauth`
    ticks_per_second: int = 1  # the unit of `timeout`
    shown_tools_key: str | None = None  # lists the only tools to offer
    hidden_tools_key: str | None = None
    header_variables_key: str | None = None  # maps a header to the variable that holds its value
    bearer_variable_key: str | None = None  # names the variable that holds a bearer token


class ToolNames(NamedTuple):
    """What an agent calls our tools and their arguments."""

    names: Mapping[
        str, tuple[str, ...]
    ]  # our tool -> its names. A hook is told the first, and may match any.
    arguments: Mapping[str, Mapping[str, str]]  # our tool -> our name for an argument -> its name
    mcp_tool: str  # the name of an MCP server's tool, with {server} and {tool}
    plugin_mcp_tool: str  # the same for a server that came with a {plugin}
    in_milliseconds: Mapping[str, str] = {}  # our tool -> an argument that we count in seconds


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

    manifest: str
    hooks: HookFormat
    commands: CommandFormat
    finish: "Callable[[Parts], None]"  # reads what only this agent has, after the common parts
    prepare: "Callable[[Parts], None] | None" = None  # comes before them
    stand_in: str | None = None  # a file that marks a plugin as the manifest does
    is_manifest_optional: bool = False
    server_files: tuple[str, ...] = ()  # read without the manifest naming them
    marketplace: str | None = None  # the file in which a repository lists plugins


class OtherAgent(NamedTuple):
    """Another coding agent. Of some, only `files` is known."""

    name: str
    files: AgentFiles
    plugins: PluginFormat | None = None
    servers: ServerFormat = ServerFormat()
    placeholders: Placeholders = Placeholders()
    models: Mapping[str, str] = {}  # our provider -> a regular expression for a subagent's `model`
    find_set_up: "Callable[[Search], Iterator[Found]] | None" = None  # for `pi import`
