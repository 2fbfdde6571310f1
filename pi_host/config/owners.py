"""Who provides a named thing, and who wins when two give it the same name."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol, TypeVar

from pi_host.config.remarks import Remark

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
    """Give each name to one thing: that of the nearer scope and, within a scope, of the first owner."""
    chosen: dict[str, T] = {}
    hidden: dict[tuple[str, str], list[str]] = {}  # the names that one owner takes from another
    for thing in sorted(things, key=lambda thing: thing.owner.order):
        if rival := chosen.get(thing.name):
            winner, loser = (rival, thing) if rival.owner.scope == thing.owner.scope else (thing, rival)
            hidden.setdefault((winner.owner.name, loser.owner.name), []).append(repr(thing.name))
            chosen[thing.name] = winner
        else:
            chosen[thing.name] = thing
    for (taker, other), names in hidden.items():
        if len(names) == 1:
            warnings.append(Remark(f"{kind} {names[0]} of {taker} hides that of {other}"))
        else:
            warnings.append(Remark(f"{kind}s {', '.join(names)} of {taker} hide those of {other}"))
    return chosen
