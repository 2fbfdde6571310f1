"""What a package can run besides extensions: command hooks and MCP servers."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pi_common import code_kinds

GUARD_EVENT = "PreToolUse"
LITERAL_KEY = "isLiteral"  # in a server's entry: nothing is filled in but the plugin's two folders


class CommandHook(NamedTuple):
    """A command that another agent's plugin runs on an event."""

    event: str  # by the name that all agents' events are mapped to, which is Claude Code's
    name: str  # of the event, as the plugin writes it
    dialect: str  # the `HookFormat` that it is spoken to in
    command: tuple[str, ...]
    seconds: float
    matcher: str = ""
    condition: str | None = None  # its `if`
    is_async: bool = False
    adds_programs: bool = False  # the plugin did not write it: it puts the plugin's bin/ on PATH
    skill: str | None = None  # the skill or command, from the plugin's top, whose use turns it on
    is_once: bool = False  # it runs once in a session
    file: str = ""  # that declares it, from the package's top. The store does not keep this.

    @property
    def is_guard(self) -> bool:
        """Whether it comes before a tool call, and so may block it."""
        return self.event == GUARD_EVENT

    @property
    def kind(self) -> str:
        """The id in `code_kinds` under which the user agrees to it."""
        return code_kinds.PROGRAMS if self.adds_programs else code_kinds.hooks_on(self.name)

    @property
    def key(self) -> str:
        """What tells it from the package's other hooks. The store keeps these, so the form is fixed."""
        facts = [self.name, self.matcher, self.condition, list(self.command)]
        return repr([*facts, self.skill] if self.skill else facts)

    @property
    def line(self) -> str:
        """The whole command, as one would type it in a shell."""
        import shlex

        if len(self.command) == 3 and self.command[:2] == ("bash", "-c"):
            return self.command[2]
        return shlex.join(self.command)

    def table(self) -> dict[str, Any]:
        """Return the JSON form, in which the store keeps it."""
        table: dict[str, Any] = {
            "event": self.event,
            "name": self.name,
            "dialect": self.dialect,
            "matcher": self.matcher,
            "command": list(self.command),
            "seconds": self.seconds,
        }
        if self.condition is not None:
            table["if"] = self.condition
        if self.is_async:
            table["async"] = True
        if self.adds_programs:
            table["kind"] = "programs in bin/"
        if self.skill:
            table |= {"skill": self.skill, "once": self.is_once}
        return table

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "CommandHook":
        """Undo `table`."""
        return cls(
            event=table["event"],
            name=table["name"],
            dialect=table["dialect"],
            command=tuple(table["command"]),
            seconds=table["seconds"],
            matcher=table["matcher"],
            condition=table.get("if"),
            is_async=table.get("async", False),
            adds_programs="kind" in table,
            skill=table.get("skill"),
            is_once=table.get("once", False),
        )


def server_name(name: str) -> str:
    """Return a server's name with only the characters that `mcp.json` allows."""
    return re.sub(r"[^A-Za-z0-9_-]", "-", name) or "-"


class PackagedServer(NamedTuple):
    """An MCP server that comes with a package."""

    name: str
    entry: Mapping[str, Any]  # as in `mcp.json`. It is checked when the server starts, as any other is.
    file: str = ""  # that declares it, from the package's top. The store does not keep this.

    @property
    def key(self) -> str:
        """What tells it from the package's other code. The store keeps these, so the form is fixed."""
        return f"server {self.name}"

    @property
    def line(self) -> str:
        """Its address or its command line, with the variables that it sets and any `!command` it runs."""
        import shlex

        parts = []
        if self.entry.get("url"):
            parts.append(str(self.entry["url"]))
        if self.entry.get("command"):
            words = [f"{name}={value}" for name, value in self._table("env").items()]
            arguments = self.entry.get("args")
            words += [self.entry["command"], *(arguments if isinstance(arguments, list) else ())]
            parts.append(shlex.join(map(str, words)))
        if self.entry.get(LITERAL_KEY):
            return "; ".join(parts)
        for key in ("headers", "oauth") if self.entry.get("command") else ("headers", "oauth", "env"):
            for name, value in self._table(key).items():
                if isinstance(value, str) and value.startswith("!"):
                    parts.append(f"for {name} it runs: {value[1:]}")
        return "; ".join(parts)

    def _table(self, key: str) -> Mapping[str, Any]:
        table = self.entry.get(key)
        return table if isinstance(table, dict) else {}
