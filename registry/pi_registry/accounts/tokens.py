"""Who is asking: tokens, what each allows, and the log of what was done with them."""

import hashlib
import re
import secrets
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import regex
from sqlalchemy import Connection, bindparam, insert, select, update

from pi_common.hidden import INVISIBLE
from pi_registry.refusal import Refusal
from pi_registry.storage.database import now, timestamp
from pi_registry.storage.tables import events, leavers, teams, tokens, users

SCOPES = ("read", "publish", "manage", "admin")
DAY = 86_400
_GROUPS = select(users.c.groups).where(users.c.name == bindparam("user"))
_LEFT = select(leavers.c.organisation).where(leavers.c.user == bindparam("user"))
_TEAMS = select(*teams.c["name", "roles", "groups", "members"]).where(teams.c.organisation.not_in(_LEFT))
_USER_NAME = regex.compile(r"[\p{L}\p{Nd}][\p{L}\p{M}\p{Nd}._@+'#=&|-]{0,99}")


@dataclass(frozen=True)
class Principal:
    """Whoever makes a request: a user, what their token allows, and their roles in organisations."""

    user: str
    scopes: Sequence[str]
    packages: Sequence[str] = ("*",)
    token: str | None = None  # its id, which is no secret
    expires: int = 0
    address: str | None = None
    teams: Mapping[str, frozenset[str]] = field(default_factory=dict)  # ORGANISATION/TEAM -> its roles
    roles: Mapping[str, frozenset[str]] = field(default_factory=dict)  # organisation -> those of all teams
    origin: str | None = None  # `browser` or `login`, if the token came from a sign-in

    @property
    def is_admin(self) -> bool:
        """Whether the token is for administering the whole registry."""
        return "admin" in self.scopes

    def refusal(self, scope: str, project: str | None = None) -> Refusal | None:
        """Return why the token does not allow this, whatever its user may do, or None if it does."""
        if scope not in self.scopes and not self.is_admin:
            return Refusal(403, f"this token lacks the scope `{scope}`")
        if project and not any(fnmatchcase(project, pattern) for pattern in self.packages):
            return Refusal(403, f"this token is only for {', '.join(self.packages)}, not {project}")
        return None

    def require(self, scope: str, project: str | None = None) -> None:
        """Raise unless the token has this scope, and covers this package."""
        if refusal := self.refusal(scope, project):
            raise refusal

    def log(self, db: Connection, action: str, project: str | None = None, **details: Any) -> None:
        """Add an event to the audit log. Pass the change's own transaction, so that both or neither exist."""
        who = {"user": self.user, "token": self.token, "address": self.address}
        db.execute(insert(events).values(time=now(), action=action, project=project, details=details, **who))


OPERATOR = Principal("(operator)", ["admin"])  # whoever can run pi-registry against the database
ANONYMOUS = Principal("", ())


def digest(secret: str) -> str:
    """Hash a token for storing. It is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def user_name(text: str) -> str:
    """Return a user's name in lower case, with its accents composed. Raises if it cannot be one."""
    name = unicodedata.normalize("NFC", text.lower())
    # The Kelvin sign is a letter too, and would turn into the k of somebody else's name.
    is_disguised = any(not each.isascii() and each.lower().isascii() for each in text)
    if is_disguised or not _USER_NAME.fullmatch(name) or re.search(f"[{INVISIBLE}]", name):
        raise Refusal(400, f"{text!r} is not a user's name: use letters, digits and . _ @ + ' - # = & |")
    return name


def create_token(
    db: Connection,
    by: Principal,
    user: str,
    scopes: Sequence[str],
    packages: Sequence[str],
    seconds: float,
    origin: str | None = None,
) -> str:
    """Make a token for `user`, and return its secret. Only the hash is kept."""
    if db.scalar(select(users.c.has_left).filter_by(name=user_name(user))):
        raise Refusal(403, f"{user} was removed from this registry; the operator can run `user restore`")
    secret = f"pir_{secrets.token_urlsafe(32)}"
    fields: dict[str, Any] = {
        "id": secrets.token_hex(6),
        "user": user_name(user),
        "scopes": sorted(set(scopes)),
        "packages": [re.sub(r"[-_.]+", "-", pattern).lower() for pattern in packages],
        "expires": now() + int(seconds),
    }
    db.execute(insert(tokens).values(sha256=digest(secret), revoked=False, origin=origin, **fields))
    by.log(db, "token.create", **fields)
    return secret


def authenticate(db: Connection, secret: str) -> Principal:
    """Return who holds a token. Raises if it is unknown or revoked; the caller checks `expires`."""
    row = db.execute(select(tokens).where(tokens.c.sha256 == digest(secret))).first()
    if row is None or row.revoked:
        raise Refusal(401, "this token is not known here, or was revoked")
    return with_roles(
        db, Principal(row.user, row.scopes, row.packages, row.id, row.expires, origin=row.origin)
    )


def with_roles(db: Connection, caller: Principal) -> Principal:
    """Return the caller with their teams, and their roles in each organisation, filled in."""
    found = teams_of(db, caller.user)
    roles: dict[str, frozenset[str]] = {}
    for team, own in found.items():
        organisation = team.partition("/")[0]
        roles[organisation] = roles.get(organisation, frozenset()) | own
    return replace(caller, teams=found, roles=roles)


def teams_of(db: Connection, user: str) -> dict[str, frozenset[str]]:
    """Map each of a user's teams to its roles, among which is always `reader`.

    A team is theirs if it names them, or one of the groups of their last sign-in, unless its organisation
    has removed them.
    """
    groups = set(db.scalar(_GROUPS, {"user": user}) or ())
    return {
        row.name: frozenset(["reader", *row.roles])
        for row in db.execute(_TEAMS, {"user": user})
        if user in row.members or groups.intersection(row.groups)
    }


def list_tokens(db: Connection, user: str | None) -> list[dict[str, Any]]:
    """List a user's tokens, or everybody's, without their hashes."""
    query = select(*(column for column in tokens.c if column.name != "sha256")).order_by("user", "expires")
    rows = db.execute(query.where(tokens.c.user == user) if user else query).mappings()
    return [{**row, "expires": timestamp(row["expires"])} for row in rows]


def revoke_token(db: Connection, by: Principal, id_: str) -> None:
    """Revoke one of the caller's tokens, or anybody's for an admin. Any token may revoke itself."""
    if id_ != by.token:
        by.require("manage")
    query = update(tokens).where(tokens.c.id == id_).values(revoked=True)
    if not db.execute(query if by.is_admin else query.where(tokens.c.user == by.user)).rowcount:
        raise Refusal(404, f"there is no token {id_} that you can revoke")
    by.log(db, "token.revoke", id=id_)


def read_log(db: Connection, project: str | None, after: int, limit: int | None) -> list[dict[str, Any]]:
    """List the audit log's events after the id `after`, oldest first, for one package or for all."""
    query = select(events).where(events.c.id > after).order_by(events.c.id).limit(limit)
    rows = db.execute(query.where(events.c.project == project) if project else query).mappings()
    return [{**row, "time": timestamp(row["time"])} for row in rows]
