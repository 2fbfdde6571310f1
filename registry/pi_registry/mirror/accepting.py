"""Taking in a release from elsewhere. With its tree it is one release, held and reviewed as any other."""

import hashlib
import json
import re
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from typing import Any

from sqlalchemy import Connection, insert, select, update

from pi_common.mirrors import File, MirroredRelease, SignedFile, file_key
from pi_registry.accounts import access, ids, organisations
from pi_registry.accounts.tokens import Principal
from pi_registry.inspection.mirrored import Description, dependencies_of, describe_mirrored
from pi_registry.mirror import parts
from pi_registry.mirror.files import missing
from pi_registry.mirror.offers import followed_by
from pi_registry.packages import versions
from pi_registry.packages.search import update_search_entry
from pi_registry.refusal import Refusal
from pi_registry.settings import RegistrySettings
from pi_registry.signing import verification
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database, now
from pi_registry.storage.tables import files, mirror_parts, mirrored, releases

_SHORT_COMMIT = 12
_SIGNATURES = {"__all__": {"signatures"}}
_KEPT_WITH_PARTS: Any = {"archives": _SIGNATURES, "distributions": {"__all__": {"files": _SIGNATURES}}}


@dataclass(frozen=True)
class _Prepared:
    """A new release that has been read, and is ready for the one transaction that lists it."""

    version: str
    description: Description
    archives: list[dict[str, Any]]  # rows of `files`


def accept(
    database: Database,
    blobs: Blobs,
    settings: RegistrySettings,
    caller: Principal,
    release: MirroredRelease,
    *,
    renew: bool,
    create: bool,
    locked: bool,
) -> dict[str, Any]:
    """Add a release, and return what the client is told. That may be the files which it must upload first.

    One that is there already is added again only if it has another tree and is to be `renew`ed. Without
    `create`, a new one is answered with the files that it lacks, even if there are none. One that is `locked`
    comes from a lock, and so does not show where its branch or tag is now.
    """
    with database.reading() as db:
        _ownership(db, caller, release)
        is_new = _existing(db, release, renew=renew) is None
        keys = parts.kept_keys(release) if is_new else set()
        lacking = missing(db, caller, keys)
        if lacking or (is_new and not create):
            return {"missing": lacking}
        uploaded, version = parts.uploaded(db, keys), _free_version(db, release)
    prepared = _prepare(blobs, settings, release, version, uploaded) if is_new else None
    with database.writing() as db:
        ownership, row = _ownership(db, caller, release), _existing(db, release, renew=renew)
        if row:
            version = row.version
        elif prepared and version == _free_version(db, release):
            _insert(db, caller, ownership, release, prepared)
        else:
            raise Refusal(409, f"another release of {release.id} was mirrored meanwhile; try again")
        change = _add_names(db, release, version, locked=locked)
        if change and row:
            caller.log(db, "mirror.name", release.id, version=version, **change)
        stored = MirroredRelease.model_validate(row.record) if row else release
        review = db.scalar(select(releases.c.review).filter_by(project=release.id, version=version))
    answer = {"name": release.id, "version": version, "created": not row, "review": review}
    return answer | {"dependencies": len(dependencies_of(stored))}


def _ownership(db: Connection, caller: Principal, release: MirroredRelease) -> access.Ownership:
    """Return whose the release is, or raise unless the caller may mirror it."""
    ownership = replace(ids.require_of_the_mirror(db, caller, "publish"), name=release.id)
    name = release.id.removeprefix("pypi:")
    is_registrys = name != release.id and name not in [each.name for each in release.distributions]
    if is_registrys:  # it is here for its dependencies, and is seen only by those who see the original
        ownership = replace(access.require(db, caller, "read", name), name=release.id)
    if ids.is_mirrored(db, release.id):  # an advisory alone makes it nobody's
        ownership = ids.kept_or(db, ownership)
    return access.check(caller, "publish", ownership)


def _existing(db: Connection, release: MirroredRelease, *, renew: bool) -> Any:
    """Return the row of the release that stands for this one, or None if it is new."""
    query = select(mirrored).filter_by(project=release.id, upstream=release.commit or release.version)
    found = None
    for row in db.execute(query.order_by(mirrored.c.serial)).all():
        other = MirroredRelease.model_validate(row.record)
        if _own_content(other) == _own_content(release):
            if _tree(other) == _tree(release):
                return row
            found = None if renew else row
    return found


def _own_content(release: MirroredRelease) -> tuple[Any, ...]:
    hashes = release.digest or sorted(file.hash for file in release.archives)
    return hashes, release.submodules, release.siblings, release.is_server


def _tree(release: MirroredRelease) -> tuple[Any, ...]:
    hashes = sorted(file.hash for each in release.distributions for file in each.files)
    return release.modules, release.links, hashes


def _add_names(db: Connection, release: MirroredRelease, version: str, *, locked: bool) -> dict[str, Any]:
    """Let a stored release be found by these refs too, and follow this source beside any earlier ones.

    Return what it now has, for the log, or nothing if that is as it was.
    """
    query = select(*mirrored.c["serial", "version", "refs", "followed"]).filter_by(project=release.id)
    rows = {row.version: row for row in db.execute(query)}
    row = rows.pop(version)
    refs = {name: ref.model_dump() | {"rank": 0} for name, ref in release.refs.items()} | row.refs
    for name in () if locked else release.refs:
        rivals = [other.refs[name].get("rank", 0) for other in rows.values() if name in other.refs]
        refs[name] = refs[name] | {"rank": max(refs[name].get("rank", 0), max(rivals, default=0) + 1)}
    sources = followed_by(row)
    if release.followed and release.followed not in sources:
        sources.append(release.followed)
    if (refs, sources) == (row.refs, followed_by(row)):
        return {}
    change = update(mirrored).filter_by(serial=row.serial)
    db.execute(change.values(refs=refs, followed="\n".join(sources) or None))
    return {"refs": sorted(refs), "followed": sources}


def _free_version(db: Connection, release: MirroredRelease) -> str:
    """Name a new release: by its version, its tag or the start of its commit, and then by its tree."""
    query = select(*mirrored.c["version", "upstream"]).filter_by(project=release.id)
    taken = {row.version: row.upstream for row in db.execute(query)}
    tags = [
        name
        for name, ref in release.refs.items()
        if ref.follows == "tag" and re.fullmatch(r"\w{1,40}([.-]\w{1,20}){0,6}", name, re.A)
        if taken.get(name) in (None, release.commit)  # or the tag has been moved
    ]
    name = release.version or next(iter(tags), (release.commit or "")[:_SHORT_COMMIT])
    return next(each for n in count(1) if (each := versions.with_tree(name, n)) not in taken)


def _prepare(
    blobs: Blobs, settings: RegistrySettings, release: MirroredRelease, version: str, uploaded: dict[str, Any]
) -> _Prepared:
    prefix = hashlib.sha256(f"{release.id} {version}".encode()).hexdigest()[:10]
    # No two files in the registry may have one name.
    names = {file.name: f"{prefix}_{file.name}" for file in release.archives}
    description = describe_mirrored(blobs, release, {key: row.sha256 for key, row in uploaded.items()}, names)
    archives = []
    for file in release.archives:
        blob = uploaded[file_key(file.hash)]
        row = {"filename": names[file.name], "variant": file.name, "sha256": blob.sha256, "size": blob.size}
        archives.append(row | {"signers": _signers(blobs, settings, blob.sha256, file)})
    return _Prepared(version, description, archives)


def _insert(
    db: Connection, caller: Principal, ownership: access.Ownership, release: MirroredRelease, new: _Prepared
) -> None:
    its_parts = parts.parts_of(release)
    parts.check_no_namesake(db, its_parts)
    ids.claim(db, ownership)
    key = {"project": release.id, "version": new.version}
    review = "held" if organisations.holds_releases(db, ownership.organisation) else None
    db.execute(insert(releases).values(**key, **new.description._asdict(), review=review, published=now()))
    db.execute(insert(files), [row | key | {"user": caller.user, "published": now()} for row in new.archives])
    record = release.model_dump(exclude=_KEPT_WITH_PARTS)
    del record["refs"], record["followed"]  # which `_add_names` keeps, as they change after a review
    added = insert(mirrored).values(**key, refs={}, record=record, upstream=release.commit or release.version)
    serial = db.scalar(added.returning(mirrored.c.serial))
    db.execute(insert(mirror_parts), [part | {"release": serial} for part in its_parts])
    caller.log(db, "mirror", release.id, version=new.version, origin=release.origin)
    update_search_entry(db, release.id)


def _signers(blobs: Blobs, settings: RegistrySettings, sha256: str, file: File) -> list[dict[str, Any]]:
    """Say who signed an archive, as far as the registry can tell. Each machine checks for itself."""
    found = []
    for each in (each for each in file.signatures if isinstance(each, SignedFile)):
        given = verification.UploadedSignatures(json.dumps(each.bundle).encode())
        with suppress(Refusal), closing(blobs.open(sha256)) as content:
            found += verification.verify(content.read(), each.subject, given, settings.trusted_root).signers
    return list(map(asdict, dict.fromkeys(found)))
