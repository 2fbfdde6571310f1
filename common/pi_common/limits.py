"""Reading a stranger's JSON within limits on its size, its depth and its values."""

from pathlib import Path
from typing import Any

from pi_sdk.errors import PiError
from pi_sdk.files import parse_jsonc
from pi_sdk.text import read_text

MAX_MANIFEST_BYTES = 256 * 1024
MAX_DEPTH = 32


def read_limited(path: Path) -> dict[str, Any]:
    """Read a file's JSON object, which is empty if the file is missing. It may have comments.

    Raises if it is past a limit.
    """
    if not path.exists():
        return {}
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise PiError(f"{path}: larger than the limit of {MAX_MANIFEST_BYTES >> 10} KiB")
    return storable(parse_jsonc(read_text(path), path), str(path))


def storable(table: dict[str, Any], where: str) -> dict[str, Any]:
    """Return a table as it is, or raise if a lock, a record or a program's arguments could not hold it."""
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                below += [*value, *value.values()]
            elif isinstance(value, list):
                below += value
            elif isinstance(value, str) and (
                "\0" in value or value.encode(errors="ignore").decode() != value
            ):
                raise PiError(f"{where}: {value[:40]!r} holds a NUL or half of a surrogate pair")
            elif isinstance(value, int | float) and not abs(value) <= 2**53:
                raise PiError(f"{where}: a number is out of range")
        if not below:
            return table
        level = below
    raise PiError(f"{where}: nested deeper than the limit of {MAX_DEPTH} levels")
