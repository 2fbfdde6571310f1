"""Filling in a page's template."""

import operator
import re
from typing import Any
from urllib.parse import quote

from fastapi import Request
from jinja2 import Environment, PackageLoader

from pi_common.analysis.wording import CAVEAT
from pi_registry.accounts.tokens import ANONYMOUS
from pi_registry.inspection.behaviour_tables import Entry
from pi_registry.inspection.differences import MAX_LINES
from pi_registry.inspection.permission_words import describe_permissions
from pi_registry.packages.advisories import explain_advisory
from pi_registry.web.behaviour_rows import finding_rows, rows_by_heading
from pi_registry.web.safe_html import count_hidden, markdown, marked
from pi_sdk.text import printable


def file_url(package: Any, path: str, archive: str | None = None) -> str:
    """Return the page of a file in a release. The archive is named only where the release has several."""
    which = f"?archive={quote(archive)}" if archive and len(package["files"]) > 1 else ""
    return f"/packages/{package['name']}/{quote(package['version'])}/files/{quote(path)}{which}"


def place_url(package: Any, entry: Entry) -> str:
    """Return the address of an entry's `file` in the viewer, at its `line` if it has one."""
    url = file_url(package, entry["file"], entry.get("archive"))
    line = entry.get("line")
    if not line:
        return url
    if line > MAX_LINES:
        url += f"{'&' if '?' in url else '?'}page={(line - 1) // MAX_LINES + 1}"
    return f"{url}#L{line}"


def own_address(request: Request) -> str:
    """Return a request's path and query, for a link that leads back to it."""
    query = request.scope["query_string"].decode("latin-1")
    path = quote(request.scope["path"])
    return f"{path}?{query}" if query else path


_templates = Environment(
    loader=PackageLoader("pi_registry.web"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_templates.filters |= {
    "markdown": markdown,
    "marked": marked,
    "count_hidden": count_hidden,
    "permissions": describe_permissions,
    "any_tag": lambda identity: re.sub(r"@refs/tags/.*", "@refs/tags/*", identity),
    "explained": explain_advisory,
}
_templates.globals |= {
    "file_url": file_url,
    "place_url": place_url,
    "finding_rows": finding_rows,
    "rows_by_heading": rows_by_heading,
    "CAVEAT": CAVEAT,
}
_templates.tests["contains"] = operator.contains


def render(request: Request, template: str, **values: Any) -> str:
    """Fill in a template with `values`, and with what every page shows."""
    replica = request.app.state.replica
    return _templates.get_template(template).render(
        title=replica.settings.title,
        url=replica.url(request),
        visitor=request.scope.get("caller", ANONYMOUS),
        has_session="authorization" not in request.headers,
        address=own_address(request) if request.method == "GET" else "/",
        **values,
    )
