"""The pages that people browse. They run no script, and publishers' text is only ever text."""

import asyncio
import functools
import inspect
import math
import posixpath
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from pi_registry.accounts import access
from pi_registry.accounts.tokens import Principal
from pi_registry.inspection import differences
from pi_registry.inspection.archive_files import list_members, read_members
from pi_registry.inspection.contents import KINDS
from pi_registry.inspection.mirrored import dependencies_of
from pi_registry.packages import catalog, review, search
from pi_registry.packages.mirrored_trees import record_of, stored_files
from pi_registry.refusal import Refusal
from pi_registry.signing import signatures
from pi_registry.web.links import file_url, package_url
from pi_registry.web.pages import render
from pi_registry.web.readme import markdown
from pi_registry.web.replica import Name, Replica, SignedIn, ThisReplica, Visitor

PAGE_SIZE = 24
MAX_LISTED = 2000  # files on one page
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


def _opens_archives(route: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    """Run a route in the replica's small pool of readers, as opening archives takes memory."""

    @functools.wraps(route)
    async def in_turn(**arguments: Any) -> Any:
        work = functools.partial(route, **arguments)
        return await asyncio.get_running_loop().run_in_executor(arguments["replica"].readers, work)

    del in_turn.__wrapped__  # or the framework would take it for a function that is not async
    in_turn.__signature__ = inspect.signature(route)  # type: ignore[attr-defined]
    return in_turn


@router.get("/")
def browse(
    request: Request, replica: ThisReplica, caller: Visitor, q: str = "", kind: str = "", page: PageNumber = 1
) -> Any:
    """Show a page of search results."""
    kind = kind if kind in KINDS else ""
    with replica.database.reading() as db:
        found = search.search(db, caller, q, kind, PAGE_SIZE, (page - 1) * PAGE_SIZE)
    pages = max(math.ceil(found["total"] / PAGE_SIZE), 1)
    if page > pages:
        return RedirectResponse(f"/?{urlencode({'q': q, 'kind': kind, 'page': pages})}", 303)
    return render(request, "search.html", q=q, kind=kind, kinds=KINDS, page=page, pages=pages, **found)


@router.get("/reviews")
@_opens_archives
def waiting(
    request: Request,
    replica: ThisReplica,
    caller: SignedIn,
    state: review.Withheld = "held",
    page: PageNumber = 1,
) -> str:
    """Show the releases that wait for review, or were rejected, each with what is new in its behaviour."""
    with replica.database.reading() as db:
        by_state = {each: review.withheld(db, caller, each) for each in get_args(review.Withheld)}
    values = _paged(by_state[state], page, PAGE_SIZE)
    for each in values["items"]:
        package = replica.package(caller, each["name"], each["version"])
        each["package"] = replica.with_behaviour(caller, package, replica.previous(caller, package))
    return render(request, "reviews.html", state=state, by_state=by_state, **values)


@router.get("/packages/{name}")
@_opens_archives
def show(
    request: Request, replica: ThisReplica, caller: Visitor, name: Name, version: str | None = None
) -> str:
    """Show a release: what it does, holds and asks for, and what it changes."""
    return _release_page(request, replica, caller, replica.package(caller, name, version))


def _release_page(
    request: Request, replica: Replica, caller: Principal, package: dict[str, Any], **values: Any
) -> str:
    contents = package["contents"] or {}
    old = replica.previous(caller, package)
    package = replica.with_members(caller, replica.with_behaviour(caller, package, old))
    paths = list_members(replica.database, replica.blobs, _archives(package)[0])

    known = {*paths, *(str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1])}

    def locate(path: str) -> str | None:
        """A README is written beside the sources, of which a wheel keeps the module's folder."""
        root = contents.get("root") or next(iter(paths), "").partition("/")[0]
        for each in (posixpath.normpath(f"{root}/{path}"), path, path.removeprefix("src/")):
            if each in known:
                return file_url(package, each)
        return None

    readme = markdown(package["readme"], locate) if package["markdown"] else None
    is_oldest = package["versions"][-1]["version"] == package["version"]
    if package["review"] or not is_oldest:
        values |= _changes(replica, caller, old, package)
    return render(request, "package.html", package=package, readme=readme, is_oldest=is_oldest, **values)


@router.get("/packages/{name}/compare/{pair}")
@_opens_archives
def compare(
    request: Request,
    replica: ThisReplica,
    caller: Visitor,
    name: Name,
    pair: str,
    path: str = "",
    archive: str = "",
    page: PageNumber = 1,
) -> str:
    """Show the diff for `OLD...NEW`, or all of NEW if there is no OLD. `path` narrows it to one file."""
    before, dots, after = pair.partition("...")
    if not (dots and after):
        raise Refusal(404, "write the releases to compare as OLD...NEW")
    old = replica.package(caller, name, before) if before else None
    package = replica.with_behaviour(caller, replica.package(caller, name, after), old)
    package = replica.with_members(caller, package)
    values = _changes(replica, caller, old, package)
    chosen = values["changed_files"]
    if path:
        chosen = [c for c in chosen if c.side.path == path and archive in ("", c.side.file["filename"])]
        if not chosen:
            raise Refusal(404, f"{path} is the same in both releases, or in neither")
    values |= _paged(chosen, page, differences.MAX_FILES)
    differences.compare_lines(replica.blobs, values["items"])
    return render(request, "compare.html", package=package, path=path, **values)


@router.get("/packages/{name}/{version}/files/{path:path}")
@_opens_archives
def show_file(
    request: Request,
    replica: ThisReplica,
    caller: Visitor,
    name: Name,
    version: str,
    path: str,
    archive: str = "",
    page: PageNumber = 1,
) -> str:
    """Show a file of a release, or else list everything under a folder."""
    package = replica.package(caller, name, version)
    folder = f"{path.rstrip('/')}/".lstrip("/")
    inside = []
    for file, top in _archives_with(replica, package, path, archive):
        listed = list_members(replica.database, replica.blobs, file)
        members = {top + each: member for each, member in listed.items()}
        if member := members.get(path):
            is_large = member.size > differences.MAX_TEXT_BYTES
            inner = path.removeprefix(top)
            lines = (
                None
                if is_large
                else differences.text_lines(read_members(replica.blobs, file, [inner])[inner])
            )
            values = {"file": file, "member": member, "is_large": is_large, "whole": lines and "".join(lines)}
            return render(
                request,
                "file.html",
                package=package,
                path=path,
                **values,
                **_paged(lines, page, differences.MAX_LINES),
            )
        inside += [(file, each, member) for each, member in members.items() if each.startswith(folder)]
    if not inside:
        raise Refusal(404, f"{name} {package['version']} has no file {path}")
    return render(request, "files.html", package=package, path=folder, **_paged(inside, page, MAX_LISTED))


@router.get("/packages/{name}/{version}/keys/{fingerprint}.pub")
def public_key(replica: ThisReplica, caller: Visitor, name: Name, version: str, fingerprint: str) -> Response:
    """Serve a public key that signed a file of the release."""
    with replica.database.reading() as db:
        for file in catalog.package(db, caller, name, version)["files"]:
            if pem := signatures.public_key(db, file["filename"], f"key:sha256:{fingerprint}"):
                return Response(pem, media_type="text/plain")
    raise Refusal(404, f"the registry has no such key for {name} {version}")


@router.post("/packages/{name}/{version}/review")
def decide(
    request: Request,
    replica: ThisReplica,
    caller: SignedIn,
    name: Name,
    version: str,
    decision: Annotated[Literal["approve", "reject"], Form()],
    sha256: Annotated[list[str], Form()],
    seen: Annotated[int, Form(ge=0)] = 0,
    note: Annotated[str, Form(max_length=1000)] = "",  # the form's 500, as each line break is sent as two
) -> Response:
    """Take a reviewer's form. If the release has changed since it was drawn, show it as it is now."""
    try:
        with replica.database.writing() as db:
            review.decide(
                db, caller, name, version, review.Decision(decision == "approve", note, sha256, seen)
            )
    except Refusal as refusal:
        if refusal.status != 409:
            raise
        package = replica.package(caller, name, version)
        page = _release_page(request, replica, caller, package, problem=refusal.message, note=note)
        return HTMLResponse(page, refusal.status)
    return release(name, version)


@router.get("/packages/{name}/{version}")
def release(name: Name, version: str) -> Response:
    """Redirect to a release's page."""
    return RedirectResponse(package_url(name, version), 303)


def _archives(package: dict[str, Any]) -> list[Any]:
    return sorted(package["files"], key=lambda file: not file["filename"].endswith(".whl"))


def _archives_with(
    replica: Replica, package: dict[str, Any], path: str, archive: str
) -> list[tuple[Any, str]]:
    """List the archives that may hold a path, each with the folder that it is shown in.

    Those are the release's own and then, if it is mirrored, the dependencies that the path is inside.
    """
    name, version = package["name"], package["version"]
    found = [(each, "") for each in _archives(package) if archive in ("", each["filename"])]
    with replica.database.reading() as db:
        release, stored = record_of(db, name, version), stored_files(db, name, version)
    root = (package["contents"] or {}).get("root", ".")
    for each in dependencies_of(release) if release else ():
        for top in {f"{posixpath.normpath(f'{home}/{each.folder}')}/" for home in (".", root)}:
            if each.key and f"{path}/".startswith(top):
                found.append(({"filename": each.filename, "sha256": stored[each.key], "key": each.key}, top))
    return found


def _changes(replica: Replica, caller: Principal, old: Any, package: dict[str, Any]) -> dict[str, Any]:
    with replica.database.reading() as db:
        may_review = access.may(caller, "review", access.require(db, caller, "read", package["name"]))
    newest_first = [each["version"] for each in package["versions"]]
    return {
        "old": old,
        "is_backwards": old and newest_first.index(old["version"]) < newest_first.index(package["version"]),
        "changes": differences.summary(old and replica.with_members(caller, old), package),
        "changed_files": differences.changed_files(
            replica.database, replica.blobs, old["files"] if old else [], _archives(package)
        ),
        "may_review": may_review,
    }


def _paged(items: list[Any] | None, page: int, size: int) -> dict[str, Any]:
    pages = max(math.ceil(len(items or ()) / size), 1)
    start = (min(page, pages) - 1) * size
    return {
        "items": items and items[start : start + size],
        "start": start,
        "page": min(page, pages),
        "pages": pages,
    }
