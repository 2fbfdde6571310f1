"""Organisations and their teams: the names that they own, their quota, and who has which role."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from pi_registry.accounts import access
from pi_registry.accounts.access import EVERY_NAME, Action, Ownership
from pi_registry.accounts.names import canonical, is_under
from pi_registry.accounts.tokens import Principal, user_name
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import files, leavers, mirror_files, organisations, owners, projects, teams

ROLES = ("reader", "publisher", "reviewer", "admin")
_SETTINGS = organisations.c["name", "prefixes", "visibility", "holds_releases", "quota_mb", "is_main"]


def require(db: Connection, caller: Principal, action: Action, name: str) -> None:
    """Raise unless the caller may do this to an organisation.

    An outsider may read what a public organisation serves. For all else it seems not to exist.
    """
    visibility = db.scalar(select(organisations.c.visibility).filter_by(name=name))
    if visibility is None:
        raise access.missing(EVERY_NAME, name)
    seen_by = visibility if action == "read" else "organisation"
    access.check(caller, action, Ownership(EVERY_NAME, name, None, seen_by))


def set_organisation(db: Connection, caller: Principal, name: str, changes: Mapping[str, Any]) -> None:
    """Change an organisation's settings, and make it first if it is new. Only for an admin."""
    caller.require("admin")
    name, changes = _checked_name(name), dict(changes)
    names = db.scalars(select(organisations.c.name)).all()
    if name not in names:
        usual = {"visibility": "organisation", "holds_releases": False, "quota_mb": 0, "is_main": not names}
        db.execute(insert(organisations).values(name=name, prefixes=[], **usual))
        changes.setdefault("prefixes", [name])
    if "prefixes" in changes:
        changes["prefixes"] = _free_prefixes(db, changes["prefixes"], name)
    if changes.get("is_main"):
        db.execute(update(organisations).values(is_main=False))
    if changes:
        db.execute(update(organisations).filter_by(name=name).values(changes))
        caller.log(db, "organisation.set", organisation=name, **changes)


def set_team(db: Connection, caller: Principal, name: str, changes: Mapping[str, Sequence[str]]) -> None:
    """Make or change the team ORGANISATION/TEAM. Each list in `changes` replaces the team's own."""
    organisation, name = _team_name(name)
    require(db, caller, "administer", organisation)
    fields: dict[str, Any] = {key: sorted(set(filter(None, values))) for key, values in changes.items()}
    if "members" in fields:
        fields["members"] = sorted(set(map(user_name, fields["members"])))
        for user in _leavers(db, organisation):
            if user in fields["members"]:
                command = f"pi registry leaver {organisation} {user} --restore"
                raise Refusal(409, f"{user} was removed from {organisation}; first run `{command}`")
    if "prefixes" in fields:
        fields["prefixes"] = _free_prefixes(db, fields["prefixes"], name)
        owned = db.scalar(select(organisations.c.prefixes).filter_by(name=organisation)) or []
        for prefix in fields["prefixes"]:
            if not any(prefix.startswith(f"{each}-") for each in owned):
                raise Refusal(400, f"a team's prefix must start with {'- or '.join(owned)}-, unlike {prefix}")
    if not db.scalar(select(teams.c.name).filter_by(name=name)):
        empty: dict[str, list[str]] = {"roles": ["reader"], "groups": [], "members": [], "prefixes": []}
        db.execute(insert(teams).values(name=name, organisation=organisation, **empty))
    if fields:
        db.execute(update(teams).filter_by(name=name).values(fields))
    caller.log(db, "team.set", team=name, **fields)


def remove_team(db: Connection, caller: Principal, name: str) -> None:
    """Remove the team ORGANISATION/TEAM, unless it still has packages."""
    organisation, name = _team_name(name)
    require(db, caller, "administer", organisation)
    if package := db.scalar(select(projects.c.name).filter_by(team=name).limit(1)):
        raise Refusal(409, f"{name} still has packages, such as {package}; give them to another team first")
    if not db.execute(delete(teams).filter_by(name=name)).rowcount:
        raise Refusal(404, f"there is no team {name}")
    caller.log(db, "team.remove", team=name)


def describe(db: Connection, caller: Principal, name: str) -> dict[str, Any]:
    """Return an organisation's settings, teams, leavers and bytes in use. Only for its admins."""
    require(db, caller, "administer", name)
    row = db.execute(select(*_SETTINGS).filter_by(name=name)).mappings().one()
    rows = db.execute(select(teams).filter_by(organisation=name).order_by(teams.c.name)).mappings()
    return {
        **row,
        "used_bytes": _used_bytes(db, name),
        "teams": list(map(dict, rows)),
        "leavers": _leavers(db, name),
    }


def set_access(
    db: Connection, caller: Principal, name: str, owner: str | None, visibility: str | None
) -> None:
    """Give a package to ORGANISATION or ORGANISATION/TEAM, or change who sees it.

    The roles there then take the place of the package's owners.
    """
    ownership = access.require(db, caller, "read", name)
    access.check(caller, "administer" if ownership.organisation else "manage", ownership)
    owner = (owner or ownership.team or ownership.organisation or "").lower()
    if not owner:
        raise Refusal(400, f"{name} belongs to no organisation; name one, or a team, as its owner")
    organisation, team = _team_name(owner) if "/" in owner else (_checked_name(owner), None)
    require(db, caller, "administer", organisation)
    if team and not db.scalar(select(teams.c.name).filter_by(name=team)):
        raise Refusal(404, f"there is no team {team}")
    fields = {"organisation": organisation, "team": team, "visibility": visibility or ownership.visibility}
    if fields["visibility"] == "team" and not team:
        raise Refusal(400, f"{name} can be private to a team only if its owner is ORGANISATION/TEAM")
    same = [name, f"pypi:{name}"]  # a mirror's copy of it, made for its dependencies, holds its files too
    db.execute(update(projects).where(projects.c.name.in_(same)).values(fields))
    db.execute(delete(owners).where(owners.c.project.in_(same)))
    if organisation != ownership.organisation:
        check_quota(db, organisation, 0)
    caller.log(db, "access.set", name, **fields)


def check_quota(db: Connection, name: str | None, more_bytes: int) -> None:
    """Raise if `more_bytes` would take an organisation over its quota. No organisation means no quota."""
    if not name:
        return
    quota = db.scalar(select(organisations.c.quota_mb).filter_by(name=name))
    if quota and _used_bytes(db, name) + more_bytes > quota << 20:
        raise Refusal(413, f"this would take {name} over its quota of {quota} MiB; ask the operator for more")


def holds_releases(db: Connection, name: str | None) -> bool:
    """Say whether an organisation's new releases wait for a reviewer."""
    return bool(name and db.scalar(select(organisations.c.holds_releases).filter_by(name=name)))


def all_names(db: Connection) -> list[str]:
    """List the names of all organisations."""
    return list(db.scalars(select(organisations.c.name).order_by(organisations.c.name)))


def _leavers(db: Connection, name: str) -> list[str]:
    return sorted(db.scalars(select(leavers.c.user).filter_by(organisation=name)))


def _used_bytes(db: Connection, name: str) -> int:
    own = select(func.sum(files.c.size)).join(projects, projects.c.name == files.c.project)
    own = own.where(projects.c.organisation == name, ~projects.c.name.contains(":"))
    copied = select(func.sum(mirror_files.c.size)).filter_by(organisation=name)
    return int(db.scalar(own) or 0) + int(db.scalar(copied) or 0)


def _free_prefixes(db: Connection, given: Sequence[str], holder: str) -> list[str]:
    """Normalise the prefixes that `holder` wants. Raises if one is taken, or overlaps an outsider's."""
    wanted = sorted({canonical(prefix.rstrip("-_.*")) for prefix in given if prefix})
    for table in (organisations, teams):
        for name, prefixes in db.execute(
            select(table.c.name, table.c.prefixes).where(table.c.name != holder)
        ):
            is_foreign = name.partition("/")[0] != holder.partition("/")[0]
            for own, other in ((own, other) for own in wanted for other in prefixes):
                overlaps = is_under(own, other), is_under(other, own)
                if all(overlaps) or (is_foreign and any(overlaps)):
                    raise Refusal(409, f"the prefix {own} overlaps {other}, which belongs to {name}")
    return wanted


def _team_name(text: str) -> tuple[str, str]:
    organisation, slash, team = text.partition("/")
    if not slash:
        raise Refusal(400, f"a team is written ORGANISATION/TEAM, unlike {text!r}")
    return _checked_name(organisation), f"{_checked_name(organisation)}/{_checked_name(team)}"


def _checked_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,48}[a-z0-9])?", text.lower()):
        raise Refusal(400, f"{text!r} cannot name an organisation or a team: use letters, digits and -")
    return text.lower()
