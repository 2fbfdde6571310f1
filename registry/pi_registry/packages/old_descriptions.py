"""Describing again a release that an earlier registry described, so that its page tells as much."""

from contextlib import suppress
from typing import Any

from sqlalchemy import update

from pi_registry.inspection.archive_files import local_copy
from pi_registry.inspection.contents import FORMAT
from pi_registry.inspection.distributions import read_distribution
from pi_registry.packages.releases import summarise
from pi_registry.refusal import Refusal
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database
from pi_registry.storage.tables import releases


def described(database: Database, blobs: Blobs, package: dict[str, Any]) -> dict[str, Any]:
    """`package` is as `catalog.package` gives it. A wheel that would now be refused keeps its description."""
    if not (contents := package["contents"]) or contents.get("format", 1) >= FORMAT:
        return package
    wheel = next(file for file in package["files"] if file["filename"].endswith(".whl"))
    with local_copy(blobs, wheel["sha256"]) as content, suppress(Refusal):
        contents = read_distribution(wheel["filename"], content).contents
    contents |= {"format": FORMAT}
    with database.writing() as db:
        key = {"project": package["name"], "version": package["version"]}
        db.execute(update(releases).filter_by(**key).values(contents=contents))
        summarise(db, package["name"])
    return package | {"contents": contents}
