"""Searching packages, and keeping what search reads of each up to date."""

import re
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, or_, select, update

from pi_registry.accounts import access
from pi_registry.accounts.ids import is_id
from pi_registry.accounts.tokens import Principal
from pi_registry.inspection.contents import KINDS
from pi_registry.packages import catalog, versions
from pi_registry.packages.advisories import affecting, records_of
from pi_registry.packages.listing import releases_of
from pi_registry.packages.mirrored_trees import record_of
from pi_registry.storage import full_text
from pi_registry.storage.database import timestamp
from pi_registry.storage.tables import files, projects, releases
from pi_sdk.text import printable

_MAX_TERMS = 10
_ENTRY = ("version", "summary", "kinds", "words", "signed", "updated")  # the columns of `projects` kept here


def search(
    db: Connection, caller: Principal, text: str, kind: str | None, limit: int, offset: int = 0
) -> dict[str, Any]:
    """Return a page of the packages that have every word, with their total.

    Names that match come first, then the newest. The deprecated come last.
    """
    found = re.findall(r'["“”]([^"“”]*)["“”]|([^\s"“”]+)', printable(" ".join(text.lower().split())))
    terms = [(phrase.strip(), word) for phrase, word in found if word or phrase.strip()][:_MAX_TERMS]
    wanted = [access.listed(db, caller), *(_matches(db, *term) for term in terms)]
    if kind:
        wanted.append(projects.c.kinds.contains(f" {kind} "))
    name = "-".join(phrase or word for phrase, word in terms).replace(" ", "-")
    rank = case((projects.c.name == name, 0), (projects.c.name.contains(name, autoescape=True), 1), else_=2)
    order = (projects.c.deprecated.is_not(None), rank, projects.c.updated.desc(), projects.c.name)
    shown = projects.c["name", "version", "summary", "kinds", "signed", "deprecated", "updated", "visibility"]
    rows = db.execute(select(*shown).where(*wanted).order_by(*order).limit(limit).offset(offset)).mappings()
    return {
        "packages": [
            {**row, "kinds": row["kinds"].split(), "updated": timestamp(row["updated"])}
            | _warnings(db, row)
            | _origin(db, row)
            for row in rows.all()
        ],
        "total": db.scalar(select(func.count()).select_from(projects).where(*wanted)),
    }


def _matches(db: Connection, phrase: str, word: str) -> ColumnElement[bool]:
    """Match a phrase as it stands, and a word in any of its forms, inside another, or as a kind."""
    if phrase:
        return projects.c.words.contains(phrase, autoescape=True)
    singular = re.sub(r"(?<=[a-z]{2}[a-rt-z])s$", "", word)  # a stemmer may keep the s of "pdfs"
    ways = [projects.c.words.contains(singular, autoescape=True)]
    if re.fullmatch(r"\w+(-\w+)*", word):  # full-text search would take "c++" for "c"
        ways.append(full_text.has_form_of(db, word))
    kind = {"librarie": "library", "tool": "extension"}.get(singular, singular)
    if kind in KINDS:
        ways.append(projects.c.kinds.contains(f" {kind} "))
    return or_(*ways)


def _warnings(db: Connection, card: Any) -> dict[str, Any]:
    offered = [each for each in releases_of(db, card["name"]) if each.is_out]
    records = records_of(db, card["name"])
    shown = [each for each in offered if each.version == card["version"]]
    return {
        "yanked": next((each.yanked for each in shown), None),
        "advisories": [record["id"] for each in shown for record in affecting(records, *each.names)],
        "yanked_versions": [each.version for each in offered if each.yanked is not None],
        "advised_versions": [each.version for each in offered if affecting(records, *each.names)],
    }


def _origin(db: Connection, card: Any) -> dict[str, Any]:
    """For a mirrored package, give the source that installs it, and its version at that source."""
    release = record_of(db, card["name"], card["version"]) if is_id(card["name"]) else None
    if release is None:
        return {}
    return {"source": release.source if release.commit else release.id, "source_version": release.version}


def update_search_entry(db: Connection, name: str) -> None:
    """Copy what search reads from a package's latest release into its row of `projects`."""
    offered = catalog.versions_of(db, name)
    if not offered:  # none is approved yet, or the last approval was taken back
        db.execute(update(projects).filter_by(name=name).values(dict.fromkeys(_ENTRY)))
        return
    key = {"project": name, "version": versions.latest(offered)}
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
