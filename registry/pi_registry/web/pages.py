"""Filling in a page's template."""

import operator
import re
from typing import Any
from urllib.parse import quote

from fastapi import Request
from jinja2 import Environment, PackageLoader

from pi_registry.accounts.tokens import ANONYMOUS
from pi_registry.inspection.permission_words import describe_permissions
from pi_registry.packages.advisories import explain_advisory
from pi_registry.web.safe_html import count_hidden, markdown, marked
from pi_sdk.text import printable


def file_url(package: Any, path: str, archive: str | None = None) -> str:
    """Return the page of a file in a release. The archive is named only where the release has several."""
    which = f"?archive={quote(archive)}" if archive and len(package["files"]) > 1 else ""
    return f"/packages/{package['name']}/{quote(package['version'])}/files/{quote(path)}{which}"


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
_templates.globals["file_url"] = file_url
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
