"""Packages from elsewhere go by their ids, such as `npm:@scope/name`. This says whose they are."""

import re
from dataclasses import replace

from sqlalchemy import Connection, delete, func, insert, select, update

from pi_common.mirrors import ID, MAX_ID
from pi_registry.accounts import access, names
from pi_registry.accounts.access import EVERY_NAME, Action, Ownership
from pi_registry.accounts.tokens import Principal
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import mirrored, organisations, owners, projects


def is_id(name: str) -> bool:
    """Say whether a package's name is the id of one from elsewhere."""
    return ":" in name


def name_or_id(text: str) -> str:
    """Return a package's name or id as the database spells it. Raises a 404 if it can be neither."""
    if not is_id(text):
        return names.canonical(text)
    if text.startswith("pypi:"):
        return f"pypi:{names.canonical(text.removeprefix('pypi:'))}"
    if len(text) > MAX_ID or not re.fullmatch(ID, text, re.A):
        raise Refusal(404, f"{text[:MAX_ID]!r} is not a package's id")
    return text


def stored_name(db: Connection, caller: Principal, text: str) -> str:
    """Return the name or id that the caller means. A bare name is the registry's own, or else mirrored."""
    name = name_or_id(text)
    if is_id(name) or db.scalar(select(projects.c.name).filter_by(name=name)):
        return name
    mirrored = access.ownership_of(db, f"pypi:{name}")
    return mirrored.name if mirrored and access.may(caller, "read", mirrored) else name


def of_the_mirror(db: Connection, caller: Principal, name: str = EVERY_NAME) -> Ownership:
    """Return whose a new id would be: the main organisation's or, where there is none, the caller's."""
    main = db.execute(select(*organisations.c["name", "visibility"]).filter_by(is_main=True)).first()
    if main:
        return Ownership(name, main.name, None, main.visibility)
    return Ownership(name, owners=[caller.user] if caller.user else [])


def require_of_the_mirror(db: Connection, caller: Principal, action: Action) -> Ownership:
    """Raise unless the caller may `read` from the mirror, or `publish` to it. An outsider is told so."""
    ownership = of_the_mirror(db, caller)
    # A token that is for some packages may still send their files.
    refusal = access.refusal(replace(caller, packages=["*"]), action, ownership)
    if refusal and refusal.status == 404:
        raise Refusal(403 if caller.user else 401, "the mirror is for the members of its organisation")
    if refusal:
        raise refusal
    return ownership


def ownership_of_id(db: Connection, caller: Principal, id_: str) -> Ownership:
    """Return whose an id is or, if the registry has not met it yet, would be. Access is not checked."""
    return kept_or(db, of_the_mirror(db, caller, id_))


def kept_or(db: Connection, usual: Ownership) -> Ownership:
    """Return whose an id is, or else `usual`, which a new one would have.

    One from before the organisation was made passes to it, or else its releases would never be held.
    """
    kept = access.ownership_of(db, usual.name)
    return kept if kept and (kept.organisation or not usual.organisation) else usual


def is_mirrored(db: Connection, id_: str) -> bool:
    """Say whether an id has a release, in any state of review."""
    return db.scalar(select(mirrored.c.serial).filter_by(project=id_).limit(1)) is not None


def within(db: Connection, id_: str) -> list[str]:
    """List the mirrored ids that a git id stands for, in any letter case: itself, and its folders."""
    lower = func.lower(mirrored.c.project)
    is_meant = (lower == id_.lower()) | lower.startswith(f"{id_.lower()}#", autoescape=True)
    return sorted(db.scalars(select(mirrored.c.project).where(is_meant).distinct()))


def claim(db: Connection, ownership: Ownership) -> None:
    """Record whose an id is, as it gains a release. It may have been another's until then."""
    register(db, ownership)
    place = {
        "organisation": ownership.organisation,
        "team": ownership.team,
        "visibility": ownership.visibility,
    }
    db.execute(update(projects).filter_by(name=ownership.name).values(place))
    db.execute(delete(owners).filter_by(project=ownership.name))
    for user in ownership.owners:
        db.execute(insert(owners).values(project=ownership.name, user=user))


def register(db: Connection, ownership: Ownership) -> None:
    """Record an id, unless it is there already. No id is refused for looking like another."""
    if not db.scalar(select(projects.c.name).filter_by(name=ownership.name)):
        names.register(db, ownership, looks=ownership.name)
