"""The one question of an install, and what is shown with it."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from pi_common.manifest import parse_words
from pi_common.permissions import Permissions
from pi_host.packages.notes import Note, warning
from pi_host.packages.proposals.cases import Case
from pi_host.packages.proposals.wording import in_plain_words
from pi_host.packages.resolve.consent import in_rows, labelled
from pi_sdk.errors import PiError
from pi_sdk.text import first_few

FULL_ACCESS = "full access: all your files and keys, and any host"
_HOW_TO_EDIT = "Add with KIND=VALUE. Take out with -KIND=VALUE, or -KIND for all. An empty line ends."


class Person(Protocol):
    """Whoever answers the question."""

    def tell(self, note: Note, /) -> None:
        """Show one remark."""

    def choose(self, question: str, others: Mapping[str, str], *, default: bool) -> str:
        """Return "y", "n" or a key of `others`, which maps letters to what they do. Enter gives `default`."""

    def line(self, prompt: str) -> str:
        """Return one line that they type."""


def access_rows(case: Case, env: Mapping[str, str]) -> list[tuple[str, str]]:
    """Word a case's access as things stand, and what it would lack confined."""
    proposal = case.proposal
    if case.access is None:
        rows = [("permissions", "full access")]
        if not proposal.obstacles and not case.is_imposed:
            rows += labelled("or confined", in_plain_words(proposal.permissions, env))
        return rows
    rows = labelled("confined to", in_plain_words(case.access, env))
    rows.append(("it cannot", "; ".join(proposal.lacks)))
    rows += [("warning", f"it cannot work confined: {each}") for each in proposal.obstacles]
    return [*rows, ("kept from", "; ".join(proposal.taken))]


def without_an_answer(case: Case, flag: str) -> Case:
    """Settle a case as `--yes` does: the proposal less its secrets, and never full access."""
    if case.access is None:
        return case
    return replace(case, access=case.access.minus(case.proposal.secrets), notes=[*_unanswered(case, flag)])


def _unanswered(case: Case, flag: str) -> Iterator[Note]:
    target = f"mcp:{case.name}" if case.server else case.name
    if withheld := case.proposal.secrets.as_typed():
        names = first_few([word.partition("=")[2] for word in withheld], 4)
        command = shlex.join(["pi", "grant", *flag.split(), target, *withheld[:4]])
        yield Note(f"{case.name} was not given {names}, since nobody was asked. To allow that: {command}")
    if case.proposal.obstacles:
        source = case.item.spec if case.item and not case.server else target
        command = shlex.join(["pi", "install", *flag.split(), "--full-access", source])
        yield warning(f"{_why_not(case)} It is confined all the same. To give it full access: {command}")


def ask_about(
    cases: Sequence[Case],
    person: Person,
    question: str,
    details: str,
    env: Mapping[str, str],
    *,
    is_safe: bool,
    is_all: bool,
) -> list[Case] | None:
    """Ask the question, and return the cases as the user has settled them, or None for a no.

    `is_safe` says that nothing but the cases speaks against Enter being a yes, and `is_all` that nothing else
    needs consent. Enter never gives full access.
    """
    cases = [_ask_for_full_access(case, person) for case in cases]
    blocked = [case for case in cases if case.is_imposed and case.proposal.obstacles]
    if is_all and len(blocked) == len(cases) and all(case.access is None for case in cases):
        return cases
    while True:
        is_confined = [case.access is not None for case in cases]
        others = {} if all(is_confined) else {"c": "to confine"}
        others |= {"e": "to edit", "f": "for full access"} if any(is_confined) else {}
        default = is_safe and all(is_confined) and not blocked
        answer = person.choose(
            question, others | ({"d": "for details"} if details or cases else {}), default=default
        )
        if answer in ("y", "n"):
            return cases if answer == "y" else None
        if answer == "d":
            grants = (f"{case.name}: {shlex.join(case.proposal.permissions.as_typed())}" for case in cases)
            person.tell(Note("\n".join([details, *(f"Proposed for {each}" for each in grants)]).strip()))
            continue
        if answer == "c":
            cases = [case if case.access is not None else case.confined() for case in cases]
        elif answer == "f":
            cases = [replace(case, access=None, is_imposed=True) for case in cases]
        else:
            cases = [_edited(case, person) for case in cases]
        for case in cases:
            rows = access_rows(case, env) if case.access is not None else [("permissions", FULL_ACCESS)]
            person.tell(Note(in_rows(case.name, rows)))


def _ask_for_full_access(case: Case, person: Person) -> Case:
    if case.access is None or not case.proposal.obstacles:
        return case
    person.tell(Note(_why_not(case)))
    is_given = person.choose(f"Give it {FULL_ACCESS}?", {}, default=False) == "y"
    return replace(case, access=None) if is_given else case


def _why_not(case: Case) -> str:
    return f"{case.name} cannot work confined: {', and '.join(case.proposal.obstacles)}."


def _edited(case: Case, person: Person) -> Case:
    access = case.access
    if access is None:
        return case
    person.tell(Note(f"{case.name}: {shlex.join(access.as_typed()) or 'none'}\n{_HOW_TO_EDIT}"))
    while typed := person.line(case.name).strip():
        try:
            access = _changed(access, shlex.split(typed))
        except (PiError, ValueError) as error:
            person.tell(Note(str(error)))
    return replace(case, access=access)


def _changed(access: Permissions, words: Sequence[str]) -> Permissions:
    for word in words:
        if not word.startswith("-"):
            access = access.plus(parse_words([word], "the grant"))
            continue
        gone = [each for each in access.as_typed() if word[1:] in (each, each.partition("=")[0])]
        if not gone:
            raise PiError(f"it has no {word[1:]}, so nothing on that line was changed")
        for kind, _, value in (each.partition("=") for each in gone):
            access = access.minus(Permissions.from_table({kind: [value] if value else True}))
    return access
