"""Changing a user's file so that it ends up all old or all new, with its mode, owner and links."""

import errno
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from pi_sdk import PiError
from pi_sdk.files import beside, write_atomically
from pi_sdk.system import sync


def regular(path: Path) -> Path:
    """Opening a pipe or a device could wait for ever."""
    if path.exists() and not path.is_file():
        raise PiError(f"{path} is not a regular file")
    return path


def save(path: Path, data: bytes) -> None:
    path = regular(Path(os.path.realpath(path)))
    try:
        if not path.exists():
            write_atomically(path, data)
        elif not _replace(path, data):
            _overwrite(path, data)
    except OSError as error:
        raise PiError(f"{path} could not be written, and is as it was: {error.strerror}") from None


def _replace(path: Path, data: bytes) -> bool:
    """By a rename. False if that would part the file from a hard link or its owner, or is not allowed."""
    os.close(os.open(path, os.O_WRONLY))  # a rename would not ask whether the file is read-only
    status, draft = path.stat(), beside(path, "tmp")
    if status.st_nlink > 1:
        return False
    try:
        _create(draft, data)
        os.chown(draft, status.st_uid, status.st_gid)
        shutil.copystat(path, draft)
        os.utime(draft)
        draft.replace(path)
    except OSError as error:
        # EINVAL is an owner that a sandbox cannot name, and EBUSY a file that is mounted by itself.
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY):
            return False
        raise
    finally:
        with suppress(OSError):
            draft.unlink()
    return True


def _overwrite(path: Path, data: bytes) -> None:
    """In place. A copy is kept until that is done, so a kill leaves the old text in a `.old` file."""
    old = path.read_bytes()
    copy = _keep_copy(path, old)
    try:
        _fill(path, data)
    except OSError:
        try:
            _fill(path, old)
        except OSError as error:
            raise PiError(f"{path} is damaged: {error.strerror}", f"What it held is in {copy}") from None
        copy.unlink()
        raise
    copy.unlink()


def _keep_copy(path: Path, data: bytes) -> Path:
    try:
        return _create(beside(path, "old"), data)
    except OSError:
        return _create(beside(Path(tempfile.gettempdir(), path.name), "old"), data)


def _create(path: Path, data: bytes) -> Path:
    path.touch(0o600, exist_ok=False)
    try:
        _fill(path, data)
    except OSError:
        path.unlink()
        raise
    return path


def _fill(path: Path, data: bytes) -> None:
    """The file is cut last, so that it keeps the room that putting the old text back would need."""
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
        sync(file.fileno())
