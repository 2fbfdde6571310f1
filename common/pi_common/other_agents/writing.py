"""How a scope's packages are spelt for another agent: where it reads each part, and in what form.

Nothing here touches the disk. An agent's `Writer` turns parts into text and entries, and the host puts those
in place.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.other_agents.calling import time_allowed
from pi_common.runnable import GUARD_EVENT

PROGRAM = "pi-host"  # the name by which other agents start this program, since `pi` may be Pi
SHARED_SKILLS = ".agents/skills"
Table = dict[str, Any]


class Listing(NamedTuple):
    """A table of servers or of hooks, in a file of settings that people edit too."""

    files: tuple[str, ...]  # all are read. The first that exists is written to, or else the last.
    keys: tuple[str, ...]  # that lead to the table
    is_written: bool = True  # False for one that is only read, whose files may be globs
    initial: Mapping[str, Any] = {}  # what a new file must hold besides
    server: "Callable[[GatedServer], Table] | None" = None  # spells one here, in place of the `Writer`


class Locations(NamedTuple):
    """Where an agent reads each kind of part, below a project's top or the home folder.

    Of each kind of folder, the first is written to.
    """

    skills: tuple[str, ...]
    commands: tuple[str, ...]
    agents: tuple[str, ...]
    servers: tuple[Listing, ...]
    hooks: tuple[Listing, ...] = ()
    code: tuple[str, ...] = ()  # folders of plugins that it runs
    # The rest is only read, for an audit. The keys of each of these listings lead to one setting.
    rules: tuple[str, ...] = ()  # globs for its standing instructions, beside AGENTS.md and CLAUDE.md
    programs: tuple[Listing, ...] = ()  # a command that it runs by itself
    variables: tuple[Listing, ...] = ()  # the environment of all that it starts
    packages: tuple[Listing, ...] = ()  # a list of npm packages that it fetches and runs


class Command(NamedTuple):
    """A slash command, in no agent's syntax."""

    name: str
    description: str
    hint: str  # about its arguments
    # Its text, in pieces. A number stands for that argument, counted from 1, and 0 for all of them.
    pieces: Sequence[str | int]

    def text(self, all_arguments: str, one_argument: Callable[[int], str] | None = None) -> str:
        """Spell its text for an agent. One that cannot pick out an argument has the model do that."""
        numbers = {piece for piece in self.pieces if isinstance(piece, int)}
        spelt = {
            number: one_argument(number) if one_argument else f"<argument {number}>" for number in numbers
        }
        spelt[0] = all_arguments
        text = "".join(piece if isinstance(piece, str) else spelt[piece] for piece in self.pieces)
        if numbers and 0 not in numbers and not one_argument:
            text += f"\n\nThe arguments are: {all_arguments}"
        return text


class Subagent(NamedTuple):
    """A subagent, in no agent's syntax."""

    name: str
    description: str
    prompt: str
    tools: Sequence[str] | None  # by our names. None is all that the agent has.
    # Its `tools`, `disallowedTools` and `model` as its author wrote them, if that was for this agent.
    own_fields: Mapping[str, Any]

    @property
    def is_read_only(self) -> bool:
        """Whether it has no tool that is meant to change a file."""
        return self.tools is not None and not {"write", "edit"} & set(self.tools)


class GatedServer(NamedTuple):
    """An MCP server that an agent starts through the gate."""

    name: str
    variables: Sequence[str]  # the names of those that its start needs, for an agent that passes on few

    @property
    def words(self) -> list[str]:
        """The command line that starts it."""
        return [PROGRAM, "mcp", "serve", self.name]


class GatedHook(NamedTuple):
    """All of one package's hooks on one event, which an agent runs through the gate."""

    package: str
    event: str  # by its common name
    line: str  # the shell line that runs them
    seconds: int  # the most that they take together

    @property
    def is_guard(self) -> bool:
        """Whether they come before tool calls, and so must block a call if they cannot run."""
        return self.event == GUARD_EVENT

    @property
    def timeout(self) -> int:
        """The seconds that its entry allows, within which the wrapper always answers."""
        return time_allowed(self.seconds)


class File(NamedTuple):
    """A whole file for an agent."""

    path: str
    text: str


class Entry(NamedTuple):
    """One value in the table of a `Listing`: a member of it or, with `command`, an item of a list in it."""

    key: str
    value: Any
    command: str = ""  # the text in an item that tells it from the others


class Writer(NamedTuple):
    """Where an agent reads a scope's parts, and how each is spelt for it.

    A `File` is named from the first folder of its kind in `Locations`.
    """

    id: str  # in the setting `otherAgents`
    project: Locations
    home: Locations
    server: Callable[[GatedServer], Table]
    command: Callable[[Command], Iterable[File]]
    subagent: Callable[[Subagent], File]
    events: Mapping[str, str]  # the common name of each event that it has -> its own
    hooks: Callable[[Sequence[GatedHook]], Iterable[Entry | File]]  # a file is among its `code`
    # The first part of a path below the home folder -> a variable that moves it, and its path from there.
    moved_by: Mapping[str, tuple[str, str]] = {}
    built_in_agents: tuple[str, ...] = ()  # a subagent of such a name would replace the agent's own
    first_step: str = ""  # what its user must do before it runs a project's servers and hooks
    about_server: Callable[[GatedServer], str] | None = None  # what its user must do for one, if anything
    limits_tools: bool = True  # it can hold a subagent to a list of tools
    hides_skills: bool = False  # it keeps a skill with `disable-model-invocation` from the model
    runs_in_skills: str | None = None  # what makes it run a part of a skill's text, for `defused`

    def locate(self, name: str, scope: str, base: Path, env: Mapping[str, str]) -> Path:
        """Return the path of one of its locations. `base` is the project's top, or the home folder."""
        first, _, rest = name.partition("/")
        variable, inside = self.moved_by.get(first, ("", ""))
        if scope == "user" and env.get(variable):
            return Path(env[variable], inside, rest).expanduser().absolute()
        return base / name

    def locations(self, scope: str) -> Locations:
        """Return its locations for the scope `user` or `project`."""
        return self.home if scope == "user" else self.project


def settings_in(files: tuple[str, ...], *names: str) -> tuple[Listing, ...]:
    """Describe some settings of these files that are only read. A dot leads into a table."""
    return tuple(Listing(files, tuple(name.split(".")), is_written=False) for name in names)


def server_in_vs_code(server: GatedServer) -> Table:
    """Spell a server for VS Code and for Cursor, which fill in `${env:NAME}`.

    VS Code does not fill in `${NAME}`, which would then take the place of the variable's value.
    """
    entry: Table = {"type": "stdio", "command": server.words[0], "args": server.words[1:]}
    forwarded = {name: f"${{env:{name}}}" for name in server.variables}
    return entry | {"env": forwarded} if forwarded else entry


def grouped_hook(event: str, command: str, timeout: int) -> Entry:
    """Spell a hook in the form that several agents share: a group with no matcher, around one command."""
    return Entry(event, {"hooks": [{"type": "command", "command": command, "timeout": timeout}]}, command)


def failing_closed(hook: GatedHook) -> str:
    """Return a hook's line so that a guard's exits with 2, which blocks, even if the program is missing."""
    return f"{hook.line} || exit 2" if hook.is_guard else hook.line


def defused(text: str, starts_code: str) -> str:
    """Put a space after each match of `starts_code`, so that an agent takes what follows as mere text."""
    return re.sub(starts_code, r"\g<0> ", text)
