"""Adding and deleting one table in the text of TOML. Each undoes the other exactly."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_common.manifest import parse_toml
from pi_sdk.errors import PiError


def parse(text: str, path: Path) -> dict[str, Any]:
    """Read the text's values."""
    return parse_toml(text, str(path))


def add(text: str, parent: Sequence[str], key: str | None, value: Any, newline: str) -> str:
    """Add a table at the end of the text, where it parts no comment from what that is about."""
    import tomlkit

    assert key is not None  # no agent keeps a list that we add to in TOML
    nested = {key: value}
    for outer in reversed(parent):
        nested = {outer: nested}
    block = tomlkit.dumps(nested).replace("\n", newline)
    if text and not text.endswith("\n"):
        block = newline + block.rstrip()
    appended = text + newline + block if text else block
    with suppress(PiError):
        parse_toml(appended, "")
        return appended
    document = tomlkit.parse(text)  # its parent is an inline table, which only takes members inside
    _table_at(document, parent)[key] = value
    return tomlkit.dumps(document)


def delete(text: str, parent: Sequence[str], key: str | int, newline: str) -> str:
    """Delete a table. Comments stay, though tomlkit counts those above the next table as part of it."""
    import tomlkit

    document = tomlkit.parse(text)
    table = _table_at(document, parent)
    if key not in table:  # it was only implied by a table inside it, and went with that
        return text
    del table[key]
    old, new = text.split("\n"), tomlkit.dumps(document).split("\n")
    start = _same_start(old, new)
    same_end = _same_start(old[start:][::-1], new[start:][::-1])
    gone = old[start : len(old) - same_end]
    if not gone or not gone[0].lstrip().startswith("["):
        return "\n".join(new)
    last_value = max(n for n, line in enumerate(gone) if line.strip() and not _is_comment(line))
    kept = [line for n, line in enumerate(gone) if n > last_value or _is_comment(line)]
    before, rest = old[:start], kept + old[len(old) - same_end :]
    if before and not before[-1].strip():
        before.pop()
    elif not before and len(rest) > 1 and not rest[0].strip():
        rest.pop(0)
    return "\n".join(before + rest) if rest else "\n".join(before).removesuffix("\r")


def has_comments(text: str) -> bool:
    """Say whether anybody has written a comment in a text that holds no values."""
    return "#" in text


def _table_at(table: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        table = table[key]
    return table


def _same_start(old: Sequence[str], new: Sequence[str]) -> int:
    """Count the lines with which two texts both begin."""
    differing = (n for n, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")
