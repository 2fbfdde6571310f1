"""A package's behaviour in words: a few lines to judge it by, and the whole list.

Each function returns rows of a label and a text. The texts hold a stranger's words, kept to one line.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath

from pi_common.analysis.behaviour import (
    MODELS_KEYS,
    OTHER_SESSIONS,
    WHOLE_ENVIRONMENT,
    Behaviour,
    Suspicion,
    Use,
    UseKind,
)
from pi_common.analysis.sensitive import secrets_at
from pi_common.permissions import GIT
from pi_sdk.text import first_few

Row = tuple[str, str]

LABELS: dict[UseKind, str] = {
    "network": "reaches",
    "process": "runs",
    "filesystem": "files",
    "credentials": "secrets",
    "agent": "agent",
    "unknown": "not seen",
}
CAVEAT = "This comes from reading its files, which can miss things."
NOTHING_SEEN = "Reading it showed no use of hosts, programs, files or secrets."
_NOUNS: dict[UseKind, str] = {
    "network": "hosts",
    "process": "programs",
    "filesystem": "places",
    "credentials": "keys",
}
_AGENT = {
    OTHER_SESSIONS: "opens other sessions",
    "conversation": "reads the conversation",
    "steer": "steers the model",
    "calls": "sees or blocks tool calls",
    "tools": "changes or makes tool calls",
    "events": "talks to other packages",
    "providers": "sees or changes model requests",
    "model": "asks a model itself",
}
_EVERYDAY_PROGRAMS = (
    "awk basename bash cat cmd cp cut date diff dirname du env find grep head jq ls mkdir mktemp mv paste "
    "readlink realpath sed seq sh sleep sort stat tail tee timeout touch tr uname uniq wc where which xargs"
)
_MAX_VALUES = 4
_MAX_SUSPICIONS = 3


def summary(behaviour: Behaviour) -> list[Row]:
    """Word the findings first, then each kind of use in a line, and last what dependencies add."""
    rows = [(each.severity, suspicion_in_words(each)) for each in behaviour.suspicions[:_MAX_SUSPICIONS]]
    if len(behaviour.suspicions) > _MAX_SUSPICIONS:
        rows.append(("", f"and {len(behaviour.suspicions) - _MAX_SUSPICIONS} more findings"))
    own = [use for use in behaviour.uses if use.dependency is None]
    for kind, label in LABELS.items():
        if uses := [use for use in own if use.kind == kind]:
            rows.append((label, _in_a_line(kind, uses)))
    if behaviour.scripts:
        count = f"{len(behaviour.scripts)} in its skills"
        rows.append(("scripts", f"{count}, which the model may run with your access"))
    return rows + _of_dependencies(behaviour, own)


def in_lines(behaviour: Behaviour) -> list[str]:
    """Give the summary as plain lines, for where its labels have no column of their own."""
    lines, is_dependency = [], False
    for label, text in summary(behaviour):
        is_dependency = is_dependency or label == "dependencies"
        if is_dependency:
            lines.append(f"in dependencies, {text}")
        else:
            lines.append(f"{label}: {text}" if label else text)
    return lines


def details(behaviour: Behaviour) -> list[Row]:
    """List every finding with its evidence, and every use, declaration and script with its place."""
    rows: list[Row] = []
    for each in behaviour.suspicions:
        rows += [(each.severity, f"{suspicion_in_words(each)} [{each.id}]"), ("", each.evidence)]
        rows += [("", each.accepted)] if each.accepted else []
    for use in behaviour.uses:
        place = f"named at {place_of(use)}" if use.guessed else place_of(use)
        rows.append((LABELS[use.kind], f"{value_in_words(use)} ({place})"))
    for offer in behaviour.offers:
        name = offer.name or "one whose name is computed"
        rows.append((offer.kind.removesuffix("s"), f"{name} ({offer.file}:{offer.line})"))
    rows += [("script", file) for file in behaviour.scripts]
    if behaviour.skipped:
        rows.append(("not read", f"{first_few(behaviour.skipped, 12)}, to which nothing that runs refers"))
    return rows


def suspicion_in_words(suspicion: Suspicion) -> str:
    """Give a finding's reason and its place."""
    return f"{suspicion.reason} ({place_of(suspicion)})" if suspicion.file else suspicion.reason


def place_of(seen: Use | Suspicion) -> str:
    """Say in which file and line something was seen, and in which dependency if any."""
    place = f"{seen.file}:{seen.line}"
    return f"{place}, in the dependency {seen.dependency}" if seen.dependency else place


def _in_a_line(kind: UseKind, uses: Sequence[Use]) -> str:
    if kind == "filesystem":
        uses = _outermost(uses)
    ranked = sorted(uses, key=lambda use: (not _is_alarming(use), use.guessed, _rank(use)))
    words = list(dict.fromkeys(map(_briefly, ranked)))
    guess = next((_briefly(use) for use in ranked if use.guessed and kind != "filesystem"), None)
    words = [f"perhaps {each}" if each == guess else each for each in words]
    if kind not in _NOUNS or len(words) <= _MAX_VALUES:
        return ", ".join(words)
    # However many there are, none of those that hold secrets is left out.
    shown = max(_MAX_VALUES, len({_briefly(use) for use in uses if _is_alarming(use)}))
    return f"{len(words)} {_NOUNS[kind]}: {first_few(words, shown)}"


def _outermost(places: Sequence[Use]) -> list[Use]:
    """Leave out each place that another one covers, unless it holds secrets."""
    values = {use.value for use in places if not use.guessed}

    def is_covered(use: Use) -> bool:
        path = use.value.removesuffix(":read")
        folders = [str(folder) for folder in PurePosixPath(path).parents if len(str(folder)) > 1]
        wider = [*folders, path, *(f"{each}:read" for each in folders)] if path != use.value else folders
        return not values.isdisjoint(wider)

    return [use for use in places if _is_alarming(use) or not is_covered(use)]


def _rank(use: Use) -> tuple[bool, bool]:
    """Put everyday programs last. Of places, put the project first, and then what is written."""
    if use.kind == "process":
        return use.value in _EVERYDAY_PROGRAMS.split(), False
    return not use.value.startswith("workspace"), use.value.endswith(":read")


def _of_dependencies(behaviour: Behaviour, own: Sequence[Use]) -> list[Row]:
    """Word what only its dependencies are seen to do."""
    known = {(use.kind, use.value) for use in own}
    added = [use for use in behaviour.uses if (use.kind, use.value) not in known]
    rows: list[Row] = []
    for kind, label in LABELS.items():
        if uses := [use for use in added if use.kind == kind]:
            rows.append(("" if rows else "dependencies", f"{label}: {_in_a_line(kind, uses)}"))
    return rows


def _is_alarming(use: Use) -> bool:
    if use.kind == "filesystem":
        return secrets_at(use.value) is not None
    return use.kind == "credentials" and use.value in (WHOLE_ENVIRONMENT, MODELS_KEYS)


def _briefly(use: Use) -> str:
    secrets = secrets_at(use.value) if use.kind == "filesystem" else None
    return f"{_verb(use)} {secrets}" if secrets else value_in_words(use)


def value_in_words(use: Use) -> str:
    """Word what one use touches."""
    if use.kind == "agent":
        return _AGENT[use.value]
    if use.kind == "credentials" and use.value == WHOLE_ENVIRONMENT:
        return "the whole environment"
    if use.kind != "filesystem":
        return use.value
    path = use.value.removesuffix(":read")
    if path == GIT:
        return "writes git objects and refs"
    if path == "workspace":
        return f"{_verb(use)} this project"
    secrets = secrets_at(path)
    return f"{_verb(use)} {path}, which holds {secrets}" if secrets else f"{_verb(use)} {path}"


def _verb(place: Use) -> str:
    if place.guessed:
        return "may use"
    return "reads" if place.value.endswith(":read") else "writes"
