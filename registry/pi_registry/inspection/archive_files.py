"""The files inside a published archive, by their paths in it. Nothing is unpacked to disk."""

import hashlib
import io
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
    key = {"filename": file["filename"], "sha256": file["sha256"]}  # a dependency has no row to keep it in
    with database.reading() as db:
        found = db.scalar(select(files.c.members).filter_by(**key))
    if found is None:
        found = {}
        for path, size, mode, opener in _walk(blobs, file):
            with opener() as content:
                found[path] = [size, hashlib.file_digest(content, "sha256").hexdigest(), bool(mode & 0o100)]
        with database.noting() as db:
            db.execute(update(files).filter_by(**key).values(members=found))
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
                    path = entry.name.encode(errors="backslashreplace").decode()
                    if is_package_tar(file["filename"]):  # shown as it is installed, without its top folder
                        path = "/".join([part for part in path.split("/") if part not in ("", ".")][1:])
                    if entry.isreg():
                        yield path, entry.size, entry.mode, partial(archive.extractfile, entry)
                    elif entry.issym():
                        text = f"(a link to {entry.linkname})\n".encode(errors="backslashreplace")
                        yield path, len(text), 0, partial(io.BytesIO, text)


def is_package_tar(filename: str) -> bool:
    """Say whether a file is from npm or git, and is neither a wheel nor a Python source archive."""
    return filename.endswith((".tgz", ".tar"))
