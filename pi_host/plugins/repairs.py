"""Mending a model's slips in a call of a file tool, before the guards, so that they see what will run."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pi_sdk.lookalikes import locate

FILE_TOOLS = ("read", "write", "edit", "grep", "find", "ls")
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_NOTATIONS = ("@", "~", "file://")


def repaired(tool: str, arguments: dict[str, Any], cwd: Path, *, is_built_in: bool) -> dict[str, Any]:
    """Return the arguments with `path` naming the very file that is meant, and every edit in `edits`.

    A tool that only has a built-in's name is probably made of Pi's, which mends paths in further ways. Those
    are done here too, which leaves it nothing to change.
    """
    if tool not in FILE_TOOLS:
        return arguments
    mended = dict(arguments)
    path = arguments.get("path")
    if isinstance(path, str):
        path = path if is_built_in else _as_pi_reads(tool, path, cwd)
        # To write `@types/a.ts` is to make that file, and never to replace `types/a.ts`.
        mended["path"] = _file_meant(f"./{path}" if tool == "write" and path[:1] == "@" else path, cwd)
        if not is_built_in and mended["path"].startswith(_NOTATIONS):
            mended["path"] = f"./{mended['path']}"
    if tool == "edit" and is_built_in:
        _gather_edits(mended)
    return mended


def _file_meant(path: str, cwd: Path) -> str:
    found = locate(path, cwd)
    if found == cwd / path:
        return path
    if found.is_relative_to(cwd) and not os.path.isabs(path):
        found = found.relative_to(cwd)
    return f"{found}/" if path.endswith("/") else str(found)


def _as_pi_reads(tool: str, path: str, cwd: Path) -> str:
    """Return the spelling that Pi's tool would settle on: the first that exists, of those that it tries."""
    path = unquote(urlsplit(path).path) if path.startswith("file://") else path
    if tool == "write":
        return path
    spellings = [*_as_macos_spells(path), *_as_macos_spells(_ODD_SPACES.sub(" ", path))]
    return next((each for each in spellings if os.path.lexists(cwd / os.path.expanduser(each))), path)


def _as_macos_spells(path: str) -> list[str]:
    decomposed = unicodedata.normalize("NFD", path)
    screenshot = re.sub(r"(?i) (AM|PM)\.", "\u202f\\1.", path)
    return [path, screenshot, decomposed, path.replace("'", "\u2019"), decomposed.replace("'", "\u2019")]


def _gather_edits(arguments: dict[str, Any]) -> None:
    """Move an edit that the model put beside the list into it."""
    if isinstance(arguments.get("oldText"), str) and isinstance(arguments.get("newText"), str):
        stray = {"oldText": arguments.pop("oldText"), "newText": arguments.pop("newText")}
        if stray not in arguments["edits"]:
            arguments["edits"] = [*arguments["edits"], stray]
