"""Filling in a page's template."""

import operator
import re
import shlex
from typing import Any
from urllib.parse import quote

from fastapi import Request
from jinja2 import Environment, PackageLoader

from pi_common.analysis.wording import CAVEAT
from pi_common.mirrors import adding_server
from pi_registry.accounts.tokens import ANONYMOUS
from pi_registry.inspection.permission_words import describe_permissions, describe_reach
from pi_registry.packages.advisories import explain_advisory
from pi_registry.web import links
from pi_registry.web.behaviour_rows import finding_rows, rows_by_heading
from pi_registry.web.readme import markdown
from pi_registry.web.safe_html import count_hidden, marked
from pi_sdk.text import printable


def own_address(request: Request) -> str:
    """Return a request's path and query, for a link that leads back to it."""
    query = request.scope["query_string"].decode("latin-1")
    path = quote(request.scope["path"]).replace(quote(links.SLASH_IN_ID), "%2F")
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
    "reach": describe_reach,
    "any_tag": lambda identity: re.sub(r"@refs/tags/.*", "@refs/tags/*", identity),
    "for_shell": shlex.quote,
    "explained": explain_advisory,
}
_templates.globals |= {
    "package_url": links.package_url,
    "release_url": links.release_url,
    "compare_url": links.compare_url,
    "download_url": links.download_url,
    "file_url": links.file_url,
    "place_url": links.place_url,
    "finding_rows": finding_rows,
    "rows_by_heading": rows_by_heading,
    "adding_server": adding_server,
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
