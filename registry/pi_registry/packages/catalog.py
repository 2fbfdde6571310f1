"""Reading what the registry offers: a package's releases and files, and all that is known of one."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from pi_registry.accounts import access
from pi_registry.accounts.ids import is_id
from pi_registry.accounts.tokens import Principal
from pi_registry.packages import decisions, mirrored_trees, versions
from pi_registry.packages.advisories import affecting, records_of
from pi_registry.packages.listing import WITHHELD, Listed, releases_of
from pi_registry.refusal import Refusal
from pi_registry.signing import signatures
from pi_registry.storage.database import timestamp
from pi_registry.storage.tables import advisories, files, projects, releases

# A release is out unless it is withheld.
IS_OUT = func.coalesce(releases.c.review, "").not_in(WITHHELD)
_FILES = (
    select(
        *(
            column
            for column in files.c
            if column.name not in ("core_metadata", "bundle", "provenance", "members")
        ),
        files.c.provenance.is_not(None).label("is_attested"),
        releases.c.yanked,
        releases.c.review,
        projects.c.deprecated,
        *access.OWNERSHIP,
        select(advisories.c.id).where(advisories.c.project == files.c.project).exists().label("is_advised"),
    )
    .select_from(files.join(releases).join(projects))
    .where(files.c.project == bindparam("name"))
)


def files_of(db: Connection, name: str, *, withheld: bool = False) -> list[Any]:
    """List a package's files, oldest version first for the index, each with the state of its release.

    Access is not checked. Raises a 404 if there are none.
    """
    rows = [row for row in db.execute(_FILES, {"name": name}) if withheld or row.review not in WITHHELD]
    if not rows:
        raise access.missing(name)
    return sorted(rows, key=lambda row: (versions.sort_key(row.version), row.filename))


def versions_of(db: Connection, name: str) -> dict[str, str | None]:
    """Map each version that is not withheld, oldest first, to why it was yanked, or to None."""
    return {each.version: each.yanked for each in releases_of(db, name) if each.is_out}


def stored_version(db: Connection, name: str, version: str) -> str | None:
    """Return a version as the database spells it, or None if there is no such release."""
    return versions.find(db.scalars(select(releases.c.version).filter_by(project=name)).all(), version)


def require_release(db: Connection, name: str, version: str) -> str:
    """Return a version as the database spells it. Raises a 404 if there is no such release."""
    found = stored_version(db, name, version)
    if found is None:
        raise Refusal(404, f"{name} has no release {version}")
    return found


def package(db: Connection, caller: Principal, name: str, version: str | None = None) -> dict[str, Any]:
    """Return all that is shown of a package at one release, which is the latest unless `version` is given.

    `version` may be a range, or the start of a version. Raises unless the caller may read the package.
    """
    ownership = access.require(db, caller, "read", name)
    is_insider = access.may(caller, "preview", ownership)
    rows = files_of(db, name, withheld=is_insider)
    records = records_of(db, name)
    first = {row.version: row for row in sorted(rows, key=lambda row: -row.published)}
    listed = [each for each in releases_of(db, name) if each.version in first]
    known = {each.version: each.yanked for each in listed}
    out = {each.version: each.yanked for each in listed if each.is_out}
    newest = versions.latest(out or known)
    found = _meant_by(name, listed, version) if version else newest
    if not found:
        raise Refusal(404, f"{name} has no release {version}")
    version = found
    release = db.execute(select(releases).filter_by(project=name, version=version)).one()
    # A yanked release is no baseline: what it brought in would pass as unchanged.
    earlier = listed[: list(known).index(version)]
    older = {each.version: None for each in earlier if each.is_out and each.yanked is None}
    return {
        "name": name,
        "version": version,
        "latest": newest,
        "previous": versions.latest(older) if older else None,
        "published": timestamp(release.published),
        "yanked": release.yanked,
        "deprecated": rows[0].deprecated,
        "owners": ownership.owners,
        "organisation": ownership.organisation,
        "team": ownership.team,
        "visibility": ownership.visibility,
        "review": _review(db, release, is_insider=is_insider),
        **release.about,
        "dependencies": _dependencies(release),
        "contents": release.contents,
        "files": [
            {
                key: getattr(row, key)
                for key in ("filename", "sha256", "size", "signers", "user", "requires_python")
            }
            | {"reviewers": [s for s in signatures.added_to(db, row.filename) if s["role"] == "reviewer"]}
            for row in rows
            if row.version == version
        ],
        "advisories": records,
        "versions": [
            {
                "version": each.version,
                "published": timestamp(first[each.version].published),
                "yanked": each.yanked,
                "review": each.review,
                "advisories": [record["id"] for record in affecting(records, *each.names)],
            }
            for each in reversed(listed)
        ],
        "mirror": mirrored_trees.describe(db, caller, name, version),
    }


def _meant_by(name: str, listed: Sequence[Listed], want: str) -> str | None:
    """Find the release that a version or a range means. Only its own name means one that is withheld."""
    exact = versions.find([each.version for each in listed], want)
    out = {each.version: each.yanked for each in listed if each.is_out}
    if exact or not is_id(name):
        return exact or versions.choose(out, want) or versions.choose(out, f"{want}.*")
    is_git = name.startswith("git:")  # whose commits and tags are as exact as its versions
    meant = {
        each.version: each.yanked for each in listed if (each.is_out or is_git) and each.is_meant_by(want)
    }
    return versions.latest(meant) if meant else None


def _review(db: Connection, release: Any, *, is_insider: bool) -> dict[str, Any] | None:
    """Describe a release's review. Its notes and earlier decisions are only for publishers and reviewers."""
    if not release.review:
        return None
    return {
        "state": release.review,
        "by": release.reviewer,
        "note": release.review_note if is_insider else None,
        "decisions": decisions.made_on(db, release.project, release.version) if is_insider else [],
    }


def _dependencies(release: Any) -> list[str]:
    """List what any file of a release depends on. Its `about` is of the first file alone."""
    of_wheels = (release.contents or {}).get("dependencies", ())
    return list(dict.fromkeys([*release.about["dependencies"], *of_wheels]))


def require_file(db: Connection, caller: Principal, name: str, filename: str) -> tuple[Any, bool]:
    """Return a file's row, and whether it is public. Raises a 404 unless the caller may download it."""
    query = select(files.c.sha256, files.c.size, files.c.version, releases.c.review).join(releases)
    row = db.execute(query.where(files.c.project == name, files.c.filename == filename)).first()
    ownership = access.ownership_of(db, name) if row else None
    if row and ownership:
        is_out = row.review not in WITHHELD
        if access.may(caller, "read" if is_out else "preview", ownership):
            return row, is_out and ownership.is_public
    raise Refusal(404, f"there is no file {filename}")
