"""Who may use a name: owners, reserved prefixes and look-alikes."""

import re
from string import ascii_lowercase

from sqlalchemy import Connection, delete, insert, select

from pi_registry.refusal import Refusal
from pi_registry.tables import owners, prefixes, projects, publishers, tokens
from pi_registry.tokens import Caller, user_name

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


def owners_of(db: Connection, name: str) -> list[str]:
    return list(db.scalars(select(owners.c.user).where(owners.c.project == name).order_by(owners.c.user)))


def need_owner(db: Connection, caller: Caller, name: str) -> None:
    caller.need("manage", name)
    if not (users := owners_of(db, name)):
        raise Refusal(404, f"there is no package {name}")
    if caller.user not in users and not caller.is_admin:
        raise Refusal(403, f"{caller.user} does not own {name}")


def may_publish(db: Connection, caller: Caller, name: str) -> bool:
    """Raises unless the caller owns the name or may take it. Says whether the name is new."""
    if users := owners_of(db, name):
        if caller.user not in users:
            raise Refusal(403, f"{caller.user} does not own {name}; ask an owner to add you")
        return False
    if not caller.is_admin:
        _check_reserved(db, caller, name)
    own = skeleton(name)
    is_prone = len(own) >= _SLIP_FROM and not caller.is_admin
    slips = _slips(name.replace("-", "")) if is_prone else set()
    near = projects.c.skeleton.in_({own, *map(skeleton, slips)})
    for other in db.scalars(select(projects.c.name).where(near, projects.c.name != name)).all():
        is_slip = other.replace("-", "") in slips and caller.user not in owners_of(db, other)
        if is_slip or skeleton(other) == own:
            raise Refusal(403, f"the name {name} is too similar to {other}, which exists; choose another")
    return True


def take(db: Connection, caller: Caller, name: str) -> None:
    db.execute(insert(projects).values(name=name, skeleton=skeleton(name)))
    db.execute(insert(owners).values(project=name, user=caller.user))


def add_owner(db: Connection, caller: Caller, name: str, user: str) -> None:
    need_owner(db, caller, name)
    user = user_name(user)
    if not db.scalar(select(tokens.c.id).where(tokens.c.user == user).limit(1)):
        raise Refusal(404, f"there is no user {user}: nobody of that name has had a token")
    if user not in owners_of(db, name):
        db.execute(insert(owners).values(project=name, user=user))
        caller.log(db, "owner.add", name, owner=user)


def remove_owner(db: Connection, caller: Caller, name: str, user: str) -> None:
    """The workflows that an owner trusted go with them."""
    need_owner(db, caller, name)
    user = user_name(user)
    if owners_of(db, name) == [user]:
        raise Refusal(409, f"{user} is the last owner of {name}; add another first")
    if not db.execute(delete(owners).filter_by(project=name, user=user)).rowcount:
        raise Refusal(404, f"{user} does not own {name}")
    db.execute(delete(publishers).filter_by(project=name, user=user))
    caller.log(db, "owner.remove", name, owner=user)


def reserve(db: Connection, caller: Caller, prefix: str, users: list[str]) -> None:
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


def _check_reserved(db: Connection, caller: Caller, name: str) -> None:
    if skeleton(name) in map(skeleton, _HOST_NAMES):
        raise Refusal(403, f"the name {name} is reserved")
    held = reserved(db)
    matching = [prefix for prefix in held if _shape(f"{name}-").startswith(_shape(f"{prefix}-"))]
    if matching and caller.user not in held[prefix := max(matching, key=len)]:
        raise Refusal(403, f"names that start with {prefix}- are reserved")


def _shape(text: str) -> str:
    return text.translate(str.maketrans("01i", "oll")).replace("rn", "m").replace("vv", "w")


def _slips(word: str) -> set[str]:
    """The word with one letter added or dropped, or two swapped. Digits tell names apart on purpose."""
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    added = {left + letter + right for left, right in cuts for letter in ascii_lowercase}
    dropped = {left + right[1:] for left, right in cuts if right[:1].isalpha()}
    swapped = {left + right[1::-1] + right[2:] for left, right in cuts if right[:2].isalpha()}
    return added | dropped | swapped
