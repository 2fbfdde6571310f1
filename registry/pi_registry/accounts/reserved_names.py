"""What the index answers for a name that it does not serve to the caller.

An installer that is told "no such package" asks its next index, where anyone may have taken the name. So
the answer for an organisation's name says not to. Under a prefix it is the same for every name, whether
a package has it or not, and so it gives none away.
"""

from sqlalchemy import Connection, select

from pi_common.indexes import RESERVED_HEADER, name_digest
from pi_registry.accounts.tokens import Principal
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import organisations, projects, teams


def owned_prefixes(db: Connection) -> dict[str, str]:
    """Map each prefix of an organisation or of one of its teams to that organisation."""
    rows = [
        *db.execute(select(organisations.c.name, organisations.c.prefixes)),
        *db.execute(select(teams.c.organisation, teams.c.prefixes)),
    ]
    return {prefix: organisation for organisation, prefixes in rows for prefix in prefixes}


def organisation_of(db: Connection, name: str) -> str:
    """Return the organisation that a package belongs to, or "" if none does."""
    return db.scalar(select(projects.c.organisation).filter_by(name=name)) or ""


def reservations(db: Connection, member_of: tuple[str, ...]) -> dict[str, list[str]]:
    """List the digests of all owned prefixes, and of these organisations' packages outside them.

    An installer reads this to keep those names from the indexes that it would ask before this one.
    """
    prefixes = owned_prefixes(db)
    starts = tuple(f"{prefix}-" for prefix in prefixes)
    own = projects.c.organisation.in_(member_of) & ~projects.c.name.contains(":")  # and not mirrored
    names = db.scalars(select(projects.c.name).where(own))
    return {
        "prefixes": sorted(map(name_digest, prefixes)),
        "names": sorted(name_digest(name) for name in names if not f"{name}-".startswith(starts)),
    }


def reservation(caller: Principal, name: str, prefixes: dict[str, str], organisation: str) -> Refusal | None:
    """Return the answer that keeps an installer from looking elsewhere, or None if the name is free.

    Members get 403, at which uv stops too. All others get 404, as for any package that they cannot see.
    """
    holders = {holder for prefix, holder in prefixes.items() if f"{name}-".startswith(f"{prefix}-")}
    headers = {RESERVED_HEADER: "true"}
    if {*holders, organisation} & caller.roles.keys():
        message = f"{name} is a name of your organisation's, and has no release that you may install"
        return Refusal(403, message, headers)
    if holders:
        return Refusal(404, f"there is no package {name}", headers)
    return None
