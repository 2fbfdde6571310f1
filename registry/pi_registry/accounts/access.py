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
    """Whose a package is, and who sees it.

    It belongs to an organisation, and perhaps to one of its teams, or else to its `owners`.
    """

    name: str
    organisation: str | None = None
    team: str | None = None
    visibility: str = "public"
    is_listed: bool = True  # false until it has a release that needs no more approval
    owners: Sequence[str] = ()

    @property
    def is_public(self) -> bool:
        """Whether anybody may read the package, with no token."""
        return self.visibility == "public" and self.is_listed


def refusal(caller: Principal, action: Action, ownership: Ownership) -> Refusal | None:
    """Return why the caller may not do this, or None if they may.

    What the caller may not see is refused in the same words as what does not exist.
    """
    if action == "read" and ownership.is_public:
        return None
    roles = caller.roles.get(ownership.organisation or "", frozenset())
    is_admin = caller.is_admin or "admin" in roles
    own_roles = caller.teams.get(ownership.team, frozenset()) if ownership.team else roles
    publishes = "admin" in roles or "publisher" in own_roles or caller.user in ownership.owners
    reviews = is_admin or "reviewer" in roles
    reviews_outsiders = not ownership.organisation and any(
        "reviewer" in each for each in caller.roles.values()
    )
    is_member = bool(own_roles if ownership.visibility == "team" else roles)
    sees = ownership.visibility == "public" or is_member or is_admin
    if not sees or not (ownership.is_listed or publishes or reviews):
        return missing(ownership.name, ownership.organisation)
    is_allowed = {
        "read": True,
        "preview": publishes or reviews,
        "publish": publishes,
        "manage": publishes or is_admin,
        "review": reviews,
        "sign": publishes or reviews or reviews_outsiders,
        "trace": reviews or (publishes and bool(ownership.organisation)),
        "administer": is_admin,
    }[action]
    scope = _SCOPES.get(action, "manage")
    if of_token := caller.refusal(scope, None if scope == "read" else ownership.name):
        return of_token
    if is_allowed:
        return None
    if ownership.owners and action in ("publish", "manage"):
        return Refusal(403, f"{caller.user} does not own {ownership.name}; ask an owner to add you")
    subject = ownership.organisation if ownership.name == EVERY_NAME else ownership.name
    return Refusal(403, f"{caller.user} may not {action} {subject}: that is for {_WHO[action]}")


def missing(name: str, organisation: str | None = None) -> Refusal:
    """Return the 404 for a package or, if `name` is EVERY_NAME, for the organisation."""
    subject = f"organisation {organisation}" if name == EVERY_NAME else f"package {name}"
    return Refusal(404, f"there is no {subject}")


def may(caller: Principal, action: Action, ownership: Ownership) -> bool:
    """Say whether the caller may do this to a package."""
    return refusal(caller, action, ownership) is None


def check(caller: Principal, action: Action, ownership: Ownership) -> Ownership:
    """Raise the refusal if the caller may not do this, and otherwise return `ownership`."""
    if found := refusal(caller, action, ownership):
        raise found
    return ownership


def require(db: Connection, caller: Principal, action: Action, name: str) -> Ownership:
    """Look a package up, and return whose it is. Raises if it is missing or the caller may not do this."""
    ownership = ownership_of(db, name)
    if ownership is None:
        raise missing(name)
    return check(caller, action, ownership)


def ownership_of(db: Connection, name: str) -> Ownership | None:
    """Return whose a package is, or None if nobody has that name. Access is not checked."""
    row = db.execute(select(*OWNERSHIP, IS_LISTED).where(projects.c.name == name)).first()
    if row is None:
        return None
    organisation, team, visibility, is_listed = row
    return Ownership(name, organisation, team, visibility, is_listed, owners_of(db, name))


def owners_of(db: Connection, name: str) -> list[str]:
    """List the users who own a package. One of an organisation's has none."""
    return list(db.scalars(select(owners.c.user).where(owners.c.project == name).order_by(owners.c.user)))


def audiences(db: Connection) -> list[tuple[str, Ownership]]:
    """List each group of packages that the same people may read: its key, and their ownership."""
    rows: Any = db.execute(select(_audience(), *OWNERSHIP).distinct())
    return [(audience, Ownership("", *rest)) for audience, *rest in rows]


def readable(caller: Principal, among: Sequence[tuple[str, Ownership]]) -> tuple[str, ...]:
    """Pick out of `audiences` the keys of those that the caller may read."""
    return tuple(sorted(audience for audience, ownership in among if may(caller, "read", ownership)))


def listed_for(chosen: Sequence[str]) -> ColumnElement[bool]:
    """Return the SQL condition for the listed packages of the `chosen` audiences."""
    return IS_LISTED & _audience().in_(chosen)


def listed(db: Connection, caller: Principal) -> ColumnElement[bool]:
    """Return the SQL condition for the packages that the caller may see. Every list must apply it."""
    return listed_for(readable(caller, audiences(db)))


def _audience() -> ColumnElement[str]:
    return func.coalesce(projects.c.team, projects.c.organisation, "") + " " + projects.c.visibility
