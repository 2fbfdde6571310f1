"""edit: exact replacements that leave every other byte of the file as it was."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

from pi_host.builtin.tools.parameters import locate, schema
from pi_sdk import Context, PiError, ToolResult, tool

_LINE_END = re.compile(r"\r?\n")
_EDIT = schema(
    "oldText",
    "newText",
    oldText=("string", "Text that occurs exactly once in the file"),
    newText=("string", "What takes its place"),
)


class Replacement(NamedTuple):
    start: int
    end: int
    text: str


@tool(
    parameters=schema(
        "path",
        "edits",
        path=("string", "The file, absolute or relative to the working folder"),
        edits={
            "type": "array",
            "items": _EDIT,
            "description": "Each is matched against the file as it is now",
        },
    ),
    writes="path",
    guidelines=("Change part of a file with edit, all of one file's changes in one call.",),
)
def edit(ctx: Context, path: str, edits: list[dict[str, str]]) -> ToolResult:
    """Replace pieces of a file. Each oldText must occur exactly once, and no two may overlap.

    Either all of the edits are made or none is.
    """
    target = locate(path, ctx)
    before = target.read_bytes().decode(errors="surrogateescape")
    found = sorted(_find(before, each, f"edits[{index}]") for index, each in enumerate(edits))
    if any(first.end > second.start for first, second in pairwise(found)):
        raise PiError("Two edits overlap. Merge them into one.")
    pieces, position = [], 0
    for start, end, text in found:
        pieces += [before[position:start], text]
        position = end
    after = "".join(pieces) + before[position:]
    if after == before:
        raise PiError(f"These edits would leave {path} as it is.")
    target.write_bytes(after.encode(errors="surrogateescape"))
    summary = f"Made {len(edits)} replacement{'s' * (len(edits) > 1)} in {path}."
    return {"content": [{"type": "text", "text": summary}], "details": _details(path, before, after)}


def _find(text: str, edit: dict[str, str], name: str) -> Replacement:
    """Line ends match in either style, and new ones take the style of the place."""
    old = edit["oldText"].removeprefix("\ufeff")
    if not old:
        raise PiError(f"{name}.oldText is empty.")
    pattern = re.compile(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, _LINE_END.split(old))))
    match = pattern.search(text)
    if not match:
        raise PiError(f"{name}.oldText is not in the file. It must match exactly, white space included.")
    if pattern.search(text, match.start() + 1):
        raise PiError(f"{name}.oldText occurs more than once. Add nearby lines to make it unique.")
    nearest = _LINE_END.search(text, match.start()) or _LINE_END.search(text)
    new = edit["newText"].removeprefix("\ufeff") if old != edit["oldText"] else edit["newText"]
    return Replacement(*match.span(), _LINE_END.sub(nearest[0] if nearest else "\n", new))


def _details(path: str, before: str, after: str) -> dict[str, Any]:
    """The change as a unified `patch`, and as the numbered `diff` that Pi's views show."""
    from difflib import unified_diff

    old, new = (_LINE_END.split(text.encode(errors="replace").decode()) for text in (before, after))
    if not old[-1] and not new[-1]:  # what follows the last line end is no line
        del old[-1], new[-1]
    patch = list(unified_diff(old, new, path, path, lineterm=""))
    rows, changed, numbers = [], [], {"-": 0, "+": 0}
    for line in patch[2:]:
        if hunk := re.match(r"@@ -(\d+)\S* \+(\d+)", line):
            numbers = {"-": int(hunk[1]), "+": int(hunk[2])}
            continue
        rows.append(f"{line[0]}{numbers.get(line[0], numbers['-'])} {line[1:]}")
        if line[0] != " ":
            changed.append(numbers["+"])
        numbers = {sign: number + (line[0] in (sign, " ")) for sign, number in numbers.items()}
    return {"diff": "\n".join(rows), "patch": "\n".join(patch), "firstChangedLine": min(changed, default=1)}
