"""Releases that wait for a second person."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select, update

from pi_registry.accounts import access
from pi_registry.accounts.tokens import Principal
from pi_registry.packages import catalog
from pi_registry.refusal import Refusal
from pi_registry.storage.database import timestamp
from pi_registry.storage.tables import files, projects, releases
from pi_sdk.text import printable


def decide(
    db: Connection,
    caller: Principal,
    name: str,
    version: str,
    digests: Sequence[str],
    note: str,
    *,
    approve: bool,
) -> None:
    """Approve or reject a release that is withheld. Nobody may approve their own.

    `digests` are of the files that the reviewer saw, so that none added since is approved unseen.
    """
    access.require(db, caller, "review", name)
    key = {"project": name, "version": catalog.require_release(db, name, version)}
    state = db.scalar(select(releases.c.review).filter_by(**key))
    wanted = "approved" if approve else "rejected"
    if state == wanted:
        return
    if state not in catalog.WITHHELD:
        raise Refusal(409, f"{name} {key['version']} is already out; to take it back, yank it")
    rows = db.execute(select(files.c.sha256, files.c.user).filter_by(**key)).all()
    if approve and caller.user in [row.user for row in rows]:
        raise Refusal(403, f"{caller.user} published {name} {key['version']}, so another must approve it")
    if approve and set(digests) != {row.sha256 for row in rows}:
        raise Refusal(
            409, f"the files of {name} {key['version']} are not those that you reviewed; look again"
        )
    fields = {"review": wanted, "reviewer": caller.user, "review_note": printable(note)}
    db.execute(update(releases).filter_by(**key).values(fields))
    details = {
        "version": key["version"],
        "sha256": sorted(row.sha256 for row in rows),
        "note": printable(note),
    }
    caller.log(db, "approve" if approve else "reject", name, **details)
    catalog.update_search_entry(db, name)


def waiting(db: Connection, caller: Principal) -> list[dict[str, Any]]:
    """List the held releases that the caller may look at, oldest first."""
    query = select(releases.c.project, releases.c.version, releases.c.published, *access.OWNERSHIP)
    rows = db.execute(query.join(projects).where(releases.c.review == "held").order_by("published")).all()
    return [
        {
            "name": name,
            "version": version,
            "published": timestamp(published),
            "publishers": sorted(
                set(db.scalars(select(files.c.user).filter_by(project=name, version=version)))
            ),
        }
        for name, version, published, *ownership in rows
        if access.may(caller, "preview", access.Ownership(name, *ownership))
    ]
