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
_TYPOS_FROM = 8  # in shorter names, one letter often makes another word


def canonical(name: str) -> str:
    """Return a package's name as PEP 503 normalises it. Raises a 404 if it cannot be a name."""
    if len(name) > MAX_NAME or not re.fullmatch(r"[a-z0-9]([a-z0-9._-]*[a-z0-9])?", name, re.I | re.A):
        raise Refusal(404, f"{name[:MAX_NAME]!r} is not a package's name")
    return re.sub(r"[-_.]+", "-", name).lower()


def skeleton(name: str) -> str:
    """Reduce a name to what a hurried reader sees, so that look-alikes come out the same."""
    return _shape(name.replace("-", ""))


def is_under(name: str, prefix: str) -> bool:
    """Say whether a name is `prefix` or starts with `prefix-`, counting look-alike letters as equal."""
    return _shape(f"{name}-").startswith(_shape(f"{prefix}-"))


def may_publish(db: Connection, caller: Principal, name: str) -> tuple[Ownership, bool]:
    """Return whose a name is or will be, and whether it is new. Raises unless the caller may publish it."""
    ownership = access.ownership_of(db, name)
    if ownership:
        refusal = access.refusal(caller, "publish", ownership)
        if refusal is None:
            return ownership, False
        if refusal.status != 404:
            raise refusal
    new = _ownership_of_new(db, caller, name)  # first, so that a hidden name is refused as a free one is
    if ownership:
        raise Refusal(403, f"the name {name} is not available; choose another")
    _check_distinct(db, caller, new)
    return new, True


def _check_distinct(db: Connection, caller: Principal, new: Ownership) -> None:
    name = new.name
    own = skeleton(name)
    checks_typos = len(own) >= _TYPOS_FROM and not caller.is_admin
    typos = _typos(name.replace("-", "")) if checks_typos else set()
    near = projects.c.skeleton.in_({own, *map(skeleton, typos)})
    for other in db.scalars(select(projects.c.name).where(near, projects.c.name != name)).all():
        ownership = access.ownership_of(db, other) or new
        is_own = caller.user in ownership.owners or (
            ownership.organisation and ownership.organisation == new.organisation
        )
        if (other.replace("-", "") in typos and not is_own) or skeleton(other) == own:
            shown = other if access.may(caller, "read", ownership) else "another"
            raise Refusal(403, f"the name {name} is too similar to {shown}, which exists; choose another")


def register(db: Connection, ownership: Ownership, looks: str = "") -> None:
    """Record a new package under its name, with its owners. `looks` takes the place of its skeleton."""
    place = {
        "organisation": ownership.organisation,
        "team": ownership.team,
        "visibility": ownership.visibility,
    }
    db.execute(
        insert(projects).values(name=ownership.name, skeleton=looks or skeleton(ownership.name), **place)
    )
    for user in ownership.owners:
        db.execute(insert(owners).values(project=ownership.name, user=user))


def add_owner(db: Connection, caller: Principal, name: str, user: str) -> None:
    """Make a known user an owner of a package that belongs to no organisation."""
    if organisation := access.require(db, caller, "manage", name).organisation:
        raise Refusal(409, f"{name} belongs to {organisation}, whose teams take the place of owners")
    user = user_name(user)
    if not db.scalar(select(tokens.c.id).where(tokens.c.user == user).limit(1)):
        raise Refusal(404, f"there is no user {user}: nobody of that name has had a token")
    if user not in owners_of(db, name):
        db.execute(insert(owners).values(project=name, user=user))
        caller.log(db, "owner.add", name, owner=user)


def remove_owner(db: Connection, caller: Principal, name: str, user: str) -> None:
    """Remove an owner, unless they are the last, together with the CI jobs that they trusted."""
    access.require(db, caller, "manage", name)
    user = user_name(user)
    if owners_of(db, name) == [user]:
        raise Refusal(409, f"{user} is the last owner of {name}; add another first")
    if not db.execute(delete(owners).filter_by(project=name, user=user)).rowcount:
        raise Refusal(404, f"{user} does not own {name}")
    db.execute(delete(publishers).filter_by(project=name, user=user))
    caller.log(db, "owner.remove", name, owner=user)


def reserve(db: Connection, caller: Principal, prefix: str, users: list[str]) -> None:
    """Keep the name `prefix`, and every new `prefix-...`, for these users. With no users, free it."""
    caller.require("admin")
    prefix, users = canonical(prefix.rstrip("-_.*")), sorted(set(map(user_name, users)))
    db.execute(delete(prefixes).filter_by(prefix=prefix))
    for user in users:
        db.execute(insert(prefixes).values(prefix=prefix, user=user))
    caller.log(db, "prefix.reserve", prefix=prefix, users=users)


def reserved(db: Connection) -> dict[str, list[str]]:
    """Map each prefix that is reserved for users to those users."""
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


def _typos(word: str) -> set[str]:
    """List the word with one letter added or dropped, or two swapped. Digits tell names apart on purpose."""
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    added = {left + letter + right for left, right in cuts for letter in ascii_lowercase}
    dropped = {left + right[1:] for left, right in cuts if right[:1].isalpha()}
    swapped = {left + right[1::-1] + right[2:] for left, right in cuts if right[:2].isalpha()}
    return added | dropped | swapped
