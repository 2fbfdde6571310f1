"""Which words of a server's command line name code: its programs, packages, images and modules."""

import os
import re
from collections.abc import Iterator, Sequence

from pi_sdk.runners import RunnerCall, runner_calls

_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish", "cmd", "npx")
_CONTINUATION = r"[\\^`]\r?\n"
# Elsewhere than before a space or a variable, these may be part of a password or a connection string.
_OPERATOR = r"(?:&&|\|\|?|;)(?=\s|$|[A-Z_][A-Z\d_]*=)"
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\$\([^)]*\)|`[^`]*`|\\."""
_SHELL_WORD = re.compile(rf"{_OPERATOR}|(?:{_CONTINUATION}|{_QUOTED}|(?!{_OPERATOR})\S)+", re.S)
_BEFORE_A_PROGRAM = re.compile(r"exec|env|/usr/bin/env|&&|\|\|?|;|[A-Za-z_]\w*=.*", re.S)


def code_places(line: Sequence[str]) -> set[int]:
    """Return the places of the words that say what is run, and of the values of a runner's own options."""
    places = {0}
    for call in runner_calls(line):
        places |= {*call.places, *_downloaded_places(call)}
    for place, word in enumerate(line):
        if word in ("&&", "||", "|", ";"):
            places.add(place)
        if place in places and _BEFORE_A_PROGRAM.fullmatch(word):
            places.add(place + 1)
        if os.path.basename(word).startswith("python") and list(line[place + 1 : place + 2]) == ["-m"]:
            places |= {place, place + 2}
    return places


def is_script(line: Sequence[str], place: int) -> bool:
    """Say whether a word is itself a command line: a shell's script, or a command with its arguments."""
    if not re.search(r"\s", line[place]):
        return False
    if place == 0:
        return not os.path.exists(os.path.expanduser(line[0]))
    has_shell = any(os.path.basename(word) in _SHELLS for word in line[:place])
    return has_shell and re.fullmatch(r"-[a-z]*c|/c|--call", line[place - 1]) is not None


def words_of(script: str) -> list[re.Match[str]]:
    """Find the words of a script, each with its quotes."""
    return [word for word in _SHELL_WORD.finditer(script) if re.sub(_CONTINUATION, "", word[0])]


def unquoted(word: str) -> str:
    """Return a script's word without its quotes and the marks that continue a line."""
    return re.sub(rf"""{_CONTINUATION}|["']""", "", word)


def _downloaded_places(call: RunnerCall) -> Iterator[int]:
    """After a switch that is not known, a word may be its value, and so nothing more is taken for code."""
    for option in call.options:
        if option.value is None and not option.is_known:
            return
        if option.value is not None and option.is_known and call.ecosystem != "image":  # `-e` has secrets
            yield option.place
    if call.operand is not None:
        yield call.operand_place
