"""Reading permissions as they are typed, such as `network=example.com`, and catching the usual slips."""

import difflib
import os
import re
import shlex
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from pi_sdk.errors import PiError

__all__ = ["table_of_words"]

_KINDS = ("agent", "credentials", "filesystem", "network", "process")
_OTHER_NAMES = {
    "agent": (),
    "credentials": ("env", "secret", "secrets", "key", "keys"),
    "filesystem": ("fs", "file", "files", "path", "paths", "read", "write"),
    "network": ("net", "host", "hosts", "url"),
    "process": ("run", "exec", "programs"),
}
_READ_ONLY = ("r", "ro", "read", "readonly", "read-only", "read_only")
_WRITABLE = ("w", "rw", "write", "readwrite", "read-write", "read_write")
_HOST = re.compile(
    r"(\*|(\*\.)?[\w-]+(\.[\w-]+)*|\[[\da-f:.]+\])(:\d{1,5})?|[\da-f]*:[\da-f]*:[\da-f:.]*|\$[\w-]+", re.I
)
_EXAMPLES = "For example: network=api.example.com filesystem=workspace:read credentials=GITHUB_TOKEN process"


def table_of_words(words: Iterable[str]) -> dict[str, Any]:
    """Turn KIND=VALUE words into a table of permissions. For a slip, raise and say what was meant."""
    table: dict[str, Any] = {}
    for word in words:
        kind, _, value = word.partition("=")
        _check(kind, value)
        table[kind] = True if kind == "process" else [*table.get(kind, ()), value]
    return table


def _check(kind: str, value: str) -> None:
    if kind not in _KINDS:
        raise _unknown_kind(kind, value)
    if kind == "process":
        if value not in ("", "true"):
            raise PiError("`process` takes no value, as it allows every program", "Write: process")
        return
    if not value.strip():
        raise PiError(f"`{kind}` needs a value", _EXAMPLES)
    if kind == "credentials" and "=" in value and "," not in value:  # what follows is not repeated
        raise _slip("`credentials` takes the name of a secret, and not its value", kind, [value])
    is_real_path = kind == "filesystem" and os.path.lexists(os.path.expanduser(value.removesuffix(":read")))
    if is_real_path and _mended(kind, value) == value:
        return
    parts = re.split(r"," if kind == "filesystem" else r"[,;\s]", value)
    if len(parts) > 1:
        raise _slip(f"`{kind}` takes one value at a time, and not a list", kind, parts)
    if _mended(kind, value) != value:
        raise _slip(f"that is not how a value of `{kind}` is written", kind, [value])
    if kind == "network" and not _HOST.fullmatch(value):
        raise PiError(f"{value} is not a host", "Write a name such as example.com, *.example.com or *.")
    if kind == "credentials" and not re.fullmatch(r"[\w.@/:-]+", value):
        raise PiError("that is not the name of a secret", "`credentials=github` covers every GITHUB_*.")
    if kind == "filesystem" and re.search(r"[*?]|:(?!read$|write$)[^/]*$|^\$", value):
        raise PiError(
            f"{value} is not a place", "Name one folder or file. Add :read if it may not write there."
        )


def _mended(kind: str, value: str) -> str:
    """Return the value that was most likely meant."""
    if kind == "network":
        return _host_in(value)
    if kind == "filesystem":
        return _place_in(value)
    if kind == "credentials":
        return value.partition("=")[0].strip("${}")
    return value.lower()


def _host_in(value: str) -> str:
    if "/" not in value and "@" not in value:
        return value.removesuffix(".")
    try:
        return urlsplit(value if "://" in value else f"//{value}").netloc.rpartition("@")[2]
    except ValueError:
        return value


def _place_in(value: str) -> str:
    place, colon, mode = value.rpartition(":")
    if not colon or mode.lower() not in (*_READ_ONLY, *_WRITABLE):
        place, mode = value, ""
    place = re.sub(r"/\*{1,2}$", "", place.removeprefix("file://"))
    if place.lower() in ("workspace", "project", "cwd") and not os.path.isdir(place):
        place = "workspace"
    if mode.lower() in _READ_ONLY:
        return f"{place}:read"
    return f"{place}:write" if mode == "write" else place


def _slip(message: str, kind: str, values: list[str]) -> PiError:
    meant = []
    for value in filter(None, map(str.strip, values)):
        if value.partition("=")[0] in _KINDS:
            meant.append(value)
        else:
            meant.append(f"{kind}={_mended(kind, value)}")
    return PiError(message, f"Did you mean: {shlex.join(meant)}")


def _unknown_kind(kind: str, value: str) -> PiError:
    if not value and (found := re.fullmatch(rf"({'|'.join(_KINDS)}):(.+)", kind)):
        return _slip("a permission is written KIND=VALUE", found[1], [found[2]])
    near = [name for name, others in _OTHER_NAMES.items() if kind.lower() in others]
    near += difflib.get_close_matches(kind.lower(), _KINDS, 1, 0.7)
    hint = f"Did you mean `{near[0]}`?" if near else f"The kinds are {', '.join(_KINDS)}. {_EXAMPLES}"
    return PiError(f"`{kind}` is no kind of permission", hint)
