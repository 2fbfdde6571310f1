"""The mirror's routes: under /mirror for installers, and under /api/v1/mirror for `pi registry mirror`."""

import asyncio
import functools
import tempfile
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field

from pi_common.mirrors import MirroredRelease
from pi_registry.accounts import ids, names
from pi_registry.mirror import accepting, files, offers, python_index
from pi_registry.mirror.files import KEY
from pi_registry.packages import osv_queries
from pi_registry.packages.holders import count_download
from pi_registry.packages.listing import WITHHELD
from pi_registry.refusal import Refusal
from pi_registry.storage.blobs import chunks
from pi_registry.web.replica import SignedIn, ThisReplica, Visitor
from pi_registry.web.routes.index import JSON

installing = APIRouter(prefix="/mirror", tags=["mirror"])
filling = APIRouter(prefix="/api/v1/mirror", tags=["mirror"])
Key = Annotated[str, Path(pattern=KEY)]
Id = Annotated[str, Query(alias="id")]


class Runtime(BaseModel):
    """The files of Pi's libraries, as one release of pi-host pins them."""

    files: list[Annotated[str, Field(pattern=KEY)]] = Field(max_length=2000)


@installing.get("/releases")
def list_releases(replica: ThisReplica, caller: Visitor, id_: Id, parts: bool = False) -> Any:
    """List the releases of a package that may be installed. `parts` adds those of a repository's folders."""
    with replica.database.reading() as db:
        return JSONResponse(offers.releases_on_offer(db, caller, ids.name_or_id(id_), with_parts=parts))


@installing.get("/public")
def is_public(replica: ThisReplica, caller: Visitor, id_: Id) -> bool:
    """Say whether anyone could fetch a package or dependency from its source when it was mirrored."""
    with replica.database.reading() as db:
        return offers.is_public(db, caller, ids.name_or_id(id_))


@installing.post("/advisories")
def query(replica: ThisReplica, caller: Visitor, question: osv_queries.OsvQuery) -> Any:
    """Answer as `/v1/query` does, but refuse an outsider: a lost login must not pass for no advisory."""
    with replica.database.reading() as db:
        ids.require_of_the_mirror(db, caller, "read")
        return {"vulns": osv_queries.answer(db, caller, question)}


@installing.get("/files/{key}/signatures")
def list_signatures(replica: ThisReplica, caller: Visitor, key: Key) -> Any:
    """List the signatures that came with a file, and those that were added here."""
    with replica.database.reading() as db:
        return offers.signatures_of(db, caller, key)


@installing.get("/files/{key}")
@installing.get("/files/{key}/{filename}", include_in_schema=False)  # as Python's installers need it
def download(replica: ThisReplica, caller: Visitor, key: Key, filename: str = "") -> Response:
    """Serve a file by its hash, such as `sha512-HEX`."""
    with replica.database.reading() as db:
        if filename.endswith(".metadata"):
            return Response(python_index.metadata(db, caller, key), media_type="text/plain")
        file, parts = files.require(db, caller, key)
    own = [part for part in parts if part.package == part.project and part.review not in WITHHELD]
    if own and caller.user:
        with replica.database.noting() as db:
            count_download(db, caller, own[-1].project, own[-1].version)
    body, headers = chunks(replica.blobs.open(file.sha256)), {"content-length": str(file.size)}
    return StreamingResponse(body, 200, headers, "application/octet-stream")


@installing.get("/pypi/{index}/{name}/")
def list_python_files(replica: ThisReplica, caller: Visitor, index: str, name: str) -> Response:
    """List a Python project's files in the JSON of PEP 691. The index `default` has those of every index."""
    name = names.canonical(name)
    with replica.database.reading() as db:
        links = python_index.links(db, caller, index, name)
    return JSONResponse({"meta": {"api-version": "1.0"}, "name": name, "files": links}, media_type=JSON)


@filling.get("/followed")
def list_followed(replica: ThisReplica, caller: SignedIn) -> Any:
    """List the sources that `pi registry mirror --update` asks for newer releases."""
    with replica.database.reading() as db:
        return offers.followed_sources(db, caller)


@filling.put("/files/{key}", status_code=204)
async def upload(request: Request, replica: ThisReplica, caller: SignedIn, key: Key) -> None:
    """Take the request's body as a file that a release is about to name."""
    caller.require("publish")
    with tempfile.TemporaryFile() as content:
        async for chunk in request.stream():
            content.write(chunk)
        if content.tell() > replica.settings.max_upload_mb << 20:
            raise Refusal(
                413, f"the file is over the registry's --max-upload-mb of {replica.settings.max_upload_mb}"
            )
        await run_in_threadpool(files.store, replica.database, replica.blobs, caller, key, content)


@filling.post("/releases")
async def add_release(
    replica: ThisReplica,
    caller: SignedIn,
    release: MirroredRelease,
    renew: bool = False,
    create: bool = True,
    locked: bool = False,
) -> Any:
    """Add a release with its tree. If the answer has `missing`, upload those files and send it again."""
    storage = (replica.database, replica.blobs, replica.settings)
    work = functools.partial(
        accepting.accept, *storage, caller, release, renew=renew, create=create, locked=locked
    )
    return await asyncio.get_running_loop().run_in_executor(replica.checkers, work)


@filling.post("/runtime")
def add_runtime(replica: ThisReplica, caller: SignedIn, runtime: Runtime) -> Any:
    """Serve Pi's libraries. If the answer has any `missing`, upload those files and send it again."""
    with replica.database.writing() as db:
        return {"missing": files.add_runtime(db, caller, runtime.files)}
