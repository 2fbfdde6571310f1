"""Markdown that starts with a block of YAML between two `---` lines."""

import re
from pathlib import Path
from typing import Any

from pi_sdk import PiError
from pi_sdk.text import read_text

MAX_CHARS = 64 * 1024
_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_PLAIN_VALUE_WITH_COLON = re.compile(r"^([\w-]+):[ \t]+(?![\s\"'|>])(.*(?:: |\] +[^\s#]).*)$", re.MULTILINE)


def read_body(path: Path) -> str:
    text = read_text(path)
    block = _BLOCK.match(text)
    return text[block.end() if block else 0 :].strip()


def read_fields(path: Path) -> dict[str, Any]:
    """Keys are in lower case, and every value stays the text that was typed: `name: 007` is no number.

    Nothing nested is kept, since YAML's aliases can make a few lines of it endless.
    """
    text = read_text(path)
    if not (block := _BLOCK.match(text)):
        return {}
    if len(block[1]) > MAX_CHARS:
        raise PiError(f"{path}: the frontmatter is over the limit of {MAX_CHARS} characters")
    import yaml

    # People write `description: Use when: it fails`, which YAML wants quoted.
    quoted = _PLAIN_VALUE_WITH_COLON.sub(
        lambda line: "{}: '{}'".format(line[1], line[2].replace("'", "''")), block[1]
    )
    try:
        fields = yaml.load(quoted, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = text.count("\n", 0, block.start(1)) + 1 + (mark.line if mark else 0)
        problem = getattr(error, "problem", None) or "it is nested too deeply or holds control characters"
        raise PiError(f"{path}:{line}: the frontmatter is not valid YAML: {problem}") from None
    if not isinstance(fields, dict):
        raise PiError(f"{path}:2: the frontmatter must be lines of `key: value`")
    return {key.lower(): _flat(value) for key, value in fields.items()}


def listed(fields: dict[str, Any], key: str) -> list[str]:
    """From a list, or from text with commas or spaces between. `Bash(git *)` is one item."""
    value = fields.get(key) or ""
    return value if isinstance(value, list) else re.findall(r"[^\s,(]+(?:\([^()]*\))?", str(value))


def _flat(value: Any) -> Any:
    if isinstance(value, list):
        return list(dict.fromkeys(each for each in value if isinstance(each, str)))
    return value if isinstance(value, str) else dict.fromkeys(value)
