"""Gathering what is seen in the files of one package, until all of them have been read."""

from collections import Counter
from dataclasses import dataclass, field

from pi_common.analysis.behaviour import WHOLE_ENVIRONMENT, Behaviour, Offer, Suspicion, Unseen, Use, UseKind
from pi_common.analysis.values import HOLE
from pi_common.hidden import spelt_out

MAX_PER_KIND = 1000  # values of one kind in one package
MAX_GUESSED_HOSTS = 30  # in one library
FROM_CONSTANT = "="  # before the name of an imported constant, as an offer's name
# What a guess of each kind waits for: without one of these, the code's uses are all known exactly.
_GUESSED_IF: dict[UseKind, set[str]] = {
    "network": {Unseen.ADDRESS, Unseen.PROGRAM, Unseen.ABSENT},
    "filesystem": {Unseen.PATH, Unseen.PROGRAM},
    "credentials": {Unseen.VARIABLE, WHOLE_ENVIRONMENT},
}


@dataclass
class Notes:
    """All that has been seen so far in the files of one package or dependency."""

    dependency: str | None = None
    is_library: bool = False  # it has nothing for the agent itself
    uses: dict[tuple[UseKind, str], Use] = field(default_factory=dict)
    unseen: dict[object, Use] = field(default_factory=dict)  # by their keys
    guesses: dict[tuple[UseKind, str], Use] = field(default_factory=dict)
    suspicions: list[Suspicion] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)
    constants: dict[str, set[str]] = field(default_factory=dict)  # the texts that files export, by name
    has_libraries: bool = False  # it imports others' code, which may use an address that it only names

    def behaviour(self) -> Behaviour:
        """Return what was seen, with each guess that something computed could turn out to be."""
        open_ends = {use.value for use in (*self.uses.values(), *self.unseen.values())}
        if self.has_libraries and self.dependency is None:
            open_ends.add(Unseen.ADDRESS)
        guesses = [
            use
            for use in self.guesses.values()
            if open_ends & _GUESSED_IF[use.kind]
            and (use.kind, use.value.removesuffix(":read")) not in self.uses
        ]
        if self.is_library and sum(use.kind == "network" for use in guesses) > MAX_GUESSED_HOSTS:
            guesses = [use for use in guesses if use.kind != "network"]  # a table of links, as in a lexer's
        uses, counts = [], Counter[str]()
        for use in [*self.uses.values(), *self.unseen.values(), *guesses]:
            counts[use.kind] += 1
            if counts[use.kind] <= MAX_PER_KIND or (use.kind == "unknown" and not use.key[2]):
                uses.append(use)
            elif counts[use.kind] == MAX_PER_KIND + 1:
                uses.append(use._replace(kind="unknown", value=Unseen.LARGE.value, guessed=False))
        return Behaviour(uses, self.suspicions, [self._named(offer) for offer in self.offers])

    def _named(self, offer: Offer) -> Offer:
        """Give an offer the name that a constant from another file holds, if only one is called so."""
        if not offer.name.startswith(FROM_CONSTANT):
            return offer
        texts = self.constants.get(offer.name.removeprefix(FROM_CONSTANT), set())
        return offer._replace(name=one_line(min(texts), 100) if len(texts) == 1 else "")


def one_line(text: str, limit: int) -> str:
    """Make a stranger's text fit to store and show: one short line, with nothing in it that is unseen."""
    line = spelt_out(" ".join(text[: limit * 20].replace(HOLE, "…").split()))
    return line if len(line) <= limit else f"{line[:limit]}…"
