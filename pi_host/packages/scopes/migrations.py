"""Bringing a scope's saved state up to the current format."""

from typing import Any

from pi_common import code_kinds

# Format 1 recorded consent in these words. They are fixed here, whatever the user is shown today.
_KINDS_IN_FORMAT_1 = {
    "MCP servers": code_kinds.SERVERS,
    "shell lines": code_kinds.SHELL_LINES,
    "shell lines in skills": code_kinds.SHELL_LINES_IN_SKILLS,
    "programs in bin/": code_kinds.PROGRAMS,
}


def from_format_1(saved: dict[str, Any]) -> None:
    """Turn each package's consent from a sentence into a list of ids, in place."""
    for snapshot in filter(None, [saved["now"], saved["before"]]):
        for package in snapshot["packages"].values():
            grant = package["grant"]
            kinds = {_kind(words) for words in grant.pop("runs", "").split(", ") if words}
            if grant.pop("scripts", False):
                kinds.add(code_kinds.TYPESCRIPT)
            grant["code"] = sorted(kinds)
    saved["version"] = 2


def _kind(words: str) -> str:
    if words.startswith("newly supported "):
        return code_kinds.newly_supported(_kind(words.removeprefix("newly supported ")))
    return _KINDS_IN_FORMAT_1.get(words) or code_kinds.hooks_on(words.removesuffix(" hooks"))
