"""A session's lines on disk: one writer, only ever appended to, and durable before `append` returns."""

import fcntl
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from pi_sdk import PiError
from pi_sdk.files import beside
from pi_sdk.sessions import Writer
from pi_sdk.system import sync

MAX_LINE_BYTES = 256 << 20


class SessionBusy(PiError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is open in {_holder(path)}",
            f"Close it there, or go on in a copy of it: pi --fork {path}",
        )
        self.path = path


class SessionNotSaved(PiError):
    """Ends a run: nothing may happen that the session does not record."""


class Closable(Protocol):
    def close(self) -> None: ...


class Journal:
    """Lines stay in memory until `start` gives them a file, so an unused session leaves none behind."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._file: BinaryIO = io.BytesIO()
        self._torn = False
        self._reservation: Closable | None = None
        self.store: Writer | None = None  # where the lines are really kept, if the file is only a copy

    @classmethod
    def open(cls, path: Path, *, write: bool) -> "Journal":
        """Without `write` there is no lock, and appending is an error."""
        journal = cls(path)
        journal._file = _claim(path, 0) if write else path.open("rb")
        return journal

    @property
    def started(self) -> bool:
        return not isinstance(self._file, io.BytesIO)

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Each line, with where it starts."""
        offset = self._file.seek(0)
        while line := self._file.readline(MAX_LINE_BYTES):
            self._torn = not line.endswith(b"\n")
            yield offset, line
            offset += len(line)

    def pieces(self, start: int, size: int) -> Iterator[tuple[int, int]]:
        """Cut the file from `start` into runs of whole lines, of about `size` bytes. Yield their bounds."""
        length = self._file.seek(0, os.SEEK_END)
        self._torn = self.read(length - 1, length) != b"\n"
        while start < length:
            end = min(start + size + len(self.line_at(start + size)), length)
            yield start, end
            start = end

    def read(self, start: int, end: int) -> bytes:
        """Read without moving the file's position, which a forked process shares."""
        if isinstance(self._file, io.BytesIO):
            return self._file.getvalue()[start:end]
        return os.pread(self._file.fileno(), end - start, start)

    def line_at(self, offset: int) -> bytes:
        self._file.seek(offset)
        return self._file.readline(MAX_LINE_BYTES)

    def append(self, line: bytes) -> int:
        """Add a line and return where it starts. On failure the file is as it was."""
        if self.started and not os.fstat(self._file.fileno()).st_nlink:
            self._restore()
        end = self._file.seek(0, os.SEEK_END)
        data = b"\n" * self._torn + line + b"\n"
        if self.started:
            self._share(data)
            self._write(self._file, end, data)
        else:
            self._file.write(data)
        offset, self._torn = end + self._torn, False
        return offset

    def keep(self, reservation: "Closable") -> None:
        """Hold on to the session's name until there is a file to hold."""
        self._reservation = reservation
        if self.started:
            self._release()

    def start(self) -> None:
        """Create the file, whole or not at all, from the lines so far."""
        if self.path and isinstance(self._file, io.BytesIO):
            self._share(self._file.getvalue())
            self.replace([self._file.getvalue()])

    def replace(self, chunks: Iterable[bytes]) -> None:
        assert self.path
        draft = beside(self.path, "tmp")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            file = _claim(draft, os.O_CREAT | os.O_TRUNC)
            self._write(file, 0, b"".join(chunks))
            draft.replace(self.path.resolve())
            folder = os.open(self.path.parent, os.O_RDONLY)
            sync(folder)
            os.close(folder)
        except OSError as error:
            raise self._not_saved(error) from None
        finally:
            with suppress(OSError):
                draft.unlink()
        self._file.close()
        self._file, self._torn = file, False
        self._release()

    def close(self) -> None:
        self._release()
        if self.store:
            self.store.close()
            self.store = None
        if self.started:
            self._file.close()

    def _share(self, data: bytes) -> None:
        try:
            if self.store:
                self.store.append(data)
        except PiError as error:
            raise SessionNotSaved(
                f"cannot save the session: {error.message}", "The run was stopped."
            ) from None

    def _release(self) -> None:
        if self._reservation:
            self._reservation.close()
            self._reservation = None

    def _restore(self) -> None:
        """The file was deleted, perhaps with its folder. It is still open here, so none of it is lost."""
        assert self.path
        if self.path.exists():
            raise self._not_saved(OSError(0, "another program has replaced it"))
        self._file.seek(0)
        torn = self._torn
        self.replace([self._file.read()])
        self._torn = torn

    def _write(self, file: BinaryIO, end: int, data: bytes) -> None:
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(file.fileno(), rest) :]
            sync(file.fileno())
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(file.fileno(), end)
            raise self._not_saved(error) from None

    def _not_saved(self, error: OSError) -> SessionNotSaved:
        return SessionNotSaved(
            f"cannot save to {self.path}: {error.strerror}",
            "The run was stopped. What was saved before is whole; once that is mended, go on with pi -c. "
            "To run without saving, pass --no-session.",
        )


class Reservation:
    """Keeps a second process from starting a session of the same name while the first has no file yet."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f".{name[:200]}.new"
        try:
            self._file = _claim(self._path, os.O_CREAT)
        except (SessionBusy, FileNotFoundError):
            raise PiError(
                f"the session {name} is being opened in {_holder(self._path)}",
                "Wait for it, or choose another.",
            ) from None

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._file.close()


def _claim(path: Path, flags: int) -> BinaryIO:
    """The system holds the lock, so it ends with the process however that ends."""
    file = open(os.open(path, os.O_RDWR | os.O_APPEND | flags, 0o600), "rb", buffering=1 << 16)  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise BlockingIOError  # its holder replaced it just now
    except BlockingIOError:
        file.close()
        raise SessionBusy(path) from None
    return file


def _holder(path: Path) -> str:
    import psutil

    name = str(path.resolve())
    for process in psutil.process_iter(["open_files", "username"]):
        if any(file.path == name for file in process.info["open_files"] or ()):
            return f"process {process.pid} of {process.info['username']}"
    return "another process"
