"""Reading what the registry offers: search, and all that is known of one package."""

from collections.abc import Mapping
from typing import Any

from packaging.version import Version
from sqlalchemy import Connection, bindparam, case, func, select

from pi_registry.advisories import affecting, records_of
from pi_registry.database import timestamp
from pi_registry.names import owners_of
from pi_registry.refusal import Refusal
from pi_registry.tables import files, projects, releases
from pi_sdk.text import printable

_MAX_TERMS = 10
_FILES = (
    select(
        *(column for column in files.c if column.name not in ("core_metadata", "bundle", "provenance")),
        files.c.provenance.is_not(None).label("is_attested"),
        releases.c.yanked,
        projects.c.deprecated,
    )
    .select_from(files.join(releases).join(projects))
    .where(files.c.project == bindparam("name"))
)


def files_of(db: Connection, name: str) -> list[Any]:
    """Oldest version first, each with the state of its release and project."""
    if not (rows := db.execute(_FILES, {"name": name}).all()):
        raise Refusal(404, f"there is no package {name}")
    return sorted(rows, key=lambda row: (Version(row.version), row.filename))


def versions_of(db: Connection, name: str) -> dict[str, str | None]:
    """Each version, and why it was yanked."""
    rows = db.execute(select(releases.c.version, releases.c.yanked).filter_by(project=name))
    return {row.version: row.yanked for row in rows}


def latest(versions: Mapping[str, str | None]) -> str:
    """What an installer would choose."""
    return max(versions, key=lambda v: (versions[v] is None, not Version(v).is_prerelease, Version(v)))


def search(db: Connection, text: str, kind: str | None, limit: int, offset: int = 0) -> dict[str, Any]:
    """Packages that have every word. Names that match come first, then the newest; the deprecated last."""
    terms = printable(text).lower().split()[:_MAX_TERMS]
    wanted = [projects.c.words.contains(term, autoescape=True) for term in terms]
    wanted += [projects.c.kinds.contains(f" {kind} ")] if kind else []
    name = "-".join(terms)
    rank = case((projects.c.name == name, 0), (projects.c.name.contains(name, autoescape=True), 1), else_=2)
    order = (projects.c.deprecated.is_not(None), rank, projects.c.updated.desc(), projects.c.name)
    shown = projects.c["name", "version", "summary", "kinds", "signed", "deprecated", "updated"]
    rows = db.execute(select(*shown).where(*wanted).order_by(*order).limit(limit).offset(offset)).mappings()
    return {
        "packages": [{**r, "kinds": r["kinds"].split(), "updated": timestamp(r["updated"])} for r in rows],
        "total": db.scalar(select(func.count()).select_from(projects).where(*wanted)),
    }


def package(db: Connection, name: str, version: str | None = None) -> dict[str, Any]:
    rows, records = files_of(db, name), records_of(db, name)
    first = {row.version: row for row in sorted(rows, key=lambda row: -row.published)}
    versions = {row.version: row.yanked for row in reversed(rows)}
    version = version or latest(versions)
    if version not in versions:
        raise Refusal(404, f"{name} has no release {version}")
    release = db.execute(select(releases).filter_by(project=name, version=version)).one()
    return {
        "name": name,
        "version": version,
        "latest": latest(versions),
        "published": timestamp(release.published),
        "yanked": release.yanked,
        "deprecated": rows[0].deprecated,
        "owners": owners_of(db, name),
        **release.about,
        "contents": release.contents,
        "files": [
            {key: getattr(row, key) for key in ("filename", "sha256", "size", "signers", "user")}
            for row in rows
            if row.version == version
        ],
        "advisories": records,
        "versions": [
            {
                "version": each,
                "published": timestamp(first[each].published),
                "yanked": yanked,
                "advisories": [record["id"] for record in affecting(records, each)],
            }
            for each, yanked in versions.items()
        ],
    }
