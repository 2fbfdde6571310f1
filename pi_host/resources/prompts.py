"""Prompt templates: Markdown files that become `/commands`, with Pi's syntax for arguments."""

import re
from pathlib import Path
from typing import Any

from pi_host.resources.frontmatter import listed, read_body, read_fields
from pi_sdk import PiError
from pi_sdk.text import read_text

# A quote opens only at the start of an argument and only if it is closed, so "doesn't" stays whole.
# The group is atomic, not possessive: early releases of Python 3.11 never match `*+` around a lookahead.
_ARGUMENT = re.compile(r"""(["'])((?>(?:\\\1|(?!\1).)*))\1(\S*)|\S+""", re.DOTALL)
_PLACEHOLDER = re.compile(
    r"\$\{(?P<optional>\d{1,9}|ARGUMENTS|@):-(?P<default>[^}]{0,10000}+)\}"
    r"|\$\{@:(?P<start>\d{1,9})(?::(?P<count>\d{1,9}))?\}"
    r"|\$(?P<plain>ARGUMENTS|@|\d{1,9})",
    re.ASCII,
)


def read_prompt(path: Path) -> dict[str, Any]:
    fields = _gemini_command(path) if path.suffix == ".toml" else read_fields(path)
    description, hint = fields.get("description"), fields.get("argument-hint", "")
    if not description or not isinstance(description, str):
        first_line = _body(path).partition("\n")[0]
        description = first_line[:60] + "..." * (len(first_line) > 60)
    if isinstance(hint, list):  # `[focus]` is a list to YAML
        hint = f"[{', '.join(hint)}]"
    return {"name": path.stem, "description": description, "hint": hint if isinstance(hint, str) else ""}


def command_pieces(path: Path, typed: str) -> tuple[list[tuple[str, str | None]], list[str]]:
    """Of a command in another agent's syntax: its text and shell lines, and the words of `typed`."""
    from pi_common.layouts.plugins.commands import pieces

    words, is_gemini = split_arguments(typed), path.suffix == ".toml"
    names = (
        [] if is_gemini else [name for name in listed(read_fields(path), "arguments") if name.isidentifier()]
    )
    return pieces(_body(path), typed, words, is_gemini=is_gemini, names=names), words


def fill_command(path: Path, typed: str, variables: dict[str, str]) -> str:
    """Its shell lines are left unrun."""
    from pi_common.layouts.plugins.commands import with_variables

    return "".join(
        with_variables(text, variables) + (f"(not run: `{line}`)" if line else "")
        for text, line in command_pieces(path, typed)[0]
    )


def _body(path: Path) -> str:
    return _gemini_command(path)["prompt"].strip() if path.suffix == ".toml" else read_body(path)


def _gemini_command(path: Path) -> dict[str, Any]:
    from pi_common.manifest import parse_toml

    fields = parse_toml(read_text(path), str(path))
    if not isinstance(fields.get("prompt"), str):
        raise PiError(f"{path}: it has no `prompt`")
    return fields


def split_arguments(text: str) -> list[str]:
    return [
        match[2].replace("\\" + match[1], match[1]) + match[3] if match[1] else match[0]
        for match in _ARGUMENT.finditer(text)
    ]


def fill(template: str, arguments: list[str]) -> str:
    """One pass, so a `$1` inside an argument stays as it was typed."""

    def value(match: re.Match[str]) -> str:
        if match["start"]:
            start = max(int(match["start"]) - 1, 0)
            return " ".join(arguments[start:][: int(match["count"]) if match["count"] else None])
        name = match["optional"] or match["plain"]
        chosen = arguments[int(name) - 1 : int(name)] if name.isdigit() else arguments
        return " ".join(chosen) or match["default"] or ""

    return _PLACEHOLDER.sub(value, template)
