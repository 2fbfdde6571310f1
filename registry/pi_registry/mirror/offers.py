"""What the mirror tells installers and the scheduled command. Only releases that are out are offered."""

from typing import Any

from sqlalchemy import Connection, or_, select

from pi_registry.accounts import access, ids
from pi_registry.accounts.tokens import Principal
from pi_registry.mirror.files import ownership_in, parts_query, require, visible_parts
from pi_registry.packages.catalog import IS_OUT
from pi_registry.packages.listing import WITHHELD
from pi_registry.signing import signatures
from pi_registry.storage.tables import files, mirror_parts, mirrored, projects, releases

_OUT = (
    select(mirrored, releases.c.yanked, projects.c.deprecated, *access.OWNERSHIP)
    .select_from(mirrored.join(releases).join(projects))
    .where(IS_OUT)
    .order_by(mirrored.c.serial)
)


def releases_on_offer(
    db: Connection, caller: Principal, id_: str, *, with_parts: bool
) -> list[dict[str, Any]]:
    """List a package's releases as `OfferedRelease` reads them. `with_parts` adds a repository's folders."""
    wanted = [mirrored.c.project == id_]
    if with_parts:
        wanted.append(mirrored.c.project.startswith(f"{id_}#", autoescape=True))
    rows = [
        row for row in db.execute(_OUT.where(or_(*wanted))) if access.may(caller, "read", ownership_in(row))
    ]
    if not rows:  # so that a lost login is not taken for a release that is gone
        ids.require_of_the_mirror(db, caller, "read")
    offered = []
    for row in rows:
        offered.append(
            row.record | {"refs": row.refs, "yanked": row.yanked, "distributions": [], "public": []}
        )
        if row.deprecated is not None:
            offered[-1]["deprecated"] = row.deprecated or "no reason given"
    return offered


def followed_sources(db: Connection, caller: Principal) -> list[dict[str, str]]:
    """List the sources to ask for newer releases: one for a package's tags, and each range or branch.

    What no reviewer has let out is not followed, since the scheduled command fetches with its own logins.
    Nor is what the caller may not publish. A private name comes with the place that it is from.
    """
    ids.require_of_the_mirror(db, caller, "publish")
    found = {}
    for row in db.execute(_OUT.where(mirrored.c.followed.is_not(None), projects.c.deprecated.is_(None))):
        ownership = ids.ownership_of_id(db, caller, row.project)
        for source in followed_by(row) if access.may(caller, "publish", ownership) else ():
            kind = _kind_followed(row, source)
            key = (row.project, kind, "" if kind == "tag" else source)
            found[key] = {"name": row.project, "source": source, "kind": kind}
            if not row.record["commit"] and row.project not in row.record["public"]:
                found[key]["privateOrigin"] = row.record["origin"]
    return [found[key] for key in sorted(found)]


def followed_by(row: Any) -> list[str]:
    """List the sources under which a row of `mirrored` was asked for."""
    return row.followed.split("\n") if row.followed else []


def _kind_followed(row: Any, source: str) -> str:
    tags = [name for name, ref in row.refs.items() if ref["follows"] == "tag"]
    if row.record["commit"] and any(f"{mark}{tag}#" in f"{source}#" for tag in tags for mark in "@#"):
        return "tag"
    return "server" if row.record["is_server"] else "package"


def signatures_of(db: Connection, caller: Principal, key: str) -> dict[str, list[Any]]:
    """Return a file's signatures as `Signatures` reads them."""
    file, parts = require(db, caller, key)
    out = [part for part in parts if part.review not in WITHHELD]  # one that waits must not break these
    found: dict[str, list[Any]] = {"original": [], "added": []}
    for part in out or parts:
        found["original"] += [each for each in part.signatures if each not in found["original"]]
        own = select(files.c.filename).filter_by(
            project=part.project, version=part.version, sha256=file.sha256
        )
        for filename in db.scalars(own).all():
            bundles = [each["bundle"] for each in signatures.added_to(db, filename, with_bundles=True)]
            if part.project.startswith("git:"):
                found["added"] += [{"approval": bundle} for bundle in bundles]
            else:
                found["added"] += [{"bundle": bundle, "subject": part.filename} for bundle in bundles]
    return found


def is_public(db: Connection, caller: Principal, id_: str) -> bool:
    """Say whether a package or dependency was public each time that it was mirrored."""
    ids.require_of_the_mirror(db, caller, "read")
    query = parts_query(mirror_parts.c.is_public).where(mirror_parts.c.package == id_)
    parts = visible_parts(db, caller, query)
    return bool(parts) and all(part.is_public for part in parts)
