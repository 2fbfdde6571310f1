"""Turning publishers' text into HTML that can neither run code nor hide anything."""

import re

from markupsafe import Markup, escape

from pi_common.hidden import INVISIBLE, is_ordinary

# Also what ends a line for some programs and not for others, and bytes that are not UTF-8.
_UNSEEN = re.compile(f"[{INVISIBLE}\r\f\u2028\u2029\ud800-\udfff]+")
_MAX_MARKS = 200  # on one line; past them a run is only counted


def marked(line: str) -> Markup:
    """Escape a line without its ending, and spell out each character that would be invisible."""
    line = re.sub(r"\r?\n\Z", "", line)
    parts = []
    at = 0
    room = _MAX_MARKS
    for run in _UNSEEN.finditer(line):
        if not is_ordinary(run):
            parts += [escape(line[at : run.start()]), _mark(run[0], room)]
            at, room = run.end(), room - len(run[0])
    return Markup("").join([*parts, escape(line[at:])])


def count_hidden(text: str) -> int:
    """Count the characters that `marked` would spell out, apart from a BOM and CRLF endings."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return sum(len(run[0]) for run in _UNSEEN.finditer(text) if not is_ordinary(run))


def _mark(run: str, room: int) -> Markup:
    if all(0xE0000 <= ord(each) <= 0xE007F for each in run):
        words = "hidden: " + "".join(
            chr(ord(c) - 0xE0000) if 0x20 <= ord(c) - 0xE0000 < 0x7F else "?" for c in run
        )
    else:
        names = [_name(each) for each in run[: max(room, 1)]]
        words = " ".join(names)
        if len(run) > len(names):
            words += f" and {len(run) - len(names)} more"
    return Markup("<mark>{}</mark>").format(words)


def _name(character: str) -> str:
    code = ord(character)
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else f"U+{code:04X}"
