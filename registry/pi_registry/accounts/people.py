"""Users: recording a sign-in, and ending or restoring a user's access."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from pi_registry.accounts.access import owners_of
from pi_registry.accounts.tokens import Principal, create_token, teams_of, user_name
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import owners, publishers, teams, tokens, users

_SCOPES = {"browser": ("read", "manage"), "login": ("read", "publish", "manage")}


@dataclass(frozen=True)
class Person:
    """Someone who has signed in, as the provider describes them."""

    name: str
    subject: str
    groups: Sequence[str]


def sign_in(db: Connection, person: Person, origin: str, seconds: float, address: str) -> str:
    """Record a sign-in, and return a new token.

    The person's groups replace those of their last sign-in, for all of their tokens.
    """
    name = user_name(person.name)
    known = db.scalar(select(users.c.subject).filter_by(name=name))
    if known not in (None, person.subject):
        raise Refusal(403, f"another account has signed in as {name}; the operator can run `user restore`")
    _store(db, name, subject=person.subject, groups=sorted(person.groups))
    caller = Principal(name, (), address=address)
    caller.log(db, "user.sign-in", origin=origin, teams=sorted(teams_of(db, name)))
    return create_token(db, caller, name, _SCOPES[origin], ["*"], seconds, origin)


def remove(db: Connection, caller: Principal, user: str) -> dict[str, Any]:
    """End every token, session and trusted job of a user, and keep them from getting another.

    Returns what was ended, and the packages that have no other owner.
    """
    caller.require("admin")
    user = user_name(user)
    if user not in [each["name"] for each in list_users(db)]:
        raise Refusal(404, f"there is no user {user}; `pi-registry user list` shows who there is")
    _store(db, user, has_left=True, groups=[])
    revoked = db.execute(update(tokens).filter_by(user=user, revoked=False).values(revoked=True)).rowcount
    jobs = db.scalars(select(publishers.c.project).filter_by(user=user).distinct()).all()
    db.execute(delete(publishers).filter_by(user=user))
    for name, members in db.execute(select(teams.c.name, teams.c.members)).all():
        if user in members:
            db.execute(update(teams).filter_by(name=name).values(members=sorted({*members} - {user})))
    orphans = []
    for name in db.scalars(select(owners.c.project).filter_by(user=user)).all():
        if owners_of(db, name) == [user]:  # a package with no owner would be anybody's
            orphans.append(name)
        else:
            db.execute(delete(owners).filter_by(project=name, user=user))
    done: dict[str, Any] = {
        "tokens": revoked,
        "trusted_publishers": sorted(jobs),
        "sole_owner_of": sorted(orphans),
    }
    caller.log(db, "user.remove", leaver=user, **done)
    return {"user": user, **done}


def restore(db: Connection, caller: Principal, user: str) -> None:
    """Let a name sign in again, from whichever account of the provider has it now."""
    caller.require("admin")
    fields = {"has_left": False, "subject": None}
    if not db.execute(update(users).filter_by(name=user_name(user)).values(fields)).rowcount:
        raise Refusal(404, f"{user} has neither signed in nor been removed")
    caller.log(db, "user.restore", name=user_name(user))


def list_users(db: Connection) -> list[dict[str, Any]]:
    """List everyone who has signed in, had a token or been named in a team."""
    known = {row.name: row for row in db.execute(select(users))}
    members = {member for each in db.scalars(select(teams.c.members)) for member in each}
    return [
        {
            "name": name,
            "has_left": name in known and known[name].has_left,
            "groups": known[name].groups if name in known else [],
            "teams": sorted(teams_of(db, name)),
        }
        for name in sorted({*known, *members, *db.scalars(select(tokens.c.user).distinct())})
    ]


def _store(db: Connection, user: str, **fields: Any) -> None:
    if not db.execute(update(users).filter_by(name=user).values(fields)).rowcount:
        db.execute(insert(users).values({"name": user, "groups": [], "has_left": False} | fields))
