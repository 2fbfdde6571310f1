"""Reading what the registry offers: search, and all that is known of one package."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from sqlalchemy import ColumnElement, Connection, bindparam, case, func, or_, select, update

from pi_common.ranges import parse_index_source, specifier
from pi_registry.accounts import access
from pi_registry.accounts.tokens import Principal
from pi_registry.inspection.contents import KINDS
from pi_registry.packages.advisories import affecting, records_of
from pi_registry.refusal import Refusal
from pi_registry.signing import signatures
from pi_registry.storage.database import timestamp
from pi_registry.storage.tables import advisories, files, projects, releases
from pi_sdk.errors import PiError
from pi_sdk.text import printable

WITHHELD = ("held", "rejected")  # the states of review in which a release is in no index
_MAX_TERMS = 10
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
    """List a package's files, oldest version first, each with the state of its release and package.

    Access is not checked. Raises a 404 if there are none.
    """
    rows = [row for row in db.execute(_FILES, {"name": name}) if withheld or row.review not in WITHHELD]
    if not rows:
        raise access.missing(name)
    return sorted(rows, key=lambda row: (Version(row.version), row.filename))


def versions_of(db: Connection, name: str) -> dict[str, str | None]:
    """Map each version that is not withheld to why it was yanked, or to None if it was not."""
    rows = db.execute(select(releases.c.version, releases.c.yanked).filter_by(project=name).where(IS_OUT))
    return {row.version: row.yanked for row in rows}


def latest(versions: Mapping[str, str | None]) -> str:
    """Pick the newest of `versions_of`, preferring one that is not yanked, and then one that is final."""
    return max(versions, key=lambda v: (versions[v] is None, not Version(v).is_prerelease, Version(v)))


def _as_first_written(known: Collection[str], version: str) -> str | None:
    """Find a version among those known. 1.0 and 1.0.0 are one release."""
    with suppress(ValueError):
        return next((text for text in known if Version(text) == Version(version)), None)
    return None


def stored_version(db: Connection, name: str, version: str) -> str | None:
    """Return a version as the database spells it, or None if there is no such release."""
    return _as_first_written(db.scalars(select(releases.c.version).filter_by(project=name)).all(), version)


def require_release(db: Connection, name: str, version: str) -> str:
    """Return a version as the database spells it. Raises a 404 if there is no such release."""
    found = stored_version(db, name, version)
    if found is None:
        raise Refusal(404, f"{name} has no release {version}")
    return found


def choose(versions: Mapping[str, str | None], want: str) -> str | None:
    """Pick what an installer would take for a version or a range. Only an exact version may be yanked."""
    with suppress(PiError):
        wanted = SpecifierSet(specifier(want))
        is_exact = any(each.operator in ("==", "===") and "*" not in each.version for each in wanted)
        offered = [version for version, yanked in versions.items() if yanked is None or is_exact]
        return max(wanted.filter(offered), key=Version, default=None)
    return None


def search(
    db: Connection, caller: Principal, text: str, kind: str | None, limit: int, offset: int = 0
) -> dict[str, Any]:
    """Return a page of the packages that have every word, with their total.

    Names that match come first, then the newest. The deprecated come last.
    """
    found = re.findall(r'["“”]([^"“”]*)["“”]|([^\s"“”]+)', printable(" ".join(text.lower().split())))
    terms = [(phrase.strip(), word) for phrase, word in found if word or phrase.strip()][:_MAX_TERMS]
    wanted = [access.listed(db, caller), *(_matches(*term) for term in terms)]
    if kind:
        wanted.append(projects.c.kinds.contains(f" {kind} "))
    name = "-".join(phrase or word for phrase, word in terms).replace(" ", "-")
    rank = case((projects.c.name == name, 0), (projects.c.name.contains(name, autoescape=True), 1), else_=2)
    order = (projects.c.deprecated.is_not(None), rank, projects.c.updated.desc(), projects.c.name)
    shown = projects.c["name", "version", "summary", "kinds", "signed", "deprecated", "updated", "visibility"]
    rows = db.execute(select(*shown).where(*wanted).order_by(*order).limit(limit).offset(offset)).mappings()
    return {
        "packages": [
            {**row, "kinds": row["kinds"].split(), "updated": timestamp(row["updated"]), **_warnings(db, row)}
            for row in rows.all()
        ],
        "total": db.scalar(select(func.count()).select_from(projects).where(*wanted)),
    }


def _matches(phrase: str, word: str) -> ColumnElement[bool]:
    """A word also finds its singular, and the packages of the kind that it names."""
    if phrase:
        return projects.c.words.contains(phrase, autoescape=True)
    singular = re.sub(r"(?<=[a-z]{2}[a-rt-z])s$", "", word)
    kind = {"librarie": "library", "tool": "extension"}.get(singular, singular)
    of_kind = [projects.c.kinds.contains(f" {kind} ")] if kind in KINDS else []
    return or_(projects.c.words.contains(singular, autoescape=True), *of_kind)


def _warnings(db: Connection, card: Any) -> dict[str, Any]:
    versions, records = versions_of(db, card["name"]), records_of(db, card["name"])
    return {
        "yanked": versions.get(card["version"]),
        "advisories": [record["id"] for record in affecting(records, card["version"])],
        "yanked_versions": sorted((v for v in versions if versions[v] is not None), key=Version),
        "advised_versions": sorted((v for v in versions if affecting(records, v)), key=Version),
    }


def package(db: Connection, caller: Principal, name: str, version: str | None = None) -> dict[str, Any]:
    """Return all that is shown of a package at one release, which is the latest unless `version` is given.

    `version` may be a range, or the start of a version. Raises unless the caller may read the package.
    """
    ownership = access.require(db, caller, "read", name)
    rows = files_of(db, name, withheld=access.may(caller, "preview", ownership))
    records = records_of(db, name)
    first = {row.version: row for row in sorted(rows, key=lambda row: -row.published)}
    versions = {row.version: row.yanked for row in reversed(rows)}
    out = {each: yanked for each, yanked in versions.items() if first[each].review not in WITHHELD}
    newest = latest(out or versions)
    found = version and (
        _as_first_written(versions, version) or choose(out, version) or choose(out, f"{version}.*")
    )
    if version and not found:
        raise Refusal(404, f"{name} has no release {version}")
    version = found or newest
    release = db.execute(select(releases).filter_by(project=name, version=version)).one()
    # A yanked release is no baseline: what it brought in would pass as unchanged.
    older = {each: yanked for each, yanked in out.items() if Version(each) < Version(version)}
    return {
        "name": name,
        "version": version,
        "latest": newest,
        "previous": latest(older) if older else None,
        "published": timestamp(release.published),
        "yanked": release.yanked,
        "deprecated": rows[0].deprecated,
        "owners": ownership.owners,
        "organisation": ownership.organisation,
        "team": ownership.team,
        "visibility": ownership.visibility,
        "review": release.review
        and {"state": release.review, "by": release.reviewer, "note": release.review_note},
        **release.about,
        "contents": release.contents,
        "files": [
            {key: getattr(row, key) for key in ("filename", "sha256", "size", "signers", "user")}
            | {"reviewers": [s for s in signatures.added_to(db, row.filename) if s["role"] == "reviewer"]}
            for row in rows
            if row.version == version
        ],
        "advisories": records,
        "versions": [
            {
                "version": each,
                "published": timestamp(first[each].published),
                "yanked": yanked,
                "review": first[each].review,
                "advisories": [record["id"] for record in affecting(records, each)],
            }
            for each, yanked in versions.items()
        ],
    }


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


def bundle_member(db: Connection, caller: Principal, source: str) -> dict[str, Any]:
    """Say what installing one member of a bundle would give today. A hidden one seems absent."""
    parsed = parse_index_source(source)
    if not parsed:
        return {"source": source, "problem": "From outside this registry"}
    name, _, want = parsed
    ownership = access.ownership_of(db, name)
    if not (ownership and ownership.is_listed and access.may(caller, "read", ownership)):
        return {"source": source, "problem": "Not found in this registry, so it must come from another index"}
    versions = versions_of(db, name)
    version = choose(versions, want)
    if not version:
        return {"source": source, "name": name, "problem": "No release here satisfies this"}
    about = db.execute(select(releases.c.about).filter_by(project=name, version=version)).scalar_one()
    return {
        "source": source,
        "name": name,
        "version": version,
        "summary": about["summary"],
        "yanked": versions[version],
        "deprecated": db.scalar(select(projects.c.deprecated).filter_by(name=name)),
        "advisories": affecting(records_of(db, name), version),
    }


def update_search_entry(db: Connection, name: str) -> None:
    """Copy what search reads from a package's latest release into its row of `projects`."""
    versions = versions_of(db, name)
    if not versions:
        return
    key = {"project": name, "version": latest(versions)}
    release = db.execute(select(releases).filter_by(**key)).one()
    about, contents = release.about, release.contents or {"kinds": ["library"]}
    things = [
        thing
        for kind in ("tools", "commands", "skills", "prompts", "themes", "pluginCommands", "servers")
        for thing in contents.get(kind, ())
    ]
    words = [name, about["summary"], *about["keywords"], *(f"{t['name']} {t['description']}" for t in things)]
    summary = {
        "version": release.version,
        "summary": about["summary"],
        "kinds": f" {' '.join(contents['kinds'])} ",
        "words": " ".join(words).lower()[:20_000],
        "signed": all(db.scalars(select(files.c.signers).filter_by(**key)).all()),
        "updated": release.published,
    }
    db.execute(update(projects).filter_by(name=name).values(summary))
