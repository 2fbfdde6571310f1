"""Filling in the text of other agents' commands and skills: arguments, placeholders and shell lines."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pi_common.other_agents.interface import CommandFormat
from pi_common.other_agents.known import AGENTS

# A run of a shell line that is in single quotes, in double quotes, or in none.
_QUOTED_OR_NOT = r"""(?s)'[^'\n]*'|"(?:\\.|[^"\\])*"?|(?:\\.|[^'"\\])+"""


def plugin_variables(root: Path | str, data: Path | str, cwd: Path | str) -> dict[str, str]:
    """Map every agent's names for a plugin's folder, its data folder and the working folder to those."""
    variables: dict[str, str] = {}
    for agent in AGENTS:
        variables |= dict.fromkeys(agent.placeholders.root, str(root))
        variables |= dict.fromkeys(agent.placeholders.data, str(data))
        variables |= dict.fromkeys(agent.placeholders.project, str(cwd))
    return variables


def skill_variables(file: Path) -> dict[str, str]:
    """Map every agent's name for the folder of a skill or command to that of `file`."""
    return {name: str(file.parent) for agent in AGENTS for name in agent.placeholders.skill}


def session_variables(session_id: str) -> dict[str, str]:
    """Map every agent's names for the session's id to it."""
    return {name: session_id for agent in AGENTS for name in agent.placeholders.session}


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    """Replace each `${NAME}` that is among `variables` or stands for `/`, and leave all others."""
    known = {name: "/" for agent in AGENTS for name in agent.placeholders.separator} | dict(variables)
    return re.sub(r"\$\{([\w.]+|/)\}", lambda use: known.get(use[1], use[0]), text)


def pieces(
    body: str, typed: str, words: Sequence[str], syntax: CommandFormat, names: Sequence[str] = ()
) -> list[tuple[str, str | None]]:
    """Put the arguments into a command, and split it into pieces of text, each with the shell line after it.

    `typed` is all that followed the command's name, `words` is that split into arguments, and `names` are
    the command's own names for them, in order. The last piece has no shell line. A shell line is left to
    read the arguments from `$ARGUMENTS` and `$@`, so they never become part of its code.
    """
    arguments = _Arguments(body, typed, words, syntax, names)
    found: list[tuple[str, str | None]] = []
    start = 0
    for line in re.finditer(syntax.shell_line, body):
        text = arguments.in_text(body[start : line.start()])
        found.append((text, arguments.in_shell_line(line[line.lastindex or 0])))
        start = line.end()
    rest = arguments.in_text(body[start:])
    if typed and not arguments.are_used:
        rest += f"\n\n{syntax.appended_label}{typed}"
    return [*found, (rest, None)]


class _Arguments:
    """What was typed after one command, and how to put it where that command uses it."""

    def __init__(
        self, body: str, typed: str, words: Sequence[str], syntax: CommandFormat, names: Sequence[str]
    ) -> None:
        self._typed = typed
        self._words = words
        self._syntax = syntax
        self._names = names
        if names and syntax.named_argument:
            self._use = re.compile(syntax.named_argument.replace("{names}", "|".join(map(re.escape, names))))
        else:
            self._use = re.compile(syntax.argument)
        uses = [use[0] for use in self._use.finditer(body) if not _is_escaped(use)]
        self.are_used = bool(uses)
        # Many commands expect `$1` to be the first. One that uses `$0` counts from there.
        self._first_number = 0 if "$0" in uses else 1

    def in_text(self, text: str) -> str:
        return self._use.sub(self._value, text)

    def in_shell_line(self, line: str) -> str:
        def in_run(run: re.Match[str]) -> str:
            return self._use.sub(partial(self._reference, quote=run[0][0]), run[0])

        return re.sub(_QUOTED_OR_NOT, in_run, line)

    def _position(self, use: re.Match[str]) -> int | None:
        """Return which argument is meant, counted from 0, or None for all of them."""
        groups = use.groupdict()
        if groups.get("index"):
            return int(groups["index"])
        if groups.get("number"):
            return int(groups["number"]) - self._first_number
        if groups.get("name"):
            return self._names.index(groups["name"])
        return None

    def _value(self, use: re.Match[str]) -> str:
        if _is_escaped(use):
            return use[0][1:]
        position = self._position(use)
        if position is None:
            return self._typed
        if position < len(self._words):
            return self._words[position]
        return "" if use.groupdict().get("name") else use[0]

    def _reference(self, use: re.Match[str], quote: str) -> str:
        """Return shell code that reads the argument as data, inside whichever quotes it is used in."""
        if _is_escaped(use):
            return use[0][1:]
        position = self._position(use)
        if position is not None:
            variable = f"${{{position + 1}}}"
        elif self._syntax.splits_arguments and quote not in "'\"":
            variable = "$@"
        else:
            variable = "${ARGUMENTS}"
        if quote == '"':
            return variable
        if quote == "'":
            return f"'\"{variable}\"'"
        return f'"{variable}"'


def _is_escaped(use: re.Match[str]) -> bool:
    return use[0].startswith("\\")
