"""Adding and deleting one value in the text of JSON with comments. Each undoes the other exactly."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pi_sdk.files import blank_comments, blank_last_commas, comments_in, parse_jsonc

_GAP = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    """Where one member of an object, or one item of a list, is in the text."""

    key: str | int
    start: int
    value: int  # where its value starts
    end: int


def parse(text: str, path: Path) -> dict[str, Any]:
    """Read the text's values."""
    return parse_jsonc(text, path)


def add(text: str, parent: Sequence[str], key: str | None, value: Any, newline: str) -> str:
    """Add a last member to the object at `parent` or, with no key, a last item to the list there."""
    if not blank_comments(text).strip():
        text = newline.join([*filter(None, [text.rstrip()]), "{}", ""])
    opening, members, closing = _container(text, parent)
    step = found[1] if (found := re.search(r'^([ \t]+)"', text, re.M)) else "  "
    outer = _indent_at(text, opening)
    after = opening + 1 + len(text[opening + 1 : closing].rstrip())  # all that it holds, comments too
    name = "" if key is None else f"{json.dumps(key)}: "
    if members and "\n" not in text[opening:closing]:
        new = f" {name}{json.dumps(value)}"
    else:
        has_own_line = members and "\n" in text[opening : members[-1].start]
        indent = _indent_at(text, members[-1].start) if has_own_line else outer + step
        new = f"\n{name}{json.dumps(value, indent=step)}".replace("\n", newline + indent)
    if not members:
        end = text[after:] if "\n" in text[after:closing] else newline + outer + text[closing:]
        return text[:after] + new + end
    last = members[-1].end
    if _comma_after(text, last) is not None:
        return f"{text[:after]}{new},{text[after:]}"
    return f"{text[:last]},{text[last:after]}{new}{text[after:]}"


def delete(text: str, parent: Sequence[str], key: str | int, newline: str) -> str:
    """Delete a member of the object at `parent`, or an item of the list there. Comments in it stay."""
    opening, members, closing = _container(text, parent)
    position = max(n for n, each in enumerate(members) if each.key == key)
    member = members[position]
    before, rest = text[: member.start], text[member.end :]
    if (comma := _comma_after(text, member.end)) is not None:
        rest = text[member.end : comma] + text[comma + 1 :]
    elif position and (comma := _comma_after(text, members[position - 1].end)) is not None:
        before = text[:comma] + text[comma + 1 : member.start]
    if comments := comments_in(text[member.start : member.end]):
        gap = newline + _indent_at(text, member.start)
        return before + gap.join(comments) + (rest if re.match(r"[ \t]*\r?\n", rest) else gap + rest)
    if len(members) == 1 and not comments_in(text[opening:closing]):
        return text[: opening + 1] + text[closing:]
    last_comment = "".join(comments_in(before)[-1:])
    follows_a_comment = last_comment.startswith("//") and before.rstrip().endswith(last_comment)
    if re.match(r"[ \t]*\r?\n", rest) or (re.match(r"[ \t]*[\]}]", rest) and not follows_a_comment):
        return before.rstrip() + rest
    return before + rest.lstrip(" \t")


def has_comments(text: str) -> bool:
    """Say whether anybody has written a comment in it."""
    return bool(comments_in(text))


def _container(text: str, keys: Sequence[str]) -> tuple[int, list[_Member], int]:
    """Find the object or list that some keys lead to: its first bracket, its members and its last."""
    plain = blank_last_commas(blank_comments(text))
    opening = plain.index("{")
    members, closing = _members(plain, opening)
    for key in keys:
        opening = [each.value for each in members if each.key == key][-1]
        members, closing = _members(plain, opening)
    return opening, members, closing


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    read = json.JSONDecoder().raw_decode
    members: list[_Member] = []
    start = _past_gap(plain, opening + 1)
    while plain[start] not in "]}":
        key, value = len(members), start
        if plain[opening] == "{":
            key, end_of_key = read(plain, start)
            value = _past_gap(plain, end_of_key)
        members.append(_Member(key, start, value, read(plain, value)[1]))
        start = _past_gap(plain, members[-1].end)
    return members, start


def _past_gap(plain: str, place: int) -> int:
    gap = _GAP.match(plain, place)
    return gap.end() if gap else place


def _comma_after(text: str, place: int) -> int | None:
    comma = re.match(r"\s*,", blank_comments(text[place:]))
    return place + comma.end() - 1 if comma else None


def _indent_at(text: str, place: int) -> str:
    line = text[text.rfind("\n", 0, place) + 1 : place]
    return line[: len(line) - len(line.lstrip(" \t"))]
