"""Which of the declared tools the model is offered."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from pi_host.agent.options import Options
from pi_host.kernel.harness import BoundTool
from pi_host.plugins.manager import Declared, Plugins


class Toolbox:
    """Flags and settings are rules, not lists, so that they also hold for tools that are added later."""

    def __init__(self, plugins: Plugins, options: Options, layers: Iterable[Mapping[str, Any]]) -> None:
        self._plugins, self._options = plugins, options
        self._defaults: list[Sequence[str]] = [
            each["defaultTools"] for each in layers if "defaultTools" in each
        ]
        self._asked = self._options.get("tools", ())
        self._chosen: dict[str, bool] = {}
        self.visitors: list[str] = []  # a child agent's tools, while guards judge a call of one

    @property
    def allowed(self) -> dict[str, Declared]:
        """The tools that the user's flags leave to be activated, or to be called by another tool."""
        return {name: tool for name, tool in self._plugins.named["tools"].items() if self.is_allowed(name)}

    @property
    def active(self) -> dict[str, Declared]:
        return {
            name: tool for name, tool in self.allowed.items() if self._chosen.get(name, self._is_on(tool))
        }

    @property
    def callable(self) -> dict[str, Declared]:
        """What a tool may call: the active tools, and those kept from the model only to save room."""
        waiting = {name: tool for name, tool in self.allowed.items() if not tool.spec.get("active")}
        return {name: tool for name, tool in waiting.items() if not _needs_asking(tool)} | self.active

    def choose(self, names: Collection[str]) -> None:
        active = self.active
        self._chosen |= {name: name in names for name in self.allowed if (name in names) != (name in active)}

    def bound(self, tools: dict[str, Declared]) -> dict[str, BoundTool]:
        return {name: self._plugins.bind(tool) for name, tool in tools.items()}

    async def where_is(self, name: str) -> str | None:
        """Say how the model can reach a tool that it is not offered, if an active tool leads there."""
        active, can_call = self.active, self.callable
        is_for_scripts = name in can_call and name not in active
        loadout = {"name": name, "declared": list(active), "callable": list(can_call)}
        for tool in active.values():
            if tool.owner.name == "builtin:codemode" and is_for_scripts:
                return f"Tool {name} cannot be called directly. In codemode, write: await tools.{name}(args)"
            if tool.spec.get("locates") and (advice := await self._plugins.ask(tool, "locate", loadout)):
                return str(advice)
        return None

    def unknown(self) -> list[str]:
        """Names in --tools that no tool has."""
        names = [entry.lstrip("+-") for entry in self._asked if not entry.startswith("mcp__")]
        return [
            name
            for name in names
            if not any(fnmatchcase(each, name) for each in self._plugins.named["tools"])
        ]

    def is_allowed(self, name: str) -> bool:
        """Whether the user's flags let a tool of this name run."""
        if any(_switches_off(each, name) for each in self._options.get("exclude_tools", ())):
            return False
        if listed := _plain(self._asked):
            mcp_is_unnamed = name.startswith("mcp__") and not any(each.startswith("mcp__") for each in listed)
            return _adjusted(name, _matches(name, listed), self._asked) or mcp_is_unnamed
        return _adjusted(name, not self._options.get("no_tools"), self._asked)

    def _is_on(self, tool: Declared) -> bool:
        if listed := _plain(self._asked):
            return _adjusted(tool.name, _matches(tool.name, listed), self._asked)
        on, builtin = bool(tool.spec.get("active")), tool.owner.name == "builtin:tools"
        for entries in self._defaults:
            if _plain(entries) or not entries:
                on = _matches(tool.name, _plain(entries)) or (on and not builtin)
            on = _adjusted(tool.name, on, entries)
        return _adjusted(
            tool.name, on and not (builtin and self._options.get("no_builtin_tools")), self._asked
        )


def _needs_asking(tool: Declared) -> bool:
    """A built-in tool that is off stays off until the user turns it on."""
    return tool.owner.name in ("builtin:tools", "builtin:codemode") or tool.name == "tool_search"


def _plain(entries: Iterable[str]) -> list[str]:
    return [entry for entry in entries if not entry.startswith(("+", "-"))]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _switches_off(pattern: str, name: str) -> bool:
    """Letter case and stray spaces must not leave on a tool that the user meant to turn off."""
    return fnmatchcase(name.lower(), pattern.strip().lower())


def _adjusted(name: str, on: bool, entries: Iterable[str]) -> bool:
    for entry in entries:
        if entry.startswith("+") and fnmatchcase(name, entry[1:]):
            on = True
        elif entry.startswith("-") and _switches_off(entry[1:], name):
            on = False
    return on
