"""Describing again a release that an earlier registry described, so that its page omits nothing."""

import tempfile
from functools import reduce
from pathlib import Path
from typing import Any

from sqlalchemy import select, update

from pi_common.analysis.behaviour import EDITION, Unseen
from pi_common.archives import unpack
from pi_common.mirrors import MirroredRelease
from pi_registry.inspection.analysing import Unpacked, all_unseen
from pi_registry.inspection.archive_files import local_copy
from pi_registry.inspection.behaviour_tables import merged, stored_form
from pi_registry.inspection.contents import FORMAT, describe_contents, with_other_wheel
from pi_registry.inspection.distributions import LIMITS
from pi_registry.inspection.mirrored import Stored, describe_mirrored
from pi_registry.packages.mirrored_trees import record_of, stored_files
from pi_registry.packages.search import update_search_entry
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database
from pi_registry.storage.tables import files, releases
from pi_sdk.errors import PiError


def current_description(database: Database, blobs: Blobs, name: str, version: str) -> dict[str, Any] | None:
    """Return what a release holds, or None if it has no wheel. An outdated description is first made again.

    Access is not checked. If no host could read any of its wheels today, the old description stays.
    Either way, its behaviour names each wheel that could not be read.
    """
    key = {"project": name, "version": version}
    wheels = (
        select(files.c.filename, files.c.sha256).filter_by(**key).where(files.c.filename.endswith(".whl"))
    )
    with database.reading() as db:
        old: dict[str, Any] | None = db.scalar(select(releases.c.contents).filter_by(**key))
        if old is None or not is_outdated(old):
            return old
        rows = db.execute(wheels.order_by(files.c.published, files.c.filename)).all()
        mirrored, parts = record_of(db, name, version), stored_files(db, name, version)
        archives = db.execute(select(files.c.variant, files.c.filename).filter_by(**key))
        names = {row.variant: row.filename for row in archives}
    if mirrored:
        readings = {min(names.values()): _description_of_mirrored(blobs, mirrored, parts, names)}
    else:
        readings = {filename: _description(blobs, filename, sha256) for filename, sha256 in rows}
    read = [each for each in readings.values() if each]
    kept: dict[str, Any] = old | {"format": FORMAT, "edition": EDITION}
    new = reduce(with_other_wheel, read) if read else kept
    unread = [stored_form(all_unseen(Unseen.UNPARSED), file) for file in readings if not readings[file]]
    new["behaviour"] = merged(*([new["behaviour"]] if read else []), *unread)
    with database.writing() as db:
        stored: dict[str, Any] = db.execute(select(releases.c.contents).filter_by(**key)).scalar_one()
        if not is_outdated(stored):  # another request was quicker, and a wheel may have been added since
            return stored
        db.execute(update(releases).filter_by(**key).values(contents=new))
        update_search_entry(db, name)
    return new


def is_outdated(description: dict[str, Any]) -> bool:
    """Say whether a description was made by an earlier registry, which understood less of a wheel."""
    return bool(description.get("format", 1) < FORMAT or description["edition"] < EDITION)


def _description(blobs: Blobs, filename: str, sha256: str) -> dict[str, Any] | None:
    with local_copy(blobs, sha256) as content, tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch).resolve() / "unpacked"
        try:
            unpack(content, top, is_wheel=True, limits=LIMITS)
            return describe_contents(Unpacked(top), filename)
        except (PiError, ValueError):
            return None


def _description_of_mirrored(
    blobs: Blobs, release: MirroredRelease, stored: Stored, names: dict[str, str]
) -> dict[str, Any] | None:
    try:
        return describe_mirrored(blobs, release, stored, names).contents
    except PiError:
        return None
