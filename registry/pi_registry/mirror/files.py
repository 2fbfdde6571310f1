"""The mirror's files. Each is known by the hash that locks have for it, and is served with a release."""

import hashlib
import io
import re
import zipfile
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any

from sqlalchemy import Connection, Select, insert, select, update

from pi_common.archives import naming_damage
from pi_registry.accounts import access, ids, organisations
from pi_registry.accounts.access import Ownership
from pi_registry.accounts.tokens import Principal
from pi_registry.inspection.contents import MAX_MEMBER_BYTES
from pi_registry.packages.listing import WITHHELD
from pi_registry.refusal import Refusal
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database
from pi_registry.storage.tables import mirror_files, mirror_parts, mirrored, projects, releases
from pi_sdk.errors import PiError

KEY = r"^(sha1-[0-9a-f]{40}|sha256-[0-9a-f]{64}|sha384-[0-9a-f]{96}|sha512-[0-9a-f]{128})$"


def store(database: Database, blobs: Blobs, caller: Principal, key: str, content: IO[bytes]) -> None:
    """Keep an uploaded file, if it has the hash that `key` says. None is served until a release names it."""
    algorithm, _, expected = key.partition("-")
    if _hash(content, algorithm) != expected:
        raise Refusal(400, "the file does not have the hash that it was sent under")
    sha256 = expected if algorithm == "sha256" else _hash(content, "sha256")
    row: dict[str, Any] = {"sha256": sha256, "size": content.seek(0, io.SEEK_END)}
    with database.reading() as db:
        _admit(db, caller, key, row["size"])
    row["core_metadata"] = _metadata_of_wheel(content)
    content.seek(0)
    blobs.put(row["sha256"], content)
    with database.writing() as db:
        organisation, known = _admit(db, caller, key, row["size"])
        if known is None:
            new = {"key": key, "user": caller.user, "organisation": organisation, "is_runtime": False}
            db.execute(insert(mirror_files).values(**new, **row))
        elif known == row["sha256"]:
            db.execute(update(mirror_files).filter_by(key=key).values(user=caller.user))
        else:
            raise Refusal(409, f"another file has the hash {key}")


def missing(db: Connection, caller: Principal, keys: Collection[str]) -> list[str]:
    """List the files that the caller must upload. A hash alone does not get them one that is hidden."""
    uploaded = select(mirror_files.c.key).where(mirror_files.c.key.in_(keys))
    own = db.scalars(uploaded.where((mirror_files.c.user == caller.user) | mirror_files.c.is_runtime)).all()
    parts = visible_parts(db, caller, parts_query().where(mirror_parts.c.key.in_(uploaded)), withheld=True)
    return sorted({*keys} - {*own} - {part.key for part in parts})


def add_runtime(db: Connection, caller: Principal, keys: Collection[str]) -> list[str]:
    """Serve these files as Pi's libraries or, if some are missing, list those and do nothing."""
    ids.require_of_the_mirror(db, caller, "publish")
    lacking = missing(db, caller, keys)
    change = update(mirror_files).where(mirror_files.c.key.in_(keys), ~mirror_files.c.is_runtime)
    if not lacking and (count := db.execute(change.values(is_runtime=True)).rowcount):
        caller.log(db, "mirror.runtime", files=count)
    return lacking


def parts_query(*more: Any) -> Select[Any]:
    """Begin a query of parts, each with the state of its release and whose that is."""
    of_part = mirror_parts.c["key", "package", "package_version", "filename", "published"]
    of_release = (*releases.c["project", "version", "review", "yanked"], mirrored.c.serial)
    joined = mirror_parts.join(mirrored).join(releases).join(projects)
    return select(*of_part, *of_release, *access.OWNERSHIP, *more).select_from(joined).order_by("serial")


def visible_parts(
    db: Connection, caller: Principal, query: Select[Any], *, withheld: bool = False
) -> list[Any]:
    """Run a `parts_query`, and keep the parts of releases that are out and that the caller may read.

    With `withheld`, publishers and reviewers also get those of releases that are not out.
    """

    def is_visible(row: Any) -> bool:
        if row.review not in WITHHELD:
            return access.may(caller, "read", ownership_in(row))
        return withheld and access.may(caller, "preview", ownership_in(row))

    return list(filter(is_visible, db.execute(query).all()))


def ownership_in(row: Any) -> Ownership:
    """Return whose a release is, from a row with its `project` and the columns of `access.OWNERSHIP`."""
    return Ownership(row.project, row.organisation, row.team, row.visibility)


def require(db: Connection, caller: Principal, key: str) -> tuple[Any, list[Any]]:
    """Return a file's row, and the parts that it is. Raises unless the caller may download it."""
    file = db.execute(select(*mirror_files.c["sha256", "size", "is_runtime"]).filter_by(key=key)).first()
    query = parts_query(mirror_parts.c.signatures).where(mirror_parts.c.key == key)
    parts = visible_parts(db, caller, query, withheld=True)
    if not parts:
        ids.require_of_the_mirror(db, caller, "read")
    if file is None or not (parts or file.is_runtime):
        raise Refusal(404, f"the mirror has no file {key}")
    return file, parts


def _admit(db: Connection, caller: Principal, key: str, size: int) -> tuple[str | None, str | None]:
    """Raise unless the caller may upload a file. Return whose quota it is, and its SHA-256 if it is known."""
    organisation = ids.require_of_the_mirror(db, caller, "publish").organisation
    known = db.scalar(select(mirror_files.c.sha256).filter_by(key=key))
    if known is None:
        organisations.check_quota(db, organisation, size)
    return organisation, known


def _hash(content: IO[bytes], algorithm: str) -> str:
    content.seek(0)
    return str(hashlib.file_digest(content, algorithm).hexdigest())  # type: ignore[call-overload]


def _metadata_of_wheel(content: IO[bytes]) -> bytes | None:
    """Read the metadata that resolvers ask for. A file that is no wheel has none."""
    with suppress(PiError), naming_damage(), zipfile.ZipFile(content) as wheel:
        for member in wheel.infolist():
            is_metadata = re.fullmatch(r"[^/]+\.dist-info/METADATA", member.filename)
            if is_metadata and member.file_size <= MAX_MEMBER_BYTES:
                return wheel.read(member)
    return None
