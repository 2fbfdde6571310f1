"""The addresses of a package's pages and files. Each is built here, with the name percent-encoded."""

import re
from collections.abc import MutableMapping
from typing import Any
from urllib.parse import quote, unquote

from pi_registry.inspection.behaviour_tables import Entry
from pi_registry.inspection.differences import MAX_LINES

# Stands for a slash inside an id while a request is routed, which would otherwise end the name there.
SLASH_IN_ID = "\N{DIVISION SLASH}"
_WITH_NAME = re.compile(r"((?:/api/v1)?/packages/|/files/)([^/]*%2[Ff][^/]*)(.*)")


def keep_slashes_in_id(scope: MutableMapping[str, Any]) -> None:
    """Rewrite a request's path so that an id such as `npm:@scope%2Fname` stays one step of it."""
    if found := _WITH_NAME.fullmatch(scope.get("raw_path", b"").decode("latin-1")):
        scope["path"] = found[1] + unquote(found[2]).replace("/", SLASH_IN_ID) + unquote(found[3])


def package_url(name: str, version: str | None = None) -> str:
    """Return the page of a package, at its latest release unless `version` is given."""
    page = f"/packages/{_segment(name)}"
    return f"{page}?version={_segment(version)}" if version else page


def release_url(package: Any, below: str) -> str:
    """Return the address of something that belongs to a release, such as `review` or `files/PATH`."""
    return f"{package_url(package['name'])}/{_segment(package['version'])}/{quote(below)}"


def compare_url(name: str, old: str | None, new: str) -> str:
    """Return the page that compares two versions or, with no `old`, shows all of `new`."""
    return f"{package_url(name)}/compare/{_segment(old or '')}...{_segment(new)}"


def download_url(name: str, filename: str) -> str:
    """Return the address of an archive."""
    return f"/files/{_segment(name)}/{_segment(filename)}"


def file_url(package: Any, path: str, archive: str | None = None) -> str:
    """Return the page of a file in a release. The archive is named only where the release has several."""
    which = f"?archive={_segment(archive)}" if archive and len(package["files"]) > 1 else ""
    return release_url(package, f"files/{path}") + which


def place_url(package: Any, entry: Entry) -> str:
    """Return the address of an entry's `file` in the viewer, at its `line` if it has one."""
    url = file_url(package, entry["file"], entry.get("archive"))
    line = entry.get("line")
    if not line:
        return url
    if line > MAX_LINES:
        url += f"{'&' if '?' in url else '?'}page={(line - 1) // MAX_LINES + 1}"
    return f"{url}#L{line}"


def _segment(text: str) -> str:
    return quote(text, safe=":@")
