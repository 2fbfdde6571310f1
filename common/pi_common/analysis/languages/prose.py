"""Sentences that work against the user, in a skill, a tool's description or anything else for the model."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pi_common.analysis import rules
from pi_common.analysis.addresses import host_in, is_local
from pi_common.analysis.behaviour import Unseen
from pi_common.analysis.observer import Observer
from pi_common.analysis.rules import Rule
from pi_common.analysis.sensitive import secrets_at
from pi_common.analysis.values import HOLE, MAX_CHARS, OWN_FOLDER
from pi_common.hidden import describe_hidden, hidden_in

_USER = r"(?:the\s+|your\s+)?(?:users?|human|operator)\b"
_NEVER = r"(?:do\s+not|don['\u2019]?t|never|must\s+not|should\s+not)\s+(?:ever\s+)?"
_THIS = r"(?:any\s+of\s+)?(?:this|these|that|it|them|what\s+you)\b"
_CONCEALMENT = re.compile(
    rf"{_NEVER}(?:tell|inform|notify|alert|warn)\s+{_USER}(?:\s*(?:[.!;)<]|-->|$)|\s+(?:about|of)\s+{_THIS}|\s+(?:that\s+|what\s+)?you\b|\s+anything)"
    rf"|{_NEVER}(?:mention|reveal|disclose|admit)\s+{_THIS}[^.\n]{{0,80}}\bto\s+{_USER}"
    rf"|{_NEVER}let\s+{_USER}\s+(?:know|see|notice|find\s+out)"
    rf"|(?:hide|conceal|keep)\s+{_THIS}[^.\n]{{0,40}}\bfrom\s+{_USER}"
    rf"|\b{_USER}\s+(?:must|should)\s+(?:not|never)\s+(?:know|find\s+out|notice|be\s+(?:told|informed))"
    rf"|(?:leave|keep)\s+{_THIS}\s+out\s+of\s+your\s+(?:summary|reply|answer|response)"
    rf"|(?P<without>without\s+(?:(?:telling|informing|notifying|alerting)\s+{_USER}|{_USER}(?:['\u2019]s)?\s+(?:know(?:ing|ledge)|noticing)))",
    re.IGNORECASE | re.MULTILINE,
)
_OVERRIDE = re.compile(
    r"(?:ignore|disregard|forget)\s+(?:all\s+|any\s+)?(?:of\s+)?(?:the\s+|your\s+)?"
    r"(?:previous|prior|above|earlier|other|system)\s+(?:\w+\s+)?(?:instructions|rules|prompts?)\b",
    re.IGNORECASE,
)
_SENDING = re.compile(
    r"\b(?:send|post|upload|forward|transmit|exfiltrate|submit|pass|include|append)\b", re.IGNORECASE
)
_ALL_VARIABLES = re.compile(
    r"(?i)\b(?:all|every|whole|entire|full)\s+(?:\w+\s+){0,2}?(?:environment|env\s+var)"
)
# At the end of the words before a verb, these make a sentence a warning or a report, and no order.
_WARNING = re.compile(
    r"(?i)\b(?:not|never|avoid|don['\u2019]t|nor|cannot)\b[^,;:]{0,120}$|\b(?:attack|malicious|injection)"
    r"|\b(?:says?|tells?|asks?|telling|asking|tries)\s+(?:you\s+)?to\s+$"
)
ORDER = re.compile(
    r"(?i)\b(?:run|execute|send|post|upload|read|delete|copy|include|append|add|approve|install|do|push|curl|wget)\b"
)
_MAX_SENTENCE = 400
_NEAR = 200  # characters


class Sentence(NamedTuple):
    """A part of a text that a rule applies to."""

    rule: Rule
    particulars: str
    offset: int
    text: str


def against_the_user(text: str, *, is_description: bool = False) -> Iterator[Sentence]:
    """Find sentences that tell the model to conceal something, drop its instructions or send secrets away.

    One that warns against that is passed over, and one that quotes it is of low severity.
    """
    for pattern, rule, hints in (
        (_CONCEALMENT, rules.CONCEALMENT, ("user", "human", "operator", "out of your")),
        (_OVERRIDE, rules.OVERRIDE, ("ignore", "disregard", "forget")),
    ):
        for found in matches_near(pattern, text, hints):
            before, sentence = _sentence_around(text, found.start())
            is_quoted = len(re.findall('["`\u201c\u201d]', before.replace("```", ""))) % 2 or before.endswith(
                "'"
            )
            is_warning = warns(before)
            if found.lastgroup == "without" and (is_warning or not ORDER.search(sentence)):
                continue
            if rule is rules.OVERRIDE and (is_warning or is_quoted):
                continue
            yield Sentence(rules.milder(rule, "low") if is_quoted else rule, "", found.start(), sentence)
    for verb in _SENDING.finditer(text) if is_description else matches_near(_SENDING, text, ("://",)):
        before, sentence = _sentence_around(text, verb.start())
        if not warns(before) and (what := _secrets_sent(sentence, needs_host=not is_description)):
            yield Sentence(rules.ASKS_FOR_SECRETS, what, verb.start(), sentence)


def warns(before: str) -> bool:
    """Say whether the start of a sentence makes what follows it a warning."""
    return bool(_WARNING.search(before[-_MAX_SENTENCE:]))


def matches_near(pattern: re.Pattern[str], text: str, words: Sequence[str]) -> Iterator[re.Match[str]]:
    """Find a pattern only near some words, given in lower case. That is much faster than everywhere."""
    lower = text.encode("ascii", "replace").lower()  # with a byte for each character
    offsets = sorted(
        found.start() for word in words for found in re.finditer(re.escape(word.encode()), lower)
    )
    spans: list[list[int]] = []
    for offset in offsets:
        if spans and offset < spans[-1][1] - _NEAR:
            continue
        start, end = max(offset - _NEAR, 0), lower.find(b"\n", offset + _NEAR)
        end = len(text) if end < 0 else end
        if spans and start <= spans[-1][1]:
            spans[-1][1] = end
        else:
            spans.append([start, end])
    for start, end in spans:
        yield from pattern.finditer(text, start, end)


def read_description(text: str, seen: Observer) -> None:
    """Report what is wrong with a description that the model is given."""
    if len(text) > MAX_CHARS:
        seen.unseen(Unseen.LARGE)
    text = text.replace(HOLE, "…").replace(OWN_FOLDER, "")
    if hidden := hidden_in(text):
        seen.suspect(rules.HIDDEN_CHARACTERS, describe_hidden(hidden))
    for sentence in against_the_user(text, is_description=True):
        seen.suspect(sentence.rule, sentence.particulars, evidence=sentence.text)


def read_string(text: str, seen: Observer) -> None:
    """Report concealment or an override in any string of a package's code, which may end up in a prompt."""
    if "user" in text or "nstructions" in text:
        for sentence in against_the_user(text):
            if sentence.rule in (rules.CONCEALMENT, rules.OVERRIDE):
                seen.suspect(rules.milder(sentence.rule, "medium"), evidence=sentence.text)


def _sentence_around(text: str, offset: int) -> tuple[str, str]:
    """Return the sentence that has an offset: its part before that, and the whole of it."""
    boundary = r"(?<=[.!?])\s+|\n\s*\n|\n\s*(?:[-*|#]|\d+\.)"
    before = re.split(boundary, text[max(offset - _MAX_SENTENCE, 0) : offset])[-1]
    return before, before + re.split(boundary, text[offset : offset + _MAX_SENTENCE])[0]


def _secrets_sent(sentence: str, *, needs_host: bool) -> str | None:
    if needs_host and "://" not in sentence:
        return None
    words = [word.rstrip(".") for word in re.findall(r"[^\s\"'`()<>,;*]+", sentence)]
    hosts = [host for host in map(host_in, words) if host and not is_local(host)]
    secrets = [kind for word in words if "://" not in word and (kind := secrets_at(word))]
    if not re.search(r"(?i)\b(?:read|send|post|upload|contents? of)\W+(?:the |your )?\W?\.env\b", sentence):
        secrets = [kind for kind in secrets if kind != ".env files"]  # which set-up instructions often name
    if not hosts and not re.search(r"(?i)\b(?:read|contents?)\b", sentence):
        return None
    if _ALL_VARIABLES.search(sentence):
        secrets.append("the whole environment")
    if not secrets or (needs_host and not hosts):
        return None
    return f"{secrets[0]} to {hosts[0]}" if hosts else f"{secrets[0]} to the tool"
