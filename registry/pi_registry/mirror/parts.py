"""The files that a mirrored release names: its own, and its dependencies' for every platform."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, select

from pi_common.mirrors import File, MirroredRelease, file_key, kept_modules, kept_wheels
from pi_registry.mirror.files import parts_query
from pi_registry.refusal import Refusal
from pi_registry.storage.tables import mirror_files, mirror_parts

Part = dict[str, Any]  # a row of `mirror_parts`, less its release


def parts_of(release: MirroredRelease) -> list[Part]:
    """List each file of a release once."""
    return list({(part["key"], part["package"], part["filename"]): part for part in _parts(release)}.values())


def kept_keys(release: MirroredRelease) -> set[str]:
    """List the files that must be uploaded: its own, and its dependencies' for the platforms of pi-host."""
    hashes = [*(file.hash for file in release.archives), *filter(None, [release.pack])]
    hashes += [module.hash for module in kept_modules(release.npm_dependencies)]
    for each in release.distributions:
        kept = kept_wheels([file.name for file in each.files])
        hashes += [file.hash for file in each.files if file.name in kept]
    return set(map(file_key, hashes))


def uploaded(db: Connection, keys: Collection[str]) -> dict[str, Any]:
    """Map each of these keys that has been uploaded to its `sha256` and `size`."""
    query = select(*mirror_files.c["key", "sha256", "size"]).where(mirror_files.c.key.in_(keys))
    return {row.key: row for row in db.execute(query)}


def check_no_namesake(db: Connection, parts: Sequence[Part]) -> None:
    """Raise if a file has the name of one with other bytes, since a reviewer would take it for that one."""
    fixed = [part for part in parts if not part["package"].startswith("git:")]  # a commit's archives vary
    first: dict[tuple[str, str], str] = {}  # by a package and a file's name: its key in this release
    for part in fixed:
        key = first.setdefault((part["package"], part["filename"]), part["key"])
        _check_one_file(db, key, part)
    others = db.execute(parts_query().where(mirror_parts.c.package.in_({part["package"] for part in fixed})))
    for other in others.all():
        if other.review != "rejected" and (other.package, other.filename) in first:
            _check_one_file(db, first[other.package, other.filename], other._asdict())


def _check_one_file(db: Connection, key: str, part: Part) -> None:
    if key != part["key"] and not _is_one_file(db, key, part["key"]):
        raise Refusal(
            409,
            f"{part['package']} {part['package_version']} is mirrored with other bytes. "
            "Find out which are right: a release with the wrong ones must be rejected",
        )


def _is_one_file(db: Connection, one: str, other: str) -> bool:
    """Say whether two keys may be two kinds of hash of the same bytes."""
    is_one_kind = one.partition("-")[0] == other.partition("-")[0]
    return not is_one_kind and len({row.sha256 for row in uploaded(db, [one, other]).values()}) < 2


def _parts(release: MirroredRelease) -> Iterator[Part]:
    public = set(release.public)

    def part(id_: str, version: str, file: File, index: str | None = None) -> Part:
        return {
            "key": file_key(file.hash),
            "package": id_,
            "package_version": version,
            "filename": file.name,
            "python_index": index,
            "published": file.published,
            "is_public": id_ in public,
            "signatures": [each.model_dump() for each in file.signatures],
        }

    upstream = release.commit or release.version or ""
    yield from (part(release.id, upstream, file) for file in release.archives)
    if release.pack:
        yield part(release.id, upstream, File(name="objects.pack", hash=release.pack, signatures=[]))
    for module in release.npm_dependencies:
        file = File.model_construct(name=module.file, hash=module.hash)
        yield part(f"npm:{module.name}", module.version, file)
    for each in release.distributions:
        yield from (part(f"pypi:{each.name}", each.version, file, each.index) for file in each.files)
