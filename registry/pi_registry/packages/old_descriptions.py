"""Describing again a release that an earlier registry described, so that its page omits nothing."""

import tempfile
from collections.abc import Iterable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from sqlalchemy import select, update

from pi_common.archives import unpack
from pi_registry.inspection.archive_files import local_copy
from pi_registry.inspection.contents import FORMAT, describe_contents, with_commands_of
from pi_registry.inspection.distributions import LIMITS
from pi_registry.packages.catalog import update_search_entry
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database
from pi_registry.storage.tables import files, releases
from pi_sdk.errors import PiError


def current_description(database: Database, blobs: Blobs, name: str, version: str) -> dict[str, Any] | None:
    """Return what a release holds, or None if it has no wheel. An outdated description is first made again.

    Access is not checked. If no host could read any of its wheels today, the old description stays.
    """
    key = {"project": name, "version": version}
    wheels = select(files.c.sha256).filter_by(**key).where(files.c.filename.endswith(".whl"))
    with database.reading() as db:
        old: dict[str, Any] | None = db.scalar(select(releases.c.contents).filter_by(**key))
        if old is None or not is_outdated(old):
            return old
        digests = db.scalars(wheels.order_by(files.c.published, files.c.filename)).all()
    each_wheel = list(_descriptions(blobs, digests))
    new = reduce(with_commands_of, each_wheel) if each_wheel else old | {"format": FORMAT}
    with database.writing() as db:
        stored: dict[str, Any] = db.execute(select(releases.c.contents).filter_by(**key)).scalar_one()
        if not is_outdated(stored):  # another request was quicker, and a wheel may have been added since
            return stored
        db.execute(update(releases).filter_by(**key).values(contents=new))
        update_search_entry(db, name)
    return new


def is_outdated(description: dict[str, Any]) -> bool:
    """Say whether a description was made by an earlier registry, which understood less of a wheel."""
    return bool(description.get("format", 1) < FORMAT)


def _descriptions(blobs: Blobs, digests: Iterable[str]) -> Iterator[dict[str, Any]]:
    for sha256 in digests:
        with local_copy(blobs, sha256) as content, tempfile.TemporaryDirectory() as scratch:
            top = Path(scratch).resolve() / "unpacked"
            try:
                unpack(content, top, is_wheel=True, limits=LIMITS)
                yield describe_contents(top)
            except (PiError, ValueError):
                continue
