"""Markdown that starts with a block of YAML between two `---` lines."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pi_sdk.errors import PiError
from pi_sdk.text import read_text

MAX_CHARS = 64 * 1024
MAX_NESTED_VALUES = 10_000
_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_KEY = r"^([\w-]+):[ \t]+"
# What people write and YAML wants quoted: `Use when: it fails`, `[a] [b]`, and `"[a]" or "[b]"`.
_NEEDS_QUOTES = [
    re.compile(_KEY + r"(?![\s\"'|>])(.*(?:: |\] +[^\s#]).*)$", re.MULTILINE),
    re.compile(_KEY + r"""((?:"(?:\\.|[^"\\\n])*+"|'(?:''|[^'\n])*+')[ \t]*+[^\s#].*)$""", re.MULTILINE),
]
_ENTRY = re.compile(r"^([\w-]+):(.*(?:\n(?![\w-]+:).*)*)", re.MULTILINE)


def has_frontmatter(text: str) -> bool:
    """Say whether a text starts with a block of fields."""
    return _BLOCK.match(text) is not None


def read_body(path: Path) -> str:
    """Return a file's text after its frontmatter."""
    text = read_text(path)
    block = _BLOCK.match(text)
    return text[block.end() if block else 0 :].strip()


def plain_keys(path: Path) -> set[str] | None:
    """Return the keys that any reader of YAML finds in a frontmatter, or None if readers may differ."""
    import yaml

    text = read_text(path)
    block = _BLOCK.match(text)
    if not block:
        return None if text.lstrip().startswith("---") else set()
    try:
        fields = yaml.load(block[1], yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError):
        return None
    return set(fields) if isinstance(fields, dict) and "---" not in block[1] else None


def with_frontmatter(fields: Mapping[str, Any], body: str) -> str:
    """Write Markdown that starts with these fields. Those with no value are left out."""
    import yaml

    given = {key: value for key, value in fields.items() if value not in (None, "")}
    block = yaml.safe_dump(given, sort_keys=False, allow_unicode=True, width=MAX_CHARS)
    return f"---\n{block}---\n\n{body}\n"


def read_fields(path: Path, *, is_lenient: bool = False) -> dict[str, Any]:
    """Read a file's fields. Keys are in lower case, and values stay as typed: `name: 007` is no number.

    Nothing nested is kept, since YAML's aliases can make a few lines of it endless. With `is_lenient`, a
    field that is not valid YAML is taken as text, and the others are read as usual.
    """
    return {key: _flat(value) for key, value in _fields(path, is_lenient).items()}


def read_nested(path: Path, key: str) -> Any:
    """Return one field with all that is nested in it, or None. Raises if its aliases make it huge."""
    found = _fields(path, is_lenient=True).get(key)
    values = [found]
    for value in values:
        if isinstance(value, dict):
            values += value.values()
        elif isinstance(value, list):
            values += value
        if len(values) > MAX_NESTED_VALUES:
            raise PiError(f"{path}: `{key}` has over the limit of {MAX_NESTED_VALUES} values")
    return found


def listed(fields: dict[str, Any], key: str) -> list[str]:
    """Read a field that is a list, or text with commas or spaces between. `Bash(git *)` is one item."""
    value = fields.get(key) or ""
    if isinstance(value, list):
        return value
    return re.findall(r"""[^\s,(\[\]"']+(?:\([^()]*\))?""", str(value))


def is_on(value: object) -> bool:
    """Say whether a field's value is one of the ways to write true."""
    return str(value).lower() in ("true", "yes", "on", "1")


def _fields(path: Path, is_lenient: bool) -> dict[str, Any]:
    text = read_text(path)
    block = _BLOCK.match(text)
    if not block:
        return {}
    if len(block[1]) > MAX_CHARS:
        raise PiError(f"{path}: the frontmatter is over the limit of {MAX_CHARS} characters")
    try:
        return _parsed(block[1], path, first_line=text.count("\n", 0, block.start(1)) + 1)
    except PiError:
        if not is_lenient:
            raise
    fields: dict[str, Any] = {}
    for entry in _ENTRY.finditer(block[1]):
        try:
            fields |= _parsed(entry[0], path, first_line=1)
        except PiError:
            fields[entry[1].lower()] = " ".join(entry[2].split())
    return fields


def _parsed(block: str, path: Path, first_line: int) -> dict[str, Any]:
    import yaml

    for pattern in _NEEDS_QUOTES:
        block = pattern.sub(lambda line: "{}: '{}'".format(line[1], line[2].replace("'", "''")), block)
    try:
        fields = yaml.load(block, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = first_line + (mark.line if mark else 0)
        problem = getattr(error, "problem", None) or "it is nested too deeply or holds control characters"
        raise PiError(f"{path}:{line}: the frontmatter is not valid YAML: {problem}") from None
    if not isinstance(fields, dict):
        raise PiError(f"{path}:2: the frontmatter must be lines of `key: value`")
    return {key.lower(): value for key, value in fields.items()}


def _flat(value: Any) -> Any:
    if isinstance(value, list):
        return list(dict.fromkeys(each for each in value if isinstance(each, str)))
    return value if isinstance(value, str) else dict.fromkeys(value)
