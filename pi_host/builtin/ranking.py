"""Finding tools by a few words."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")


def best_tools(query: str, tools: Sequence[dict[str, Any]], limit: int) -> list[dict[str, Any]]:
    """A rare word counts for more than a common one, and a word of the name more than one of the text."""
    asked = _words(query)
    found = [(_words(tool["name"]) & asked, _words(tool["description"][:2000]) & asked) for tool in tools]
    counts = Counter(word for named, described in found for word in named | described)

    def score(place: int) -> float:
        named, described = found[place]
        rarity = sum(math.log(1 + len(tools) / counts[word]) for word in (*named, *named, *described))
        return math.inf if tools[place]["name"] == query else rarity

    return [
        tools[place] for place in sorted(range(len(tools)), key=score, reverse=True)[:limit] if score(place)
    ]


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)}
