"""The mirror's copy of each Python index: the files of every release that is out, and of its tree."""

from typing import Any

from packaging.metadata import parse_email
from sqlalchemy import Connection, select

from pi_common.mirrors import ANY_INDEX
from pi_registry.accounts import ids
from pi_registry.accounts.tokens import Principal
from pi_registry.mirror.files import parts_query, visible_parts
from pi_registry.packages.catalog import IS_OUT
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import mirror_files, mirror_parts, mirrored, releases


def links(db: Connection, caller: Principal, index: str, name: str) -> list[dict[str, Any]]:
    """List the files of a project that came from one index, as PEP 691 has them.

    A file is yanked when every release that brings it is. Raises a 404 if there is none.
    """
    column, id_ = mirror_parts.c.python_index, f"pypi:{name}"
    from_there = column.is_not(None) if index == ANY_INDEX else column == index
    parts = visible_parts(db, caller, parts_query().where(mirror_parts.c.package == id_, from_there))
    if not parts:
        ids.require_of_the_mirror(db, caller, "read")
        raise Refusal(404, f"the mirror has no package {name}")
    described = {each: _any_metadata(db, id_, each) for each in {part.package_version for part in parts}}
    pythons = {each: parse_email(text or b"")[0].get("requires_python") for each, text in described.items()}
    found = {}
    for part in sorted(parts, key=lambda part: part.yanked is None):  # so that one that is not yanked counts
        found[part.filename] = {
            "filename": part.filename,
            "url": f"../../../files/{part.key}/{part.filename}",
            "hashes": dict([part.key.split("-")]),
            "upload-time": part.published,
            "requires-python": pythons[part.package_version],
            "core-metadata": part.filename.endswith(".whl") and bool(described[part.package_version]),
            "yanked": part.yanked is not None and (part.yanked or True),
        }
    return [found[filename] for filename in sorted(found)]


def metadata(db: Connection, caller: Principal, key: str) -> bytes:
    """Return a wheel's metadata. For a platform whose wheel is not kept, another wheel's stands in."""
    for part in visible_parts(db, caller, parts_query().where(mirror_parts.c.key == key)):
        own: bytes | None = db.scalar(select(mirror_files.c.core_metadata).filter_by(key=key))
        if found := own or _any_metadata(db, part.package, part.package_version):
            return found
    raise Refusal(404, f"the mirror has no metadata of {key}")


def _any_metadata(db: Connection, id_: str, version: str) -> bytes | None:
    keys = select(mirror_parts.c.key).select_from(mirror_parts.join(mirrored).join(releases)).where(IS_OUT)
    keys = keys.where(mirror_parts.c.package == id_, mirror_parts.c.package_version == version)
    query = select(mirror_files.c.core_metadata).where(mirror_files.c.key.in_(keys))
    found: bytes | None = db.scalar(query.where(mirror_files.c.core_metadata.is_not(None)).limit(1))
    return found
