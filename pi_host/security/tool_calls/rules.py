"""Tool approval: may this call run? It judges what a call says; the sandbox limits what it can reach."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from pi_host.config.settings import ToolRule
from pi_host.security.tool_calls.command_line import commands_in, files_in
from pi_sdk.lookalikes import locate
from pi_sdk.parsing import build
from pi_sdk.system import ignores_case

ACTIONS = ("allow", "ask", "deny")  # from the least strict


class Approval(NamedTuple):
    """What the rules say of one call: `allow`, `ask` or `deny`, and which rule says so."""

    action: str
    rule: str = ""


class ToolPolicy:
    """The `toolPolicy` lists of several files.

    In each the first rule that matches decides; across them, the strictest.
    """

    def __init__(self, files: Mapping[str, Any], cwd: Path) -> None:
        """`files` has each file's `toolPolicy` by its name, as JSON that was checked with the settings."""
        self._files = {name: list(map(_tidied, rules)) for name, rules in files.items()}
        self._cwd = cwd

    def restricts_by(self, key: str) -> bool:
        """Whether some rule denies, or asks about, calls by their `path` or by their `command`."""
        return any(
            getattr(rule, key) and rule.action != "allow" for rules in self._files.values() for rule in rules
        )

    def idle_rules(self, tools: Collection[str]) -> Iterator[tuple[str, str]]:
        """List the rules that restrict none of these tools: where each is, and the name that it gives."""
        for name, rules in self._files.items():
            for place, rule in enumerate(rules):
                if rule.action == "allow" or any(_is_spelt(rule, [tool]) for tool in tools):
                    continue
                if not any(self._names(rule, tool) for tool in tools):
                    yield f"toolPolicy[{place}] in {name}", rule.tool

    def judge(self, tool: str, arguments: Mapping[str, Any]) -> Approval:
        """Say whether a call may run, by its tool, its path, and each command and file in its shell line."""
        path = arguments.get("path", "." if tool in ("ls", "grep", "find") else None)
        line = arguments.get("command")
        line = line if isinstance(line, str) else ""
        commands: Sequence[str | None] = commands_in(line) or [None]
        approvals = self._approvals(tool, path if isinstance(path, str) else None, commands)
        return _strictest([*approvals, *self._of_files(tool, line)])

    def withholds(self, tool: str, arguments: Mapping[str, Any], path: str) -> bool:
        """Whether a call that was let run must still keep out of a file that it comes across."""
        found = [*self._approvals(tool, path, [None]), *self._by_path("read", path)]
        refusals = {each.rule for each in found if each.action != "allow"}
        return bool(refusals) and bool(refusals - {self.judge(tool, arguments).rule})

    def _of_files(self, tool: str, line: str) -> Iterator[Approval]:
        """Judge each file that a line names.

        A rule that allows a command does not allow the files it is given.
        """
        for file in files_in(line, self._cwd):
            if file.is_written:
                yield from self._approvals(tool, file.path, [None])
            for acting_as in (tool, "write" if file.is_written else "read"):
                yield from self._by_path(acting_as, file.path)
            if not file.is_known:
                yield from (
                    Approval("ask", f"toolPolicy[{place}] in {name}, as {file.path} could be any file,")
                    for name, rules in self._files.items()
                    for place, rule in enumerate(rules)
                    if rule.path and rule.action != "allow"
                )

    def _by_path(self, tool: str, path: str) -> Iterator[Approval]:
        return self._approvals(tool, path, [None], only_by_path=True)

    def _approvals(
        self, tool: str, path: str | None, commands: Sequence[str | None], *, only_by_path: bool = False
    ) -> Iterator[Approval]:
        forms: Iterable[str | None] = [None] if path is None else self._forms(path)
        for name, rules in self._files.items():
            for form in forms:
                for command in commands:
                    for place, rule in enumerate(rules):
                        if (rule.path or not only_by_path) and self._matches(rule, tool, form, command):
                            yield Approval(rule.action, f"toolPolicy[{place}] in {name}")
                            break

    def _matches(self, rule: ToolRule, tool: str, path: str | None, command: str | None) -> bool:
        return (
            self._names(rule, tool)
            and (not rule.path or (path is not None and self._path_matches(path, rule)))
            and (not rule.command or (command is not None and command_matches(command, rule.command)))
        )

    def _names(self, rule: ToolRule, tool: str) -> bool:
        """Say whether a rule is about a tool. One that restricts holds for every spelling of the name."""
        pattern = rule.tool
        if rule.action == "allow":
            return fnmatchcase(tool, pattern) or fnmatchcase(tool, _plain_name(pattern))
        from pi_common.other_agents.known import tool_aliases  # not at the start, which seldom needs them

        return _is_spelt(rule, [tool, *tool_aliases().get(tool, ())])

    def _forms(self, path: str) -> set[str]:
        """List the paths that must each pass: as named, where a link leads, and any lookalike."""
        named = {self._cwd / os.path.expanduser(each) for each in (path, path.removeprefix("@"))}
        named.add(locate(path, self._cwd))
        return {form(each) for each in named for form in (os.path.normpath, os.path.realpath)}

    def _path_matches(self, path: str, rule: ToolRule) -> bool:
        pattern, names = rule.path, [os.path.basename(path)]
        if "/" in pattern:
            cwd = re.sub(r"[*?[]", r"[\g<0>]", str(self._cwd))
            pattern, names = os.path.normpath(cwd / Path(os.path.expanduser(pattern))), [path, f"{path}/"]
        if ignores_case() and rule.action != "allow":
            pattern, names = pattern.lower(), [name.lower() for name in names]
        return any(fnmatchcase(name, pattern) for name in names)


def _strictest(approvals: Iterable[Approval]) -> Approval:
    return max(approvals, key=lambda approval: ACTIONS.index(approval.action), default=Approval("allow"))


def with_underscores(pattern: str) -> str:
    """Turn hyphens into underscores as MCP tools' names do, but not in a `[range]`."""
    return re.sub(r"\[.*?\]|-", lambda match: "_" if match[0] == "-" else match[0], pattern)


def _is_spelt(rule: ToolRule, spellings: Iterable[str]) -> bool:
    return any(fnmatchcase(_plain_name(each), _plain_name(rule.tool)) for each in spellings)


def _plain_name(name: str) -> str:
    return with_underscores(name.lower())


def command_matches(command: str, pattern: str) -> bool:
    """Say whether one command fits a pattern. `git *` fits `git` with no arguments too."""
    return fnmatchcase(command, pattern) or fnmatchcase(f"{command} ", pattern)


def _tidied(checked: Mapping[str, str]) -> ToolRule:
    """Build a rule without stray spaces, since the commands that it is compared with have none."""
    rule = build(ToolRule, checked)
    return ToolRule(rule.action, rule.tool.strip(), rule.path.strip(), " ".join(rule.command.split()))
