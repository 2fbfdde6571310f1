"""Prompt templates: Markdown files that become `/commands`, with Pi's syntax for arguments."""

import re
from pathlib import Path
from typing import Any

from pi_common.frontmatter import listed, read_body, read_fields

# A quote opens only at the start of an argument and only if it is closed, so "doesn't" stays whole.
# The group is atomic, not possessive: early releases of Python 3.11 never match `*+` around a lookahead.
_ARGUMENT = re.compile(r"""(["'])((?>(?:\\\1|(?!\1).)*))\1(\S*)|\S+""", re.DOTALL)


def read_prompt(path: Path, *, is_lenient: bool = False) -> dict[str, Any]:
    fields = _in_other_format(path) or read_fields(path, is_lenient=is_lenient)
    description = fields.get("description")
    if not description or not isinstance(description, str):
        first_line = _body(path).partition("\n")[0]
        description = first_line[:60] + "..." * (len(first_line) > 60)
    return {"name": path.stem, "description": description, "hint": argument_hint(fields)}


def argument_hint(fields: dict[str, Any]) -> str:
    """Return what a command or skill says of its arguments."""
    hint = fields.get("argument-hint", "")
    if isinstance(hint, list):  # `[focus]` is a list to YAML
        return f"[{', '.join(hint)}]"
    return hint if isinstance(hint, str) else ""


def command_pieces(path: Path, typed: str) -> tuple[list[tuple[str, str | None]], list[str]]:
    """Of a command in another agent's syntax: its text and shell lines, and the words of `typed`."""
    from pi_common.layouts.plugins.commands import pieces
    from pi_common.other_agents.known import command_format

    syntax = command_format(path)
    words = split_arguments(typed)
    names = listed(read_fields(path, is_lenient=True), "arguments") if syntax.named_argument else []
    return pieces(_body(path), typed, words, syntax, [name for name in names if name.isidentifier()]), words


def fill_command(path: Path, typed: str, variables: dict[str, str]) -> str:
    """Its shell lines are left unrun."""
    from pi_common.layouts.plugins.commands import with_variables

    return "".join(
        with_variables(text, variables) + (f"(not run: `{line}`)" if line else "")
        for text, line in command_pieces(path, typed)[0]
    )


def _body(path: Path) -> str:
    fields = _in_other_format(path)
    return str(fields["prompt"]).strip() if fields else read_body(path)


def _in_other_format(path: Path) -> dict[str, Any] | None:
    """Read the fields of another agent's command that is not Markdown. Its text is `prompt`."""
    if path.suffix == ".md":
        return None
    from pi_common.other_agents.known import command_format

    read = command_format(path).read_fields
    return read(path) if read else None


def split_arguments(text: str) -> list[str]:
    return [
        match[2].replace("\\" + match[1], match[1]) + match[3] if match[1] else match[0]
        for match in _ARGUMENT.finditer(text)
    ]
