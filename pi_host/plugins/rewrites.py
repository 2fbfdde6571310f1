"""Showing a call to a hook again, after another hook has changed it."""

import json
import shlex
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

Arguments = dict[str, Any]
Verdict = dict[str, Any]  # `block` and a `reason`, or the `input` to go on with

# The ways in which a hook may write a command inside a wrapper.
_QUOTINGS: list[Callable[[str], str]] = [
    str,
    shlex.quote,
    lambda text: text.replace("'", "'\\''"),
    lambda text: text.replace("'", "'\"'\"'"),
    lambda text: json.dumps(text, ensure_ascii=False),
]


class Rewrite(NamedTuple):
    """The arguments of a call as one hook was shown them, and as it left them."""

    shown: Arguments
    left: Arguments


async def ask_again(
    name: str, ask: Callable[[Arguments], Awaitable[Verdict]], first: Rewrite, final: Arguments
) -> Verdict | None:
    """Return a refusal if a hook blocks the final arguments or wants them changed, or else None.

    A hook that wraps every command would wrap it twice. That is no objection, so long as it adds just what it
    added the first time, the later hook left that in, and it would add that even to its own result.
    """
    if first.left == final:
        return None
    verdict = await ask(final)
    if verdict.get("block"):
        return verdict
    second = Rewrite(final, verdict["input"])
    changed = [key for key in final | second.left if final.get(key) != second.left.get(key)]
    if not changed:
        return None
    if all(_only_repeats(key, first, second) for key in changed):
        on_its_own_result = await ask(first.left)
        if not on_its_own_result.get("block") and on_its_own_result["input"] != first.left:
            return None
    return {
        "block": True,
        "reason": f"Blocked: {name} would not let this call run as a later hook changed it.",
    }


def _only_repeats(key: str, first: Rewrite, second: Rewrite) -> bool:
    values = [arguments.get(key) for arguments in (*first, *second)]
    texts = [value for value in values if isinstance(value, str)]
    if len(texts) < len(values):
        return False
    original, rewritten, current, wanted = texts
    return any(
        prefix in current and suffix in current and wanted == prefix + quoted(current) + suffix
        for quoted in _QUOTINGS
        for prefix, suffix in _surroundings(quoted(original), rewritten)
        if prefix or suffix
    )


def _surroundings(part: str, whole: str) -> Iterator[tuple[str, str]]:
    """Yield what comes before and after each place where a text occurs in another."""
    start = whole.find(part)
    while start >= 0:
        yield whole[:start], whole[start + len(part) :]
        start = whole.find(part, start + 1)
