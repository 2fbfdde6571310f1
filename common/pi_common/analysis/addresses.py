"""From the text of an address or a path to the entry of `[permissions]` that would allow it."""

import posixpath
import re

from pi_common.analysis.sensitive import secrets_at
from pi_common.analysis.values import HOLE, OWN_FOLDER

_URL = re.compile(r"(?i)(?:https?|wss?|ftps?|git|ssh|tcp)://(?:[^/?#@\s]*@)?(\[[\da-f:]+\]|[^/?#:\s]*)")
_HOST = re.compile(r"(?:\*\.)?[a-z\d_](?:[a-z\d_.-]{0,251}[a-z\d])?|\[[\da-f:]+\]")
_LOCAL = re.compile(r"localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1?\]")
_LOCAL_PORT = re.compile(rf"(?i)(?:\w+://)?(?:{_LOCAL.pattern}):(\d{{1,5}})(?!\d)")
# An agent's folder in a project, which `workspace` does not open.
_IN_AGENTS_FOLDER = re.compile(rf"(?:[.{HOLE}]/)*(\.(?:pi|claude)(?:/\w[\w.-]{{0,80}})?)(?:/|$)")
# These name a format, and nothing is fetched from them.
_NAMESPACE = re.compile(
    r"https?://(?:www\.)?(?:w3\.org|json-schema\.org|schema\.org|purl\.org|ns\.adobe\.com|xfa\.org|schemas\.)"
)
_ALWAYS_OPEN = ("/dev/null", "/dev/std", "/dev/tty", "/dev/fd/", "/dev/urandom", "/dev/zero")


def host_in(address: str, *, may_be_bare: bool = False) -> str | None:
    """Return the host that an address names, or None if that is computed.

    `may_be_bare` accepts `example.com/path` and `user@example.com:path`, as programs such as curl do.
    """
    url = _URL.match(address.strip())
    if url is None and may_be_bare and "://" not in address:
        url = _URL.match(f"tcp://{address}")
    if url is None:
        return None
    host = url[1].lower().removesuffix(".")
    if host.count(".") > 1:  # a computed first part, and then a path that is computed too
        host = re.sub(f"^[^.]*{HOLE}[^.]*", "*", host)
    if re.fullmatch(f"[^{HOLE}]+\\.[a-z]{{2,}}{HOLE}|(?:{_LOCAL.pattern}){HOLE}", host):
        host = host.removesuffix(HOLE)
    return host if _HOST.fullmatch(host) else None


def is_local(host: str) -> bool:
    """Say whether a host is this machine."""
    return bool(_LOCAL.fullmatch(host))


def local_port(address: str) -> str | None:
    """Return the port of an address on this machine, unless it is computed."""
    found = _LOCAL_PORT.match(address.strip())
    return found[1] if found else None


def is_namespace(url: str) -> bool:
    """Say whether a URL is the name of an XML namespace or a schema."""
    return bool(_NAMESPACE.match(url))


def needs_no_permission(path: str) -> bool:
    """Say whether a path is the package's own, or a device that all code may open."""
    return path.startswith(_ALWAYS_OPEN) or (path.startswith(OWN_FOLDER) and not secrets_at(path))


def place_of_path(path: str) -> str | None:
    """Return the place that a path lies in, or None if even its start is computed."""
    if (found := _IN_AGENTS_FOLDER.match(path)) and not secrets_at(path):
        return f"workspace/{found[1]}"
    path = path.replace(OWN_FOLDER, HOLE)
    start, is_cut, _ = path.partition(HOLE)
    tail = path.rpartition(HOLE)[2].lstrip("/")
    if not start.startswith(("/", "~")) and secrets_at(tail):
        tail = posixpath.normpath(tail)
        if posixpath.basename(tail).startswith(".env"):
            return tail
        return f"~/{tail}" if tail.startswith((".", "Library/")) else f"~/…/{tail}"
    if is_cut:
        start = start[: start.rfind("/") + 1]
        if not start.strip("/"):
            return None
    if "\n" in start or len(start) > 300:
        return None
    place = posixpath.normpath(start)
    return place if place.startswith(("/", "~", "..")) else "workspace"
