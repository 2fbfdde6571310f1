"""Who may do what to a package or an organisation. `refusal` decides, for every route and every list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, func, select

from pi_registry.accounts.tokens import Principal
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import owners, projects

Visibility = Literal["public", "organisation", "team"]
# `preview` reads a release that is not approved, and `trace` asks who has a package.
Action = Literal["read", "preview", "publish", "manage", "review", "sign", "trace", "administer"]
EVERY_NAME = "*"  # an organisation itself, which a token for some packages cannot change
_SCOPES = {"read": "read", "preview": "read", "publish": "publish"}  # the rest need `manage`
_WHO = {
    "preview": "its publishers and reviewers",
    "publish": "its publishers",
    "manage": "its publishers",
    "review": "its reviewers",
    "sign": "its publishers and reviewers",
    "trace": "its organisation's publishers and reviewers, and admins",
    "administer": "admins",
}
OWNERSHIP = (projects.c.organisation, projects.c.team, projects.c.visibility)
IS_LISTED = projects.c.version.is_not(None)


@dataclass(frozen=True)
class Ownership:
    """A package belongs to an organisation, and perhaps to one of its teams, or else to its owners."""

    name: str
    organisation: str | None = None
    team: str | None = None
    visibility: str = "public"
    is_listed: bool = True  # false until it has a release that needs no more approval
    owners: Sequence[str] = ()

    @property
    def is_public(self) -> bool:
        return self.visibility == "public" and self.is_listed


def refusal(caller: Principal, action: Action, it: Ownership) -> Refusal | None:
    """Why not, or None. What the caller may not see gets the answer of what does not exist."""
    if action == "read" and it.is_public:
        return None
    roles = caller.roles.get(it.organisation or "", frozenset())
    is_admin = caller.is_admin or "admin" in roles
    own_roles = caller.teams.get(it.team, frozenset()) if it.team else roles
    publishes = "admin" in roles or "publisher" in own_roles or caller.user in it.owners
    reviews = is_admin or "reviewer" in roles
    reviews_outsiders = not it.organisation and any("reviewer" in each for each in caller.roles.values())
    is_member = bool(own_roles if it.visibility == "team" else roles)
    sees = it.visibility == "public" or is_member or is_admin
    if not sees or not (it.is_listed or publishes or reviews):
        return missing(it.name, it.organisation)
    is_allowed = {
        "read": True,
        "preview": publishes or reviews,
        "publish": publishes,
        "manage": publishes or is_admin,
        "review": reviews,
        "sign": publishes or reviews or reviews_outsiders,
        "trace": reviews or (publishes and bool(it.organisation)),
        "administer": is_admin,
    }[action]
    scope = _SCOPES.get(action, "manage")
    if lack := caller.lack(scope, None if scope == "read" else it.name):
        return lack
    if is_allowed:
        return None
    if it.owners and action in ("publish", "manage"):
        return Refusal(403, f"{caller.user} does not own {it.name}; ask an owner to add you")
    subject = it.organisation if it.name == EVERY_NAME else it.name
    return Refusal(403, f"{caller.user} may not {action} {subject}: that is for {_WHO[action]}")


def missing(name: str, organisation: str | None = None) -> Refusal:
    return Refusal(
        404, f"there is no {f'organisation {organisation}' if name == EVERY_NAME else f'package {name}'}"
    )


def may(caller: Principal, action: Action, it: Ownership) -> bool:
    return refusal(caller, action, it) is None


def check(caller: Principal, action: Action, it: Ownership) -> Ownership:
    if found := refusal(caller, action, it):
        raise found
    return it


def need(db: Connection, caller: Principal, action: Action, name: str) -> Ownership:
    if (it := ownership_of(db, name)) is None:
        raise missing(name)
    return check(caller, action, it)


def ownership_of(db: Connection, name: str) -> Ownership | None:
    row = db.execute(select(*OWNERSHIP, IS_LISTED).where(projects.c.name == name)).first()
    return row and Ownership(name, row[0], row[1], row[2], row[3], owners_of(db, name))


def owners_of(db: Connection, name: str) -> list[str]:
    return list(db.scalars(select(owners.c.user).where(owners.c.project == name).order_by(owners.c.user)))


def audiences(db: Connection) -> list[tuple[str, Ownership]]:
    """One ownership for each group of packages that the same people may read."""
    rows: Any = db.execute(select(_audience(), *OWNERSHIP).distinct())
    return [(audience, Ownership("", *rest)) for audience, *rest in rows]


def readable(caller: Principal, among: Sequence[tuple[str, Ownership]]) -> tuple[str, ...]:
    return tuple(sorted(audience for audience, it in among if may(caller, "read", it)))


def listed_for(chosen: Sequence[str]) -> ColumnElement[bool]:
    return IS_LISTED & _audience().in_(chosen)


def listed(db: Connection, caller: Principal) -> ColumnElement[bool]:
    """The condition on `projects` that every list of packages must have."""
    return listed_for(readable(caller, audiences(db)))


def _audience() -> ColumnElement[str]:
    return func.coalesce(projects.c.team, projects.c.organisation, "") + " " + projects.c.visibility
