"""Characters that a model reads and a reviewer does not see."""

import re
import unicodedata

INVISIBLE = (
    "\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u00ad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U000e0000-\U000e0fff"
)
RUN = re.compile(f"[{INVISIBLE}]+")
_UNSHOWABLE = re.compile(f"[{INVISIBLE}\ud800-\udfff]")
# Emoji, and scripts such as Persian, need these next to a character that is not ASCII.
_ORDINARY = re.compile("\ufe0f?\u200d|[\u200c\u200e\u200f\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_FLAG_TAGS = re.compile("\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f")


def is_ordinary(run: re.Match[str]) -> bool:
    """Say whether a run of invisible characters is a normal part of an emoji, a flag or a script."""
    before = run.string[max(run.start() - 1, 0) : run.start()]
    after = run.string[run.end() : run.end() + 1]
    if _FLAG_TAGS.fullmatch(run[0]):
        return before == "\U0001f3f4"
    return bool(_ORDINARY.fullmatch(run[0])) and (not before.isascii() or after == "\u20e3")


def hidden_in(text: str) -> str:
    """Return the invisible characters of a text, less those that are a normal part of it."""
    return "".join(run[0] for run in RUN.finditer(text) if not is_ordinary(run))


def describe_hidden(hidden: str) -> str:
    """Word how many characters are hidden, which comes first, and any text that they spell."""
    first = f"U+{ord(hidden[0]):04X} {unicodedata.name(hidden[0], '')}".strip()
    spelt = "".join(chr(ord(c) - 0xE0000) for c in hidden if 0xE0020 <= ord(c) <= 0xE007E)
    text = f"{len(hidden)} hidden, starting with {first}"
    return f"{text}, which spell {spelt[:200]!r}" if spelt else text


def spelt_out(text: str) -> str:
    """Replace each invisible character, and each half of a surrogate pair, with its escape."""
    return _UNSHOWABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
