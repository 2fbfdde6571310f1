"""Names that a hurried reader would take for another package's."""

import re
from collections.abc import Iterable

from pi_common.analysis.behaviour import Suspicion
from pi_common.analysis.rules import LOOKALIKE

_MIN_LETTERS = 6  # of a name in which one slip counts. Shorter ones differ so by chance
_SAME_LOOK = str.maketrans("01l5", "oiis", "-_.@/")


def lookalike_of(name: str, known: Iterable[str]) -> Suspicion | None:
    """Suspect a name that differs from a known one only in punctuation, look-alike letters or one slip."""
    for other in sorted(known):
        if _is_alike(name.lower(), other.lower()):
            rule = LOOKALIKE
            evidence = f"{name} beside {other}"
            return Suspicion(rule.kind, rule.name, rule.severity, rule.reason.format(other), evidence, "", 0)
    return None


def _is_alike(name: str, other: str) -> bool:
    if abs(len(name) - len(other)) > 3 or name == other:
        return False
    if name.startswith("@") and name.partition("/")[0] == other.partition("/")[0]:  # of one npm scope's owner
        return False
    if _shape(name) == _shape(other):
        return True
    if re.sub(r"\d+", "0", name) == re.sub(r"\d+", "0", other):  # a series, such as tool1 and tool2
        return False
    ours, theirs = (re.split(r"[-_./]", each) for each in (name, other))
    differing = {*ours} ^ {*theirs}
    if len(ours) == len(theirs) and all(len(word) < 3 for word in differing):  # such as kit-a and kit-b
        return False
    from rapidfuzz.distance import OSA

    return (
        len(_shape(other)) >= _MIN_LETTERS and OSA.distance(_shape(name), _shape(other), score_cutoff=1) <= 1
    )


def _shape(name: str) -> str:
    return name.translate(_SAME_LOOK).replace("rn", "m").replace("vv", "w")
