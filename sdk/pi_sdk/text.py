"""Reading the text files that people write, and showing text that strangers wrote."""

import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from pi_sdk.errors import PiError

__all__ = ["printable", "read_text"]

MAX_FILE_BYTES = 16 * 1024 * 1024
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?")
_UNSEEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def read_text(path: Path) -> str:
    """A UTF-8 file without its BOM and with LF line ends. Any failure is a PiError naming the file."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise PiError(f"{path}: not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            raise PiError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(path, error) from None
    except OSError as error:
        raise PiError(f"{path}: {error.strerror}") from None


def not_utf8(where: Path | str, error: UnicodeDecodeError) -> PiError:
    line = error.object.count(b"\n", 0, error.start) + 1
    return PiError(f"{where}:{line}: not UTF-8 text", "Save the file as UTF-8.")


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a terminal shows them and obeys none."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def plain_output(text: str) -> str:
    """What a program wrote for a terminal, less its colours and the progress that it wrote over."""
    text = _UNSEEN.sub("", _ESCAPE.sub("", text))
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def first_few(names: Sequence[str], limit: int) -> str:
    """Join at most `limit` names, and say how many more there are."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
