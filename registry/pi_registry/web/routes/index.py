"""The Python index that installers read: PEP 503, 592, 658, 691, 700, 740 and 792."""

import hashlib
from functools import lru_cache
from html import escape
from typing import Any, NamedTuple

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse, StreamingResponse
from sqlalchemy import Connection, select
from starlette.routing import Route

from pi_common.indexes import RESERVATIONS
from pi_registry.accounts import access, reserved_names
from pi_registry.accounts.access import Ownership
from pi_registry.accounts.ids import is_id
from pi_registry.accounts.names import canonical
from pi_registry.packages.advisories import affecting, records_of
from pi_registry.packages.catalog import files_of, require_file
from pi_registry.packages.holders import count_download
from pi_registry.refusal import Refusal
from pi_registry.signing.signatures import bundles_of
from pi_registry.storage.blobs import chunks
from pi_registry.storage.database import timestamp
from pi_registry.storage.tables import files, projects
from pi_registry.web.links import SLASH_IN_ID
from pi_registry.web.replica import Replica, ThisReplica, Visitor

API_VERSION = "1.4"
JSON = "application/vnd.pypi.simple.v1+json"
HTML = "application/vnd.pypi.simple.v1+html"
_OFFERED = {  # of equal wishes, the first is granted
    JSON: JSON,
    JSON.replace("v1", "latest"): JSON,
    HTML: HTML,
    HTML.replace("v1", "latest"): HTML,
    **dict.fromkeys(("text/html", "text/*", "*/*"), "text/html"),
    "application/*": JSON,
}
_BESIDE = {
    ".metadata": (files.c.core_metadata, "text/plain"),
    ".sigstore.json": (files.c.bundle, "application/json"),
    ".provenance": (files.c.provenance, "application/vnd.pypi.integrity.v1+json"),
}
_SIGNATURES = ".signatures.json"

router = APIRouter(tags=["index"])


class IndexPage(NamedTuple):
    """A page of the index, ready to be sent and to be cached."""

    body: bytes
    etag: str
    ownership: Ownership | None = None  # of a project's page, which is remembered once for all who ask


@router.get("/simple/")
@router.head("/simple/", include_in_schema=False)
async def list_projects(request: Request, replica: ThisReplica, caller: Visitor) -> Response:
    """List every project that the caller may read, as HTML or JSON by the Accept header."""
    memory = await replica.memory(request)
    media_type = _negotiate(request.headers.get("accept") or "*/*")
    page = await memory.get(
        _root_page, media_type == JSON, access.readable(caller, await memory.get(access.audiences))
    )
    return _answer(
        request, page, media_type, _cache_scope(replica, not caller.user), "Accept, Authorization, Cookie"
    )


@router.get(f"/simple/{RESERVATIONS}")
@router.get(f"/{RESERVATIONS}", include_in_schema=False)  # the registry's own address will do as an index
async def list_reservations(request: Request, replica: ThisReplica, caller: Visitor) -> Response:
    """List the SHA-256 digests of the `prefixes` and `names` that no other index may supply."""
    memory = await replica.memory(request)
    page = await memory.get(_reservations_page, tuple(sorted(caller.roles)))
    return _answer(request, page, "application/json", "private", "Authorization, Cookie")


@router.get("/simple/{name}/")
async def list_files(name: str, request: Request) -> Response:
    """List a project's files. In JSON, `_advisories` has the OSV records that affect each."""
    proper = canonical(name)
    if name != proper:
        return RedirectResponse(f"/simple/{proper}/", 301)
    replica: Replica = request.app.state.replica
    caller = await replica.caller(request, required=False)
    media_type = _negotiate(request.headers.get("accept") or "*/*")
    memory = await replica.memory(request)
    try:
        page = await memory.get(_project_page, media_type == JSON, name, replica.url(request))
        assert page.ownership
        is_public = access.check(caller, "read", page.ownership).is_public
    except Refusal as refusal:
        if refusal.status != 404:
            raise
        organisation = await memory.get(reserved_names.organisation_of, name) if caller.roles else ""
        prefixes = await memory.get(reserved_names.owned_prefixes)
        raise reserved_names.reservation(caller, name, prefixes, organisation) or refusal from None
    return _answer(request, page, media_type, _cache_scope(replica, is_public), "Accept")


async def _list_files_directly(request: Request) -> Response:
    """The busiest route, without the framework's handling of parameters, which costs more than the rest."""
    request.scope["route"] = FAST_ROUTE  # for the metrics
    return await list_files(request.path_params["name"], request)


FAST_ROUTE = Route("/simple/{name}/", _list_files_directly)


@router.get("/files/{name}/{filename}")
@router.head("/files/{name}/{filename}", include_in_schema=False)
def download(name: str, filename: str, request: Request, replica: ThisReplica, caller: Visitor) -> Response:
    """Serve a file, or what goes with it.

    For that, add `.metadata`, `.sigstore.json`, `.provenance` or `.signatures.json` to its name. The last has
    every Sigstore bundle, and can grow.
    """
    suffix = next((suffix for suffix in (*_BESIDE, _SIGNATURES) if filename.endswith(suffix)), "")
    column, media_type = _BESIDE.get(suffix, (files.c.size, "application/octet-stream"))
    name, filename = name.replace(SLASH_IN_ID, "/"), filename.removesuffix(suffix)
    with replica.database.reading() as db:
        file, is_public = require_file(db, caller, name, filename)
        if suffix == _SIGNATURES:
            return JSONResponse({"sha256": file.sha256, "signatures": bundles_of(db, filename)})
        value = db.scalar(select(column).filter_by(filename=filename))
    if value is None:
        raise Refusal(404, f"there is no file {filename}{suffix}")
    lasting = f"{_cache_scope(replica, is_public)}, max-age=31536000, immutable"
    headers = {"etag": f'"{file.sha256}{suffix}"', "cache-control": lasting}
    if _is_unchanged(request, headers["etag"]):
        return Response(None, 304, headers)
    if suffix:
        return Response(value, 200, headers, media_type)
    if caller.user and request.method == "GET":
        with replica.database.noting() as db:
            count_download(db, caller, name, file.version)
    body = chunks(replica.blobs.open(file.sha256)) if request.method == "GET" else iter(())
    return StreamingResponse(body, 200, headers | {"content-length": str(value)}, media_type)


def _answer(request: Request, page: IndexPage, media_type: str, cache_scope: str, vary: str) -> Response:
    headers = {"etag": page.etag, "vary": vary, "cache-control": f"{cache_scope}, no-cache"}
    if _is_unchanged(request, page.etag):
        return Response(None, 304, headers)
    return Response(page.body, 200, headers, media_type)


def _cache_scope(replica: Replica, is_public: bool) -> str:
    return "public" if is_public and not replica.settings.private else "private"


def _is_unchanged(request: Request, etag: str) -> bool:
    return etag in request.headers.get("if-none-match", "")


@lru_cache(64)
def _negotiate(accept: str) -> str:
    wishes = {}
    for item in accept.lower().replace(" ", "").split(","):
        try:
            wishes[item.partition(";")[0]] = float(item.partition(";q=")[2].partition(";")[0] or 1)
        except ValueError:
            continue
    best = max(_OFFERED, key=lambda offer: wishes.get(offer, 0))
    if not wishes.get(best):
        raise Refusal(406, f"the index is served as {JSON}, {HTML} or text/html")
    return _OFFERED[best]


def _root_page(db: Connection, as_json: bool, audiences: tuple[str, ...]) -> IndexPage:
    names = sorted(db.scalars(select(projects.c.name).where(access.listed_for(audiences))))
    names = [name for name in names if not is_id(name)]  # what is mirrored has indexes of its own
    if as_json:
        return _json({"projects": [{"name": name} for name in names]})
    return _html("Simple index", {}, [(name, {"href": f"{name}/"}) for name in names])


def _reservations_page(db: Connection, member_of: tuple[str, ...]) -> IndexPage:
    return _page(orjson.dumps(reserved_names.reservations(db, member_of)))


def _project_page(db: Connection, as_json: bool, name: str, url: str) -> IndexPage:
    rows = files_of(db, name)
    ownership = Ownership(name, rows[0].organisation, rows[0].team, rows[0].visibility)
    return _listing(db, as_json, rows, url)._replace(ownership=ownership)


def _listing(db: Connection, as_json: bool, rows: list[Any], url: str) -> IndexPage:
    name = rows[0].project
    reason = rows[0].deprecated
    status = {"status": "active"} if reason is None else {"status": "deprecated", "reason": reason}
    links = [_link(row, url) for row in rows]
    if not as_json:
        meta = {"project-status": status["status"], "project-status-reason": reason}
        return _html(f"Links for {name}", meta, [(link["filename"], _attributes(link)) for link in links])
    records = records_of(db, name) if rows[0].is_advised else []
    versions = list(dict.fromkeys(row.version for row in rows))
    for row, link in zip(rows, links, strict=True):
        link["_advisories"] = affecting(records, row.version)
    return _json({"name": name, "project-status": status, "versions": versions, "files": links})


def _link(row: Any, url: str) -> dict[str, Any]:
    path = f"files/{row.project}/{row.filename}"
    return {
        "filename": row.filename,
        "url": f"../../{path}",
        "hashes": {"sha256": row.sha256},
        "size": row.size,
        "upload-time": timestamp(row.published),
        "requires-python": row.requires_python,
        "core-metadata": bool(row.metadata_sha256) and {"sha256": row.metadata_sha256},
        "yanked": row.yanked is not None and (row.yanked or True),
        "provenance": f"{url}/{path}.provenance" if row.is_attested else None,
    }


def _attributes(link: dict[str, Any]) -> dict[str, str | None]:
    metadata = f"sha256={link['core-metadata']['sha256']}" if link["core-metadata"] else None
    return {
        "href": f"{link['url']}#sha256={link['hashes']['sha256']}",
        "data-requires-python": link["requires-python"],
        "data-core-metadata": metadata,
        "data-dist-info-metadata": metadata,
        "data-yanked": {False: None, True: ""}.get(link["yanked"], link["yanked"]),
        "data-provenance": link["provenance"],
    }


def _json(document: dict[str, Any]) -> IndexPage:
    return _page(orjson.dumps({"meta": {"api-version": API_VERSION}, **document}))


def _html(title: str, meta: dict[str, Any], links: list[tuple[str, dict[str, str | None]]]) -> IndexPage:
    def tag(name: str, attributes: dict[str, str | None]) -> str:
        pairs = (f' {key}="{escape(value)}"' for key, value in attributes.items() if value is not None)
        return f"<{name}{''.join(pairs)}>"

    meta = {"repository-version": API_VERSION, **meta}
    lines = [
        f"<!DOCTYPE html>\n<html><head><title>{title}</title>",
        *(tag("meta", {"name": f"pypi:{key}", "content": value}) for key, value in meta.items() if value),
        "</head><body>",
        *(f"{tag('a', attributes)}{escape(text)}</a><br>" for text, attributes in links),
        "</body></html>\n",
    ]
    return _page("\n".join(lines).encode())


def _page(body: bytes) -> IndexPage:
    return IndexPage(body, f'"{hashlib.sha256(body).hexdigest()[:32]}"')
