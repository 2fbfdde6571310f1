"""The text of other agents' commands: their arguments, variables and shell lines."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pi_sdk.errors import PiError
from pi_sdk.text import read_text

# By whether it is Gemini CLI's.
SHELL_LINE = {
    False: re.compile(r"(?<!\S)!`([^`\n]+)`|^```![ \t]*\n(.*?)^```", re.M | re.S),
    True: re.compile(r"!\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}"),
}
_ARGUMENT = {
    False: r"(?P<escape>(?<!\\)\\)?"
    r"\$(?:ARGUMENTS\[(?P<index>\d{1,4})\]|ARGUMENTS|(?P<number>\d)(?!\d|[.,]\d)%s)",
    True: r"\{\{args\}\}%s",
}
_QUOTED_OR_NOT = re.compile(r"""'[^'\n]*'|"(?:\\.|[^"\\])*"?|(?:\\.|[^'"\\])+""", re.S)
_UNUSED = {
    "agent": "effort|hooks|skills|mcpServers|permissionMode|maxTurns|max_turns|memory|isolation",
    "command": "allowed-tools|disallowed-tools|model|effort|context|agent|hooks|paths",
}


def plugin_variables(root: Path | str, data: Path | str, cwd: Path | str) -> dict[str, str]:
    names = {
        "CLAUDE_PLUGIN_ROOT PLUGIN_ROOT extensionPath": root,
        "CLAUDE_PLUGIN_DATA PLUGIN_DATA": data,
        "CLAUDE_PROJECT_DIR GEMINI_PROJECT_DIR GEMINI_CWD workspacePath": cwd,
    }
    return {name: str(value) for words, value in names.items() for name in words.split()}


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    known = {"/": "/", "pathSeparator": "/", **variables}
    return re.sub(r"\$\{(\w+|/)\}", lambda match: known.get(match[1], match[0]), text)


def pieces(
    body: str, typed: str, words: Sequence[str], *, is_gemini: bool, names: Sequence[str] = ()
) -> list[tuple[str, str | None]]:
    """Its text with the arguments in place, each piece with the shell line that follows it, if one does.

    A shell line is left to read them from `$ARGUMENTS` and `$@`, so they never become part of its code.
    `$1` is the first, as it once was in Claude Code, unless the command counts from `$0`. `names` are
    other names for the arguments, in order.
    """
    named = rf"|(?P<name>{'|'.join(map(re.escape, names))})\b" if names and not is_gemini else ""
    argument = re.compile(_ARGUMENT[is_gemini] % named)
    uses = [use[0] for use in argument.finditer(body) if use[0][0] != "\\"]
    first = 0 if "$0" in uses else 1

    def place(match: re.Match[str]) -> int | None:
        index, number, name = map(match.groupdict().get, ("index", "number", "name"))
        return int(index) if index else int(number) - first if number else names.index(name) if name else None

    def in_text(match: re.Match[str]) -> str:
        if match[0][0] == "\\":
            return match[0][1:]
        if (at := place(match)) is None:
            return typed
        return words[at] if at < len(words) else "" if match.groupdict().get("name") else match[0]

    def in_shell(quote: str, match: re.Match[str]) -> str:
        if match[0][0] == "\\":
            return match[0][1:]
        at, is_one_word = place(match), is_gemini or quote in "'\""
        name = f"${{{at + 1}}}" if at is not None else "${ARGUMENTS}" if is_one_word else "$@"
        return {'"': name, "'": f"'\"{name}\"'"}.get(quote, f'"{name}"')

    def in_line(part: re.Match[str]) -> str:
        return argument.sub(partial(in_shell, part[0][0]), part[0])

    found, start = list[tuple[str, str | None]](), 0
    for line in SHELL_LINE[is_gemini].finditer(body):
        code = _QUOTED_OR_NOT.sub(in_line, line[line.lastindex or 0])
        found.append((argument.sub(in_text, body[start : line.start()]), code))
        start = line.end()
    rest = "" if uses or not typed else f"\n\n{'' if is_gemini else 'ARGUMENTS: '}{typed}"
    return [*found, (argument.sub(in_text, body[start:]) + rest, None)]


def has_shell_line(file: Path) -> bool:
    return SHELL_LINE[file.suffix == ".toml"].search(_text(file)) is not None


def has_frontmatter(file: Path) -> bool:
    return _text(file).lstrip().startswith("---")


def is_template(skill: Path) -> bool:
    """Whether it has anything to fill in. One that has not is read as it is, with any `$1` that it shows."""
    return has_shell_line(skill) or bool(re.search(r"\$\{CLAUDE_|\$ARGUMENTS|\narguments:", _text(skill)))


def fields_left_out(file: Path, kind: str = "command") -> list[str]:
    """What an agent, or else a command or skill, asks for that has no effect here."""
    text = _text(file).lstrip()
    if file.suffix == ".toml":
        return ["@{file}"] * ("@{" in text)
    head = text.partition("\n---")[0] if text.startswith("---") else ""
    fields = re.findall(rf"^({_UNUSED[kind]}):(?![ \t]*inherit)", head, re.M)
    fields = [
        f"{each} (only tool policy approves calls)" if each == "allowed-tools" else each for each in fields
    ]
    tools = re.search(r"^tools:.*(?:\n[ \t-].*)*", head, re.M) if kind == "agent" else None
    if tools and re.search(r"\(|mcp_", tools[0]):
        fields.append("MCP tools and rules such as Bash(git *) among `tools`")
    return fields + re.findall(r"\$\{(CLAUDE_SESSION_ID|CLAUDE_EFFORT|user_config)\b", text)


def _text(file: Path) -> str:
    with suppress(PiError):  # which is reported when it loads
        return read_text(file)
    return ""
