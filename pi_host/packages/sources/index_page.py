"""A project's page on a Python index, in JSON (PEP 691 and 700) or HTML (PEP 503)."""

import json
import re
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urljoin

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from pydantic import BaseModel, Field

from pi_host.packages.indexes import Index
from pi_host.packages.network import HttpError, Network
from pi_sdk.errors import PiError

_ACCEPT = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1"}


class _Link(BaseModel):
    filename: str
    url: str
    hashes: dict[str, str] = {}
    yanked: bool | str | None = False
    upload_time: str | None = Field(None, alias="upload-time")
    provenance: str | None = None


@dataclass(frozen=True)
class IndexFile:
    name: str
    version: Version
    url: str
    hash: str | None
    yanked: str | None
    published: str | None
    provenance: str | None


def read_page(network: Network, index: Index, name: str) -> list[IndexFile]:
    """The project's files; none if the index does not have it."""
    url = f"{index.url}/{name}/"
    try:
        text, base = network.text(url, {**_ACCEPT, **index.headers(url)})
    except HttpError as error:
        if error.status == 404:
            return []
        raise
    try:
        links = json.loads(text)["files"] if text.lstrip().startswith("{") else _Anchors(text).links
        files = [_file(_Link.model_validate(link), name, base) for link in links]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise PiError(f"{url} is not the page of a Python index") from None
    return [file for file in files if file]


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
    )


class _Anchors(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.links: list[dict[str, Any]] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "a" and (href := values.get("href")):
            url, _, fragment = href.partition("#")
            algorithm, _, digest = fragment.partition("=")
            self.links.append(
                {
                    "filename": unquote(url.partition("?")[0].rpartition("/")[2]),
                    "url": url,
                    "hashes": {algorithm: digest},
                    "yanked": "data-yanked" in values and (values["data-yanked"] or True),
                    "upload-time": values.get("data-upload-time"),
                    "provenance": values.get("data-provenance"),
                }
            )
