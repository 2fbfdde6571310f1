"""A project's page on a Python index, in JSON (PEP 691, 700 and 792) or HTML (PEP 503)."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urljoin

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from pydantic import BaseModel, Field

from pi_common.indexes import RESERVED_HEADER
from pi_host.packages.sources.index.carriers import is_carrier
from pi_host.packages.sources.index.configuration import Index
from pi_host.packages.sources.interface import RuledOut
from pi_host.web.network import HttpError, Network
from pi_sdk.errors import PiError

_STATUS_TAGS = {"pypi:project-status": "status", "pypi:project-status-reason": "reason"}
_ACCEPT = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1"}


class _Link(BaseModel):
    filename: str
    url: str
    hashes: dict[str, str] = {}
    yanked: bool | str | None = False
    upload_time: str | None = Field(None, alias="upload-time")
    provenance: str | None = None
    advisories: list[Any] = Field([], alias="_advisories")


class _Page(BaseModel):
    files: list[_Link]
    status: dict[str, str | None] = Field({}, alias="project-status")


@dataclass(frozen=True)
class IndexFile:
    """One file that an index lists."""

    name: str
    version: Version
    url: str
    hash: str | None
    yanked: str | None
    published: str | None
    provenance: str | None
    advisories: Sequence[Any]  # the OSV records that the index says affect it


@dataclass(frozen=True)
class Page:
    """All that an index says of one project."""

    files: Sequence[IndexFile] = ()
    status: str | None = None  # unless the project is active
    carriers: Sequence[IndexFile] = ()  # which hold signatures, and are no part of a release
    is_of_a_registry: bool = False  # one of ours, which serves its own packages and mirrors none
    is_absent: bool = False  # the index answered 404


def read_page(network: Network, index: Index, name: str) -> Page:
    """Fetch and read a project's page. It has no files if the index does not have the project."""
    url = f"{index.url}/{name}/"
    try:
        text, base = network.text(url, {**_ACCEPT, **index.headers(url)})
    except HttpError as error:
        if RESERVED_HEADER in error.headers:
            raise _reserved(index, name, is_member=error.status == 403) from None
        if error.status == 404:
            return Page(is_absent=True)
        if error.status == 401 and not index.login:
            error.hint = "It got no login: run `pi login`, or set PI_REGISTRY_URL and PI_REGISTRY_TOKEN."
        raise
    try:
        page = _Page.model_validate(json.loads(text) if text.lstrip().startswith("{") else _Html(text).page)
        files = [file for link in page.files if (file := _file(link, name, base))]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise PiError(f"{url} is not the page of a Python index") from None
    status, reason = page.status.get("status") or "active", page.status.get("reason") or "no reason given"
    own, carriers = ([file for file in files if is_carrier(file.name) == is_one] for is_one in (False, True))
    is_of_a_registry = any("advisories" in link.model_fields_set for link in page.files)
    return Page(own, None if status == "active" else f"{status}: {reason}", carriers, is_of_a_registry)


def _reserved(index: Index, name: str, *, is_member: bool) -> RuledOut:
    hint = f"Check the name. If you are a member, run `pi login {index.url}`."
    if is_member:
        hint = "Check the name. It may be held for review, rejected, or private to another team."
    return RuledOut(
        f"{name} is an organisation's name on {index.url}, which has no release of it for you. "
        "No other index may supply it",
        hint,
    )


def _file(link: _Link, project: str, base: str) -> IndexFile | None:
    parse = parse_wheel_filename if link.filename.endswith(".whl") else parse_sdist_filename
    try:
        name, version, *_ = parse(link.filename)
    except ValueError:
        return None
    if name != project or not re.fullmatch(r"\w[\w.+!-]*", link.filename):
        return None
    sha256 = link.hashes.get("sha256", "").lower()
    return IndexFile(
        name=link.filename,
        version=version,
        url=urljoin(base, link.url).partition("#")[0],
        hash=f"sha256:{sha256}" if re.fullmatch(r"[0-9a-f]{64}", sha256) else None,
        yanked="no reason given" if link.yanked is True else link.yanked or None,
        published=link.upload_time,
        provenance=link.provenance and urljoin(base, link.provenance),
        advisories=link.advisories,
    )


class _Html(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.page: dict[str, Any] = {"files": [], "project-status": {}}
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "meta" and (key := _STATUS_TAGS.get(values.get("name") or "")):
            self.page["project-status"][key] = values.get("content")
        if tag == "a" and (href := values.get("href")):
            url, _, fragment = href.partition("#")
            algorithm, _, digest = fragment.partition("=")
            self.page["files"].append(
                {
                    "filename": unquote(url.partition("?")[0].rpartition("/")[2]),
                    "url": url,
                    "hashes": {algorithm: digest},
                    "yanked": "data-yanked" in values and (values["data-yanked"] or True),
                    "upload-time": values.get("data-upload-time"),
                    "provenance": values.get("data-provenance"),
                }
            )
