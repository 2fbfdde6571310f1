"""Warning of a name that the registry let through, and that still looks like an older package's."""

from collections.abc import Mapping
from typing import Any

from rapidfuzz import process
from rapidfuzz.distance import OSA
from sqlalchemy import Connection, func, select

from pi_common.analysis.behaviour import Suspicion
from pi_common.analysis.lookalikes import lookalike_of
from pi_registry.accounts import access, names
from pi_registry.accounts.tokens import Principal
from pi_registry.storage.tables import projects, releases

_MAX_EDITS = 2  # between two skeletons. One slip can be two edits there, as when it splits `rn`


def older_lookalike(db: Connection, caller: Principal, package: Mapping[str, Any]) -> Suspicion | None:
    """Suspect a package's name if it looks like that of an older one, which the caller may see.

    `package` is as `catalog.package` gives it. The names of its own publisher or organisation do not count.
    """
    name = package["name"]
    for other in _near_names(db, caller, name):
        suspicion = lookalike_of(name, [other])
        if suspicion and _first_published(db, other) <= _first_published(db, name):
            ownership = access.ownership_of(db, other)
            if ownership and not _is_from_the_same_people(package, ownership):
                return suspicion
    return None


def _near_names(db: Connection, caller: Principal, name: str) -> list[str]:
    """Narrow the names that the caller may see to the few that are worth the shared comparison."""
    own = names.skeleton(name).replace("5", "s")  # the comparison takes these two for one as well
    is_as_long = func.length(projects.c.skeleton).between(len(own) - _MAX_EDITS, len(own) + _MAX_EDITS)
    query = select(projects.c.name, func.replace(projects.c.skeleton, "5", "s"))
    rows = db.execute(query.where(access.listed(db, caller), is_as_long)).all()
    skeletons = {row[0]: row[1] for row in rows}
    near = process.extract(own, skeletons, scorer=OSA.distance, score_cutoff=_MAX_EDITS, limit=None)
    return sorted(other for _, _, other in near)


def _first_published(db: Connection, name: str) -> int:
    return db.scalar(select(func.min(releases.c.published)).where(releases.c.project == name)) or 0


def _is_from_the_same_people(package: Mapping[str, Any], other: access.Ownership) -> bool:
    if other.organisation:
        return bool(other.organisation == package["organisation"])
    # It goes by who uploaded the files, as an owner can make anyone an owner without asking.
    return all(file["user"] in other.owners for file in package["files"])
