"""The files inside a published archive, by their paths in it. Nothing is unpacked to disk."""

import hashlib
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

from sqlalchemy import select, update

from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database
from pi_registry.storage.tables import files


class Member(NamedTuple):
    """One file inside an archive."""

    size: int
    sha256: str
    is_executable: bool


def list_members(database: Database, blobs: Blobs, file: Any) -> dict[str, Member]:
    """Map each path in a published archive to its file. The list is made once, and kept in the database."""
    with database.reading() as db:
        found = db.scalar(select(files.c.members).filter_by(filename=file["filename"]))
    if found is None:
        found = {}
        for path, size, mode, opener in _walk(blobs, file):
            with opener() as content:
                found[path] = [size, hashlib.file_digest(content, "sha256").hexdigest(), bool(mode & 0o100)]
        with database.noting() as db:
            db.execute(update(files).filter_by(filename=file["filename"]).values(members=found))
    return {path: Member(*found[path]) for path in sorted(found)}


def read_members(blobs: Blobs, file: Any, paths: Collection[str]) -> dict[str, bytes]:
    """Read these paths of a published archive into memory. The caller must have checked their sizes."""
    found = {}
    for path, _, _, opener in _walk(blobs, file) if paths else ():
        if path in paths:
            with opener() as content:
                found[path] = content.read()
    return found


@contextmanager
def local_copy(blobs: Blobs, sha256: str) -> Iterator[IO[bytes]]:
    """Open a published file so that it can seek, as a zip file must and a bucket's stream cannot."""
    with closing(blobs.open(sha256)) as content:
        if content.seekable():
            yield content
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(content, copy)
            copy.seek(0)
            yield copy


def _walk(blobs: Blobs, file: Any) -> Iterator[tuple[str, int, int, Callable[[], Any]]]:
    with local_copy(blobs, file["sha256"]) as content:
        if file["filename"].endswith(".whl"):
            with zipfile.ZipFile(content) as wheel:
                for info in wheel.infolist():
                    if not info.is_dir():
                        yield (
                            info.filename,
                            info.file_size,
                            info.external_attr >> 16,
                            partial(wheel.open, info),
                        )
        else:
            with tarfile.open(fileobj=content) as archive:
                for entry in archive:
                    if entry.isreg():
                        path = entry.name.encode(errors="backslashreplace").decode()
                        yield path, entry.size, entry.mode, partial(archive.extractfile, entry)
