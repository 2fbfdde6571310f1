"""Who provides a named thing, and who wins when two give it the same name."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol, TypeVar

Reach = Literal["builtin", "user", "project", "temporary"]
_RANK = {"builtin": 0, "user": 1, "project": 2, "temporary": 3}


class Owner(NamedTuple):
    name: str  # of a package, or "builtin:NAME", or the path of a loose file
    scope: Reach
    is_package: bool = False

    @property
    def order(self) -> tuple[int, str]:
        return _RANK[self.scope], self.name


class Owned(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def owner(self) -> Owner: ...


T = TypeVar("T", bound=Owned)


def by_name(kind: str, things: Iterable[T], warnings: list[str]) -> dict[str, T]:
    """The nearer scope wins a name, and within a scope the first owner in order."""
    chosen: dict[str, T] = {}
    for thing in sorted(things, key=lambda thing: thing.owner.order):
        if rival := chosen.get(thing.name):
            winner, loser = (rival, thing) if rival.owner.scope == thing.owner.scope else (thing, rival)
            warnings.append(f"{kind} {thing.name!r} of {winner.owner.name} hides that of {loser.owner.name}")
            chosen[thing.name] = winner
        else:
            chosen[thing.name] = thing
    return chosen
