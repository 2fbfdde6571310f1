"""Reading and changing JSON files that people edit and that several processes share."""

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pi_sdk.errors import PiError
from pi_sdk.system import sync
from pi_sdk.text import read_text

__all__ = ["beside", "editing_json", "format_json", "read_json", "read_jsonc", "write_atomically"]

STALE_LOCK_SECONDS = 10
_OUR_MODE = 0o500  # marks a lock whose maker holds `flock` on it for as long as it lives
_OUR_STALE_SECONDS = 1
_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'
_COMMENT = rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_LAST_COMMA = rf"({_STRING}|[{{\[]\s*+,)|,(?=\s*+[}}\]])"


def read_json(path: Path) -> dict[str, Any]:
    """The object in a file. A file that is missing or empty holds an empty one."""
    text = read_text(path) if os.path.lexists(path) else ""
    return parse_json(text, path)


def read_jsonc(path: Path) -> dict[str, Any]:
    """The same, with comments and trailing commas."""
    return parse_jsonc(read_text(path) if os.path.lexists(path) else "", path)


def parse_jsonc(text: str, path: Path) -> dict[str, Any]:
    """Parse JSON with comments and trailing commas. They become spaces, so an error's place is right."""
    return parse_json(blank_last_commas(blank_comments(text)), path)


def blank_comments(text: str) -> str:
    """Turn the comments of a JSON text into spaces."""
    return re.sub(_COMMENT, _blank_unless_kept, text)


def blank_last_commas(text: str) -> str:
    """Turn the trailing commas of a JSON text, which has no comments, into spaces."""
    may_have_one = re.search(r",\s*+[}\]]", text)  # which is far quicker than passing over each string
    return re.sub(_LAST_COMMA, _blank_unless_kept, text) if may_have_one else text


def comments_in(text: str) -> list[str]:
    """List the comments of a JSON text."""
    return [match[0].rstrip() for match in re.finditer(_COMMENT, text) if not match[1]]


def _blank_unless_kept(match: re.Match[str]) -> str:
    return match[1] or re.sub(r".", " ", match[0])


def parse_json(text: str, path: Path) -> dict[str, Any]:
    try:
        value = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        cause = "it has git conflict markers" if text.startswith("<<<<<<<", error.pos) else error.msg
        if text.startswith(("//", "/*"), error.pos):
            cause = "it has a comment"
        raise PiError(
            f"{path}:{error.lineno}:{error.colno}: not valid JSON: {cause}",
            "Correct the file and try again; it was not changed.",
        ) from None
    except (RecursionError, ValueError):
        raise PiError(f"{path}: the JSON is nested too deeply, or holds a number that is too long") from None
    if not isinstance(value, dict):
        raise PiError(f"{path}:1: expected a JSON object, in braces")
    return value


def write_atomically(path: Path, data: bytes, mode: int | None = None, *, durable: bool = True) -> None:
    """Replace a file, so that readers see all of the old or all of the new. Links and modes are kept."""
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    kept = path.stat().st_mode & 0o777 if mode is None and path.exists() else None
    draft = beside(path, "tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, kept or mode or 0o666), "wb") as file:
            if kept:
                os.fchmod(file.fileno(), kept)  # the umask has cut it
            file.write(data)
            if durable:
                file.flush()
                sync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def beside(path: Path, suffix: str) -> Path:
    """A new hidden name in the same folder, which is short enough however long the file's own is."""
    return path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.{suffix}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a file briefly, the way Pi does: by making the folder `FILE.lock`, which goes stale."""
    lock = path.with_name(path.name + ".lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + 2 * STALE_LOCK_SECONDS
    while True:
        try:
            lock.mkdir(_OUR_MODE)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise PiError(f"{path} is locked", f"If no other pi is running, remove {lock}.") from None
            with suppress(OSError):
                _remove_if_stale(lock)
            time.sleep(0.01)
    with _claimed(lock, fcntl.LOCK_SH):
        try:
            yield
        finally:
            with suppress(FileNotFoundError):
                lock.rmdir()


def _remove_if_stale(lock: Path) -> None:
    with _claimed(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) as status:
        patience = _OUR_STALE_SECONDS if status.st_mode & 0o777 == _OUR_MODE else STALE_LOCK_SECONDS
        if time.time() - status.st_mtime > patience and os.path.samestat(status, lock.stat()):
            lock.rmdir()


@contextmanager
def _claimed(folder: Path, how: int) -> Iterator[os.stat_result]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield os.fstat(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def editing_json(path: Path, mode: int | None = None) -> Iterator[dict[str, Any]]:
    """Change some keys of a file and keep the rest, even while another process does the same."""
    with locked(path):
        value = read_json(path)
        yield value
        write_atomically(path, format_json(value), mode)


def format_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")
