"""Tool approval: may this call run? It judges what a call says; the sandbox limits what it can reach."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from pi_sdk import PiError

ACTIONS = ("allow", "ask", "deny")  # from the least strict
_BETWEEN_COMMANDS = re.compile(r"(?<![<>])&|[;|\n`(){}]|\$(?=\()")


class Verdict(NamedTuple):
    action: str
    rule: str = ""


class ToolPolicy:
    """In each file the first rule that matches decides. Across files, the strictest."""

    def __init__(self, files: Mapping[str, Any], cwd: Path) -> None:
        self._files = {name: _checked(rules, name) for name, rules in files.items()}
        self._cwd = cwd

    def judge(self, tool: str, arguments: Mapping[str, Any]) -> Verdict:
        path, line = (
            arguments.get("path", "." if tool in ("ls", "grep", "find") else None),
            arguments.get("command"),
        )
        paths: Sequence[str | None] = self._forms(path) if isinstance(path, str) else [None]
        parts = _BETWEEN_COMMANDS.split(line) if isinstance(line, str) else []
        commands: list[str | None] = [" ".join(part.split()) for part in parts if part.strip()]
        verdicts = [
            self._first(name, tool, each, command)
            for name in self._files
            for each in paths
            for command in commands or [None]
        ]
        return max(verdicts, key=lambda verdict: ACTIONS.index(verdict.action), default=Verdict("allow"))

    def _first(self, name: str, tool: str, path: str | None, command: str | None) -> Verdict:
        for place, rule in enumerate(self._files[name]):
            if (
                fnmatchcase(tool, rule.get("tool", "*"))
                and ("path" not in rule or (path is not None and self._path_matches(path, rule["path"])))
                and (
                    "command" not in rule
                    or (command is not None and _command_matches(command, rule["command"]))
                )
            ):
                return Verdict(rule["action"], f"toolPolicy[{place}] in {name}")
        return Verdict("allow")

    def _forms(self, path: str) -> list[str | None]:
        """A link must pass both as it is named and as what it leads to."""
        named = [self._cwd / os.path.expanduser(each) for each in {path, path.removeprefix("@")}]
        return [form(each) for each in named for form in (os.path.normpath, os.path.realpath)]

    def _path_matches(self, path: str, pattern: str) -> bool:
        if "/" not in pattern:
            return fnmatchcase(os.path.basename(path), pattern)
        pattern = os.path.normpath(
            re.sub(r"[*?[]", r"[\g<0>]", str(self._cwd)) / Path(os.path.expanduser(pattern))
        )
        return fnmatchcase(path, pattern) or fnmatchcase(f"{path}/", pattern)


def _command_matches(command: str, pattern: str) -> bool:
    return fnmatchcase(command, pattern) or fnmatchcase(f"{command} ", pattern)


def _checked(rules: Any, name: str) -> Sequence[Mapping[str, str]]:
    if not isinstance(rules, list):
        raise PiError(f"{name}: toolPolicy must be a list of rules")
    for place, rule in enumerate(rules):
        sound = isinstance(rule, dict) and all(isinstance(value, str) for value in rule.values())
        if (
            not sound
            or rule.keys() - {"tool", "path", "command", "action"}
            or rule.get("action") not in ACTIONS
        ):
            raise PiError(
                f"{name}: toolPolicy[{place}] is not a rule",
                'A rule has an "action" (allow, ask or deny) and any of "tool", "path" and "command".',
            )
    return rules
