"""What an edit changed, for views. Only the lines around each replacement are compared."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from pi_host.builtin.tools.matching import LINE_END, Replacement, same_at_ends

CONTEXT = 3
MAX_COMPARED_LINES = 400  # comparing takes the square of this, so a larger block shows as all changed
MAX_LINE_CHARS = 2000


class ChangedLine(NamedTuple):
    sign: str
    old: int  # the line's number before the edit, and after it
    new: int
    text: str


def details(path: str, before: str, replacements: Sequence[Replacement]) -> dict[str, Any]:
    """The numbered `diff` that Pi's views show and, unless a line had to be cut, a unified `patch`."""
    hunks = _hunks(_lines(before), list(_changed_rows(before, replacements)))
    rows = [row for hunk in hunks for row in hunk]
    found = {
        "diff": "\n".join(_numbered(rows)),
        "firstChangedLine": next((row.new for row in rows if row.sign != " "), 1),
    }
    if all(len(row.text) <= MAX_LINE_CHARS for row in rows):
        found["patch"] = "\n".join([f"--- {path}", f"+++ {path}", *map(_unified, hunks)])
    return found


def _lines(text: str) -> list[str]:
    lines = LINE_END.split(text.encode(errors="replace").decode())
    return lines if lines[-1] else lines[:-1]  # what follows the last line end is no line


def _blocks(before: str, replacements: Sequence[Replacement]) -> Iterator[Replacement]:
    """The replacements widened to whole lines. Those that share a line become one."""
    pending = list(replacements)[::-1]
    while pending:
        start = position = before.rfind("\n", 0, pending[-1].start) + 1
        end, pieces = pending[-1].start + 1, []
        while pending and pending[-1].start < end:
            each = pending.pop()
            pieces += [before[position : each.start], each.text]
            position = each.end
            end = before.find("\n", position) + 1 or len(before)
        yield Replacement(start, end, "".join(pieces) + before[position:end])


def _changed_rows(before: str, replacements: Sequence[Replacement]) -> Iterator[ChangedLine]:
    number, grown, position = 1, 0, 0
    for start, end, text in _blocks(before, replacements):
        number, position = number + before.count("\n", position, start), start
        old, new = _lines(before[start:end]), _lines(text)
        for old_start, old_end, new_start, new_end in _differences(old, new):
            at = number + grown
            yield from (
                ChangedLine("-", number + n, at + new_start, old[n]) for n in range(old_start, old_end)
            )
            yield from (ChangedLine("+", number + old_end, at + n, new[n]) for n in range(new_start, new_end))
        grown += len(new) - len(old)


def _differences(old: list[str], new: list[str]) -> list[tuple[int, ...]]:
    if max(len(old), len(new)) <= MAX_COMPARED_LINES:
        return [code[1:] for code in SequenceMatcher(None, old, new).get_opcodes() if code[0] != "equal"]
    first, last = same_at_ends(old, new)
    return [(first, len(old) - last, first, len(new) - last)]


def _hunks(lines: list[str], changed: list[ChangedLine]) -> list[list[ChangedLine]]:
    """The changed rows, with the lines around them."""
    hunks: list[list[ChangedLine]] = []
    old = new = 1  # the next line, in both numberings

    def unchanged(start: int, stop: int) -> list[ChangedLine]:
        return [
            ChangedLine(" ", n, n + new - old, lines[n - 1]) for n in range(start, min(stop, len(lines) + 1))
        ]

    for row in changed:
        if hunks and row.old - old <= 2 * CONTEXT:
            hunks[-1] += unchanged(old, row.old)
        else:
            if hunks:
                hunks[-1] += unchanged(old, old + CONTEXT)
            hunks.append(unchanged(max(row.old - CONTEXT, 1), row.old))
        hunks[-1].append(row)
        old, new = row.old + (row.sign == "-"), row.new + (row.sign == "+")
    if hunks:
        hunks[-1] += unchanged(old, old + CONTEXT)
    return hunks


def _unified(hunk: list[ChangedLine]) -> str:
    old, new = (sum(row.sign != other for row in hunk) for other in "+-")
    header = f"@@ -{hunk[0].old - (not old)},{old} +{hunk[0].new - (not new)},{new} @@"
    return "\n".join([header, *(row.sign + row.text for row in hunk)])


def _numbered(rows: list[ChangedLine]) -> Iterator[str]:
    for place, row in enumerate(rows):
        text = row.text
        if len(text) > MAX_LINE_CHARS:  # show the part where it differs from the row that it pairs with
            others = [
                each.text for each in rows[max(place - 1, 0) : place + 2] if each.sign not in f" {row.sign}"
            ]
            start = max(same_at_ends(text, others[0])[0] - 100, 0) if others and row.sign != " " else 0
            text = "…" * bool(start) + text[start : start + 500] + "…" * (start + 500 < len(text))
        yield f"{row.sign}{row.new if row.sign == '+' else row.old} {text}"
