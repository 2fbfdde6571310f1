"""Unpacking wheels and tar files from strangers: nothing leaves the folder, and size is limited."""

import errno
import lzma
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from pi_sdk.errors import PiError
from pi_sdk.records import record

MAX_FILES = 50_000
MAX_UNPACKED_BYTES = 2 << 30
MAX_DEPTH = 64
_MAX_HEADER_BYTES = 1 << 20
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)


@record
class _Member:
    name: str
    size: int = 0
    content: IO[bytes] | None = None
    executable: bool = False
    link: str | None = None


class ArchiveLimits(NamedTuple):
    """The most files and bytes that an archive may unpack to."""

    files: int
    unpacked_bytes: int

    def check(self, count: int, size: int) -> None:
        """Raise if this many files or bytes are too many."""
        if count > self.files:
            raise PiError(f"the archive holds more than the limit of {self.files} files")
        if size > self.unpacked_bytes:
            raise PiError(f"the archive unpacks to more than the limit of {self.unpacked_bytes >> 20} MiB")


def unpack(
    archive: Path | IO[bytes],
    target: Path,
    *,
    is_wheel: bool,
    limits: ArchiveLimits | None = None,
    without: tuple[str, ...] = (),
    last_wins: bool = False,
) -> list[str]:
    """Unpack an archive into the new folder `target`, and return the links left out for leading outside it.

    A wheel is laid out as it would be installed, and a tar file loses its one top folder. Files that end in
    one of `without` are left out. With `last_wins`, as in npm, a file may come twice.
    """
    limits = limits or ArchiveLimits(MAX_FILES, MAX_UNPACKED_BYTES)
    target.mkdir()
    try:
        with naming_damage():
            members = _wheel_members(archive, limits) if is_wheel else _tar_members(archive)
            wanted = (each for each in members if not each.name.endswith(without))
            return _write(wanted, target, limits, last_wins)
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise PiError(f"the archive holds {os.path.basename(error.filename)} twice") from None


@contextmanager
def naming_damage() -> Iterator[None]:
    """Turn what the readers of archives raise for bad bytes into a PiError. A disk's failures pass."""
    try:
        yield
    except (OSError, *_DAMAGE) as error:
        # gzip and bz2 raise an OSError with no number, and a wrong offset in a zip file gives EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise PiError(f"the archive is damaged: {error}") from None


def has_entry_point(wheel: Path, group: str) -> bool:
    """Whether a wheel may be a package, judged without unpacking it. In doubt it may."""
    try:
        with naming_damage(), zipfile.ZipFile(wheel) as archive:
            files = [file for file in archive.infolist() if file.filename.endswith("entry_points.txt")]
            return any(
                f.file_size > _MAX_HEADER_BYTES or group.encode() in archive.read(f) for f in files[:99]
            )
    except PiError:
        return True


def _write(members: Iterator[_Member], target: Path, limits: ArchiveLimits, last_wins: bool) -> list[str]:
    links, total = [], 0
    for count, member in enumerate(members, 1):
        total += member.size
        limits.check(count, total)
        if member.content is None and member.link is None:
            continue
        path = target / member.name
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.content is None:
            links.append((path, member))
            continue
        if last_wins:
            path.unlink(missing_ok=True)
        mode = 0o555 if member.executable else 0o444
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            while chunk := member.content.read(1 << 20):
                file.write(chunk)
    # Links come last, so that nothing is ever written through one.
    for path, member in links:
        path.symlink_to(member.link or "")
    lost: list[str] = []
    for _ in range(MAX_DEPTH):  # taking one away changes where those that passed through it lead
        leaving = [(path, member) for path, member in links if _leads_out(path, member, target.resolve())]
        if not leaving:
            return lost
        for path, member in leaving:
            path.unlink()
            lost.append(f"the link {member.name} → {member.link}")
        links = [(path, member) for path, member in links if os.path.islink(path)]
    raise PiError("the archive's links are tangled too deeply")


def _leads_out(path: Path, member: _Member, top: Path) -> bool:
    steps = os.path.normpath(os.path.join(os.path.dirname(member.name), member.link or "")).split("/")
    return steps[0] in ("", "..") or not Path(os.path.realpath(path)).is_relative_to(top)


def _safe_parts(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if re.match(r"/|[A-Za-z]:", name) or "\\" in name or len(parts) > MAX_DEPTH:
        raise PiError(f"the archive holds an unsafe path: {name[:200]}")
    if any(part == ".." or part.lower() == ".git" for part in parts):
        raise PiError(f"the archive holds an unsafe path: {name[:200]}")
    return parts


def _wheel_members(path: Path | IO[bytes], limits: ArchiveLimits) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        files = archive.infolist()
        limits.check(len(files), sum(file.file_size for file in files))
        for file in files:
            parts, mode = _safe_parts(file.filename), file.external_attr >> 16
            if stat.S_ISLNK(mode):
                raise PiError(f"the wheel holds a link, {file.filename}, which wheels may not")
            if len(parts) > 2 and parts[0].endswith(".data") and parts[1] in ("purelib", "platlib"):
                parts = parts[2:]
            if not file.is_dir():
                with archive.open(file) as content:
                    yield _Member("/".join(parts), file.file_size, content, bool(mode & 0o100))


class _BoundedHeader(tarfile.TarInfo):
    """`tarfile` reads an extended header whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > _MAX_HEADER_BYTES:
            raise PiError("the archive has a header that is too large")
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member


def _tar_members(path: Path | IO[bytes]) -> Iterator[_Member]:
    named, stream = (path, None) if isinstance(path, Path) else (None, path)
    with tarfile.open(named, fileobj=stream, tarinfo=_BoundedHeader) as archive:
        for file in archive:
            name = "/".join(_safe_parts(file.name)[1:])
            if file.isdir() or not name:
                yield _Member(name, file.size)
            elif file.issym():
                yield _Member(name, link=file.linkname)
            elif file.isreg():
                yield _Member(name, file.size, archive.extractfile(file), bool(file.mode & 0o100))
            else:
                raise PiError(f"the archive holds {name}, which is a hard link or a special file")
