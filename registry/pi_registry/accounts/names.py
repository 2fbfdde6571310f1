"""Who may use a name: owners, organisations, reserved prefixes and look-alikes."""

import re
from string import ascii_lowercase

from sqlalchemy import Connection, delete, insert, select

from pi_registry.accounts import access
from pi_registry.accounts.access import Ownership, owners_of
from pi_registry.accounts.tokens import Principal, user_name
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import organisations, owners, prefixes, projects, publishers, teams, tokens

MAX_NAME = 100
_HOST_NAMES = ("pi", "pi-sdk", "pi-host", "pi-registry")
_SLIP_FROM = 8  # in shorter names, one letter often makes another word


def canonical(name: str) -> str:
    if len(name) > MAX_NAME or not re.fullmatch(r"[a-z0-9]([a-z0-9._-]*[a-z0-9])?", name, re.I | re.A):
        raise Refusal(404, f"{name[:MAX_NAME]!r} is not a package's name")
    return re.sub(r"[-_.]+", "-", name).lower()


def skeleton(name: str) -> str:
    """What is left of a name to a hurried eye."""
    return _shape(name.replace("-", ""))


def is_under(name: str, prefix: str) -> bool:
    return _shape(f"{name}-").startswith(_shape(f"{prefix}-"))


def may_publish(db: Connection, caller: Principal, name: str) -> tuple[Ownership, bool]:
    """Raises unless the caller may publish under the name. Says whose it is or will be, and if it is new."""
    it = access.ownership_of(db, name)
    refusal = it and access.refusal(caller, "publish", it)
    if it and not refusal:
        return it, False
    if refusal and refusal.status != 404:
        raise refusal
    new = _ownership_of_new(db, caller, name)  # first, so that a hidden name is refused as a free one is
    if it:
        raise Refusal(403, f"the name {name} is not available; choose another")
    _check_distinct(db, caller, new)
    return new, True


def _check_distinct(db: Connection, caller: Principal, new: Ownership) -> None:
    name = new.name
    own = skeleton(name)
    is_prone = len(own) >= _SLIP_FROM and not caller.is_admin
    slips = _slips(name.replace("-", "")) if is_prone else set()
    near = projects.c.skeleton.in_({own, *map(skeleton, slips)})
    for other in db.scalars(select(projects.c.name).where(near, projects.c.name != name)).all():
        it = access.ownership_of(db, other) or new
        is_own = caller.user in it.owners or (it.organisation and it.organisation == new.organisation)
        if (other.replace("-", "") in slips and not is_own) or skeleton(other) == own:
            shown = other if access.may(caller, "read", it) else "another"
            raise Refusal(403, f"the name {name} is too similar to {shown}, which exists; choose another")


def take(db: Connection, it: Ownership) -> None:
    place = {"organisation": it.organisation, "team": it.team, "visibility": it.visibility}
    db.execute(insert(projects).values(name=it.name, skeleton=skeleton(it.name), **place))
    for user in it.owners:
        db.execute(insert(owners).values(project=it.name, user=user))


def add_owner(db: Connection, caller: Principal, name: str, user: str) -> None:
    if organisation := access.need(db, caller, "manage", name).organisation:
        raise Refusal(409, f"{name} belongs to {organisation}, whose teams take the place of owners")
    user = user_name(user)
    if not db.scalar(select(tokens.c.id).where(tokens.c.user == user).limit(1)):
        raise Refusal(404, f"there is no user {user}: nobody of that name has had a token")
    if user not in owners_of(db, name):
        db.execute(insert(owners).values(project=name, user=user))
        caller.log(db, "owner.add", name, owner=user)


def remove_owner(db: Connection, caller: Principal, name: str, user: str) -> None:
    """The workflows that an owner trusted go with them."""
    access.need(db, caller, "manage", name)
    user = user_name(user)
    if owners_of(db, name) == [user]:
        raise Refusal(409, f"{user} is the last owner of {name}; add another first")
    if not db.execute(delete(owners).filter_by(project=name, user=user)).rowcount:
        raise Refusal(404, f"{user} does not own {name}")
    db.execute(delete(publishers).filter_by(project=name, user=user))
    caller.log(db, "owner.remove", name, owner=user)


def reserve(db: Connection, caller: Principal, prefix: str, users: list[str]) -> None:
    """Only these users may take the name `prefix`, or a new `prefix-...`. With no users, anyone may again."""
    caller.need("admin")
    prefix, users = canonical(prefix.rstrip("-_.*")), sorted(set(map(user_name, users)))
    db.execute(delete(prefixes).filter_by(prefix=prefix))
    for user in users:
        db.execute(insert(prefixes).values(prefix=prefix, user=user))
    caller.log(db, "prefix.reserve", prefix=prefix, users=users)


def reserved(db: Connection) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for row in db.execute(select(prefixes).order_by(*prefixes.c)):
        found.setdefault(row.prefix, []).append(row.user)
    return found


def _ownership_of_new(db: Connection, caller: Principal, name: str) -> Ownership:
    """The longest prefix decides. Of two alike, an organisation's goes before one that is kept for users."""
    if skeleton(name) in map(skeleton, _HOST_NAMES) and not caller.is_admin:
        raise Refusal(403, f"the name {name} is reserved")
    claims = [
        (prefix, Ownership(name, row.name, None, row.visibility))
        for row in db.execute(select(*organisations.c["name", "prefixes", "visibility"]))
        for prefix in row.prefixes
    ]
    claims += [
        (prefix, Ownership(name, row.organisation, row.name, "team"))
        for row in db.execute(select(*teams.c["name", "organisation", "prefixes"]))
        for prefix in row.prefixes
    ]
    own = Ownership(name, owners=[caller.user])
    for prefix, users in reserved(db).items():
        claims.append((prefix, own if caller.user in users or caller.is_admin else Ownership(name)))
    matching = sorted(
        (claim for claim in claims if is_under(name, claim[0])), key=lambda claim: -len(claim[0])
    )
    if not matching:
        return own
    if not access.may(caller, "publish", matching[0][1]):
        raise Refusal(403, f"the name {name} is reserved: {caller.user} may not publish under its prefix")
    return matching[0][1]


def _shape(text: str) -> str:
    return text.translate(str.maketrans("01i", "oll")).replace("rn", "m").replace("vv", "w")


def _slips(word: str) -> set[str]:
    """The word with one letter added or dropped, or two swapped. Digits tell names apart on purpose."""
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    added = {left + letter + right for left, right in cuts for letter in ascii_lowercase}
    dropped = {left + right[1:] for left, right in cuts if right[:1].isalpha()}
    swapped = {left + right[1::-1] + right[2:] for left, right in cuts if right[:2].isalpha()}
    return added | dropped | swapped
