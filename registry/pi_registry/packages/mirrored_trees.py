"""What a page shows of a mirrored release: where it came from, and the tree that came with it."""

from typing import Any

from sqlalchemy import Connection, select

from pi_common.mirrors import MirroredRelease
from pi_registry.accounts.tokens import Principal
from pi_registry.inspection.mirrored import dependencies_of
from pi_registry.packages.advisories import affecting, readable_records
from pi_registry.storage.tables import advisories, mirror_files, mirror_parts, mirrored


def record_of(db: Connection, name: str, version: str) -> MirroredRelease | None:
    """Return a release as it was mirrored, or None if it is the registry's own. Access is not checked."""
    record = db.scalar(select(mirrored.c.record).filter_by(project=name, version=version))
    return MirroredRelease.model_validate(record) if record else None


def stored_files(db: Connection, name: str, version: str) -> dict[str, str]:
    """Map the key of each uploaded part of a release to its SHA-256. Access is not checked."""
    joined = mirror_parts.join(mirrored).join(mirror_files, mirror_files.c.key == mirror_parts.c.key)
    query = select(*mirror_files.c["key", "sha256"]).select_from(joined)
    rows = db.execute(query.where(mirrored.c.project == name, mirrored.c.version == version))
    return {row.key: row.sha256 for row in rows}


def describe(db: Connection, caller: Principal, name: str, version: str) -> dict[str, Any] | None:
    """Describe a release's origin and dependencies, or return None if it is the registry's own."""
    row = db.execute(select(mirrored).filter_by(project=name, version=version)).first()
    if row is None:
        return None
    release = MirroredRelease.model_validate(row.record)
    parts = select(mirror_parts.c.package).filter_by(release=row.serial)
    advised = db.scalars(select(advisories.c.project).where(advisories.c.project.in_(parts)).distinct())
    records = {id_: readable_records(db, caller, id_) for id_ in advised.all()}
    own = select(mirror_parts.c.signatures).filter_by(release=row.serial, package=name)
    return {
        "source": release.source,
        "origin": release.origin,
        "version": release.version,
        "commit": release.commit,
        "refs": sorted(row.refs),
        "submodules": release.submodules,
        "isServer": release.is_server,
        "deprecated": release.deprecated,
        "hasSignatures": any(db.scalars(own)) or any(ref["signatures"] for ref in row.refs.values()),
        "dependencies": [
            {
                "id": each.id,
                "version": each.version,
                "folder": each.folder if each.key else None,
                "hasInstallScript": each.has_install_script,
                "advisories": affecting(records.get(each.id, ()), each.version),
            }
            for each in dependencies_of(release)
        ],
    }
