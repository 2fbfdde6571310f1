"""Answering OSV's query: which advisories affect a release of a Python or npm package, or a commit."""

from typing import Any

from packaging.version import Version
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from pi_registry.accounts import ids, names
from pi_registry.accounts.tokens import Principal
from pi_registry.packages.advisories import OsvPackage, affecting, readable_records
from pi_registry.packages.listing import Listed, releases_of
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import advisories


class OsvQuery(BaseModel):
    """A package, and perhaps a version, or else a commit, whose advisories are wanted."""

    package: OsvPackage | None = None
    version: str | None = None
    commit: str | None = Field(None, pattern=r"^[0-9a-f]{40}$")


def answer(db: Connection, caller: Principal, query: OsvQuery) -> list[Any]:
    """List the advisories that apply, among those that the caller may read."""
    if query.commit:
        return _about_commit(db, caller, query, query.commit)
    if not query.package or query.package.ecosystem not in ("PyPI", "npm") or "\0" in query.package.name:
        return []
    known_as, version = [f"npm:{query.package.name}"], query.version
    if query.package.ecosystem == "PyPI":
        name = names.canonical(query.package.name)
        known_as = [name, f"pypi:{name}"]
        try:
            version = version and str(Version(version))
        except ValueError as error:
            raise Refusal(400, str(error)) from None
    records = [record for name in known_as for record in readable_records(db, caller, name)]
    return affecting(records, version) if version else records


def _about_commit(db: Connection, caller: Principal, query: OsvQuery, commit: str) -> list[Any]:
    """A package's id narrows the answer to that package and its repository.

    A commit alone says nothing of its repository, so then it must be mirrored, or be listed in the record.
    """
    if query.package and query.package.name.startswith("git:") and "\0" not in query.package.name:
        id_ = query.package.name
        tags = [query.version] if query.version else []
        tags += [tag for each in _copies(db, [id_], commit) for tag in each.names[1:]]
        return affecting(readable_records(db, caller, id_), commit, *tags)
    of_git = select(advisories.c.project).where(advisories.c.project.startswith("git:")).distinct()
    found = []
    for name in db.scalars(of_git).all():
        copies = _copies(db, ids.within(db, name), commit)
        tags = [tag for each in copies for tag in each.names[1:]]
        for record in affecting(readable_records(db, caller, name), commit, *tags):
            if (copies or commit[:7] in str(record["affected"])) and record not in found:
                found.append(record)
    return found


def _copies(db: Connection, packages: list[str], commit: str) -> list[Listed]:
    return [each for id_ in packages for each in releases_of(db, id_) if each.names[0] == commit]
