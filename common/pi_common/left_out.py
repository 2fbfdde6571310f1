"""The parts of a package that this agent does not load, and why. They are put into words only to be shown."""

import re
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, NamedTuple


class Omission(Enum):
    """Why a part is left out. The store records the name. The value is the wording, with `{}` for details."""

    UNREADABLE = "all that it has for other agents: {}"
    MARKETPLACE = "the plugins of its marketplace: add #plugin=NAME to the source for one"
    MISSING_FILE = "{}, which its `{}` names and it lacks"
    COMMANDS_IN_MANIFEST = "the commands that are written in its manifest"
    NEEDS_PACKAGE = "its {}, until you run `pi install example:{}`"
    UNUSED_FIELDS = "in its {}: {}"
    OTHER_CONTEXT = "its context for {}"
    CONTEXT_IMPORTS = "the files that its context imports with @"
    AGENT_UNREADABLE = "what it has for {}: {}"
    NOT_LISTED = "{}, since its manifest's `{}` replaces the usual place"
    ABOUT_THE_FOLDER = "{}, which is only a page about its folder"
    UNUSABLE = "{}: {}"
    SKILLS_ELSEWHERE = "the skills in {}, where {} does not look"
    HIDDEN_SKILLS = "the skills in {0}: ask for that folder, as with #subdirectory={0} after a git source"
    VENDOR = "its extension for {} ({})"
    NOT_BUILT = (
        "the {} that it lists for {} and lacks. If its repository builds plugins onto another branch, "
        "ask for that with @BRANCH"
    )

    HOOK_FORMAT = "a hook on {}: it is in {}'s own format"
    HOOKS_IN_SKILL = "the hooks of {}: {}"
    HOOK_EVENT = "a hook on {}: there is no such event here"
    HOOK_TYPE = "a hook on {}: it is of type {}, and only commands run"
    HOOK_IN_BACKGROUND = "a hook on {}: it would run in the background (asyncRewake)"
    HOOK_FOR_POWERSHELL = "a hook on {}: it is for PowerShell"
    HOOK_CONDITION = "a hook on {}: only a hook on a tool can have `if`"
    HOOK_MATCHER = "a hook on {}: here its matcher could only be {}"
    HOOKS_OF_ANOTHER_AGENT = "its hooks for {}, since those for {} run"
    HOOKS_BESIDE_EXTENSION = "its hooks other than guards, since it has an extension for Pi"
    HOOKS_NOT_NAMED = "hooks.json, which its manifest does not name"

    SERVERS_UNREADABLE = "{}"
    SERVERS_MISSHAPEN = "its mcp.json, whose `mcpServers` must be an object of objects"
    SERVER_PERMISSIONS = "`permissions` of its MCP server {}, which has the package's: use pi.toml"
    SERVER_INCOMPLETE = "the MCP server {}: it has neither a command nor a url"
    SERVER_TRANSPORT = "the MCP server {}: its transport is {}, not stdio, http or sse"
    SERVER_INVALID = "the MCP server {}: its `{}` is not valid"
    SERVER_KEYS = "{} of the MCP server {}"

    FEATURE = "its {}"
    RULES = "its {}: write those as `toolPolicy`"
    QUESTIONS = "its {}: set {} yourself"  # only in the records of earlier releases
    DEPENDENCIES = "the plugins that it depends on: install those yourself"
    MARKETPLACE_ENTRY = "what the marketplace's entry adds to the repository that it points to"

    RECORDED_IN_WORDS = "{0}"  # by a release that stored only a sentence


class LeftOut(NamedTuple):
    """One part of a package that does not load."""

    why: Omission
    details: tuple[str, ...] = ()  # one for each `{}` in the wording
    is_guard: bool = False  # it is a hook that would have come before tool calls

    @classmethod
    def of(cls, why: Omission, *details: object) -> "LeftOut":
        """Make one from its reason and the details that the wording needs."""
        return cls(why, tuple(map(str, details)))

    def __str__(self) -> str:
        return re.sub(r"\s+", " ", self.why.value.format(*self.details))

    @property
    def needed_package(self) -> str | None:
        """The package with which this part would load after all, if there is one."""
        return self.details[-1] if self.why is Omission.NEEDS_PACKAGE else None

    def table(self) -> dict[str, Any]:
        """Return the JSON form, in which the store keeps it."""
        return {"why": self.why.name, "details": list(self.details), "is_guard": self.is_guard}

    @classmethod
    def from_table(cls, saved: Mapping[str, Any] | str) -> "LeftOut":
        """Undo `table`. The first release stored a sentence instead, which is migrated."""
        if isinstance(saved, str):
            return _from_first_release(saved)
        return cls(Omission[saved["why"]], tuple(saved["details"]), saved["is_guard"])


def in_words(parts: Iterable[LeftOut]) -> list[str]:
    """Word each part for the user, and say nothing twice."""
    return list(dict.fromkeys(map(str, parts)))


def _from_first_release(sentence: str) -> LeftOut:
    """These two sentences are stored data: they stay as they are when the wording above changes."""
    unreadable = "all that it has for other agents: "
    if sentence.startswith(unreadable):
        return LeftOut.of(Omission.UNREADABLE, sentence.removeprefix(unreadable))
    if sentence == "its agents, unless the subagent package is installed":
        return LeftOut.of(Omission.NEEDS_PACKAGE, "agents", "subagent")
    return LeftOut.of(Omission.RECORDED_IN_WORDS, sentence)
