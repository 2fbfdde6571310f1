"""Making a plugin's command line run wherever it is installed, and however its scripts were committed."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pi_common.layouts.plugins.commands import with_variables
from pi_common.layouts.plugins.scripts import interpreter_of
from pi_common.other_agents.claude_code import options_as_variables

_VARIABLE = r"\$\{(?P<braced>\w+)\}|\$(?P<bare>[A-Za-z_]\w*)"
_WITH_DEFAULT = r"\$\{(?P<optional>\w+):?-(?:[\w./~ $-]|\$\{\w+\})*+\}"
_TOKEN = re.compile(rf"(?s){_VARIABLE}|{_WITH_DEFAULT}|\\[^']|\$\(|.")
# A command's first word: after an operator or a keyword, and after any variables that are set for it.
_WORD = r"""(?:"[^"]*"|'[^']*'|\\.|[^\s;&|()<>"'`\\])+"""
_BEFORE_PROGRAM = rf"(?:(?:if|then|elif|else|while|until|do|exec|!|\w+=(?:{_WORD})?)\s+)*"
_PROGRAM = re.compile(rf"(?:^|[;&|`]|(?<!=)\(|(?<!\\)\n|\{{\s)\s*{_BEFORE_PROGRAM}({_WORD})")


def ready_to_run(
    words: Sequence[str], folders: Mapping[str, str], options: Mapping[str, str], root: Path
) -> list[str]:
    """Fill in a command of the plugin in `root`, and name the interpreter of a script that is not executable.

    `folders` and `options` are both in the command's environment. A shell reads an option only from there.
    """
    if list(words[:2]) != ["bash", "-c"]:
        filled = [with_variables(options_as_variables(word), {**folders, **options}) for word in words]
        return [*interpreter_of(filled[0], root), *filled]
    line = _with_interpreters(options_as_variables(words[2]), folders, root)
    line = "".join(_quoted(line, folders, options.keys()))
    return ["bash", "-c", with_variables(line, {}), *words[3:]]


def _with_interpreters(line: str, folders: Mapping[str, str], root: Path) -> str:
    quotes = {token.start(): quote for token, quote in _tokens(line)}

    def value(use: re.Match[str]) -> str:
        return folders.get(use["braced"] or use["bare"], use[0])

    def with_interpreter(command: re.Match[str]) -> str:
        interpreter: list[str] = []
        if quotes.get(command.start(1)) in ("'", '"'):
            return command[0]
        with suppress(ValueError, IndexError):
            path = re.sub(_VARIABLE, value, with_variables(shlex.split(command[1])[0], {}))
            interpreter = interpreter_of(path, root) if os.path.isabs(path) else []
        before = command[0].removesuffix(command[1])
        return f"{before}{shlex.join(interpreter)} {command[1]}" if interpreter else command[0]

    return _PROGRAM.sub(with_interpreter, line)


def _quoted(line: str, folders: Mapping[str, str], options: Collection[str]) -> Iterator[str]:
    """Yield a shell line in pieces, with each of the plugin's variables written so that it stays one word."""
    for token, quote in _tokens(line):
        text, name = token[0], token["braced"] or token["bare"] or token["optional"]
        is_folder = name in folders and f"{name}=" not in line  # or the line has a variable of that name
        if is_folder and token["braced"] and _is_plain(folders[name], quote):
            yield folders[name]
        elif (is_folder or name in options) and quote not in ("'", '"'):
            yield f'"{text}"'
        else:
            yield text


def _is_plain(value: str, quote: str) -> bool:
    """Whether a value can stand in a line as it is. Any other is left for the shell to read."""
    if quote == "'":  # where the shell would not read it
        value = value.replace(" ", "")
    return shlex.quote(value) == value


def _tokens(line: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each piece of a line with the quote or bracket that it is in. A here-document counts as `"`."""
    inside = [""]
    here_document = re.search(r"(?<!<)<<(?!<)[^\n]*\n", line)
    for token in _TOKEN.finditer(line):
        yield token, '"' if here_document and token.start() >= here_document.end() else inside[-1]
        _follow(inside, token[0])


def _follow(inside: list[str], token: str) -> None:
    """Open or close the quotes or brackets that a token stands for."""
    now = inside[-1]
    if token == {"(": ")"}.get(now, now):
        inside.pop()
    elif now == "'":
        return
    elif token == "$(" or (token == "(" and now != '"'):
        inside.append("(")
    elif token == "`" or (token in ("'", '"') and now != '"'):
        inside.append(token)
