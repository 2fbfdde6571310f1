"""Telling from a package's files, with none of them run, whether it may guard tool calls."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pi_common.layouts.interface import Contents

_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?)$")
_HOOK = re.compile(rb"""pi_tool_call|\.on\(\s*["'`]tool_call["'`]""")
_MENTION = re.compile(rb"""pi_tool_call|["'`]tool_call["'`]""")


def has_guard_hook(facts: Contents) -> bool:
    """Whether another agent's plugin has a hook that comes before tool calls."""
    return any(hook.is_guard for hook in facts.hooks)


def may_guard(facts: Contents, top: Path) -> bool:
    """Whether the package in `top` may be a guard. In doubt it may."""
    return has_guard_hook(facts) or mentions_guard(_extension_sources(facts, top))


def plainly_guards(facts: Contents, top: Path) -> bool:
    """Whether the package in `top` is written as a guard, in one of the usual ways."""
    return has_guard_hook(facts) or any(_holds(file, _HOOK) for file in _extension_sources(facts, top))


def mentions_guard(files: Iterable[Path]) -> bool:
    """Whether any of these files names the event of a tool call, or cannot be read."""
    return any(_holds(file, _MENTION) for file in files)


def source_files(path: Path) -> Iterator[Path]:
    """List a file, or the code in a folder without its dependencies and hidden folders."""
    if not path.is_dir():
        yield path
    for folder, folders, files in os.walk(path):
        folders[:] = [name for name in folders if name not in ("node_modules", "venv") and name[0] != "."]
        yield from (Path(folder, name) for name in files if _SOURCE.search(name))


def _extension_sources(facts: Contents, top: Path) -> Iterator[Path]:
    """An extension's hook may be in any file that it imports."""
    if facts.modules or facts.resources.get("extensions"):
        yield from source_files(top)


def _holds(file: Path, pattern: re.Pattern[bytes]) -> bool:
    try:
        return file.is_file() and pattern.search(file.read_bytes()) is not None
    except OSError:
        return True
