"""Reading file URLs, and keeping the credentials in URLs out of files and messages."""

import re
from urllib.parse import unquote

_WEB_USER = re.compile(r"(https?://)[^/\s]*@", re.IGNORECASE)
_PASSWORD = re.compile(r"(://[^/:@\s]*):(?!\d+/)[^\s]*?@(?=[^@/\s]+(?:/|$|\s))")
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"`)]*", re.IGNORECASE)


def redact(text: str) -> str:
    """The text without its URLs' passwords, tokens and queries. An ssh user's name is no secret."""
    return _QUERY.sub(r"\1", _WEB_USER.sub(r"\1", _PASSWORD.sub(r"\1@", text)))


def file_path(url: str) -> str:
    """The path in a `file:` URL, however malformed. `%00` stays, as no path holds a NUL."""
    return unquote(re.sub(r"(?i)^file:(//[^/]*)?|[?#].*", "", url).replace("%00", "%2500"))
