"""The JSON API: search, packages, what owners change, and OSV queries."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from pi_registry.accounts import access, ids, names, tokens
from pi_registry.inspection.contents import Kind
from pi_registry.oidc import trusted_publishers
from pi_registry.packages import advisories, osv_queries, releases, search
from pi_registry.storage.database import timestamp
from pi_registry.web.replica import Name, SignedIn, ThisReplica, Visitor

router = APIRouter(prefix="/api/v1", tags=["packages"])
osv = APIRouter(tags=["advisories"])
Count = Annotated[int, Query(ge=0, le=1 << 30)]
Text = Annotated[str, Field(max_length=500)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Reason(BaseModel):
    """Why a release is yanked, or a package deprecated."""

    reason: Text = ""


class TrustedPublisher(BaseModel):
    """The CI jobs that may publish: their OIDC issuer, and claims in which `*` is any text."""

    issuer: str
    claims: dict[Text, Text] = Field(max_length=20)


@router.get("/search", summary="Search")
def search_packages(
    replica: ThisReplica,
    caller: Visitor,
    q: str = "",
    kind: Kind | None = None,
    limit: Limit = 20,
    offset: Count = 0,
) -> Any:
    """Find the packages that have every word of `q`."""
    with replica.database.reading() as db:
        return search.search(db, caller, q, kind, limit, offset)


@router.get("/packages/{name}")
def show_package(replica: ThisReplica, caller: Visitor, name: Name, version: str | None = None) -> Any:
    """Describe a package at its latest release, or at `version`, which may be a range."""
    package = replica.package(caller, name, version)
    return replica.with_behaviour(caller, package, replica.previous(caller, package))


@router.put("/packages/{name}/releases/{version}/yank", status_code=204)
def yank(replica: ThisReplica, caller: SignedIn, name: Name, version: str, body: Reason) -> None:
    """Yank a release, so that it is installed only by its exact version."""
    with replica.database.writing() as db:
        releases.yank(db, caller, name, version, body.reason)


@router.delete("/packages/{name}/releases/{version}/yank", status_code=204)
def unyank(replica: ThisReplica, caller: SignedIn, name: Name, version: str) -> None:
    """Bring a yanked release back."""
    with replica.database.writing() as db:
        releases.yank(db, caller, name, version, None)


@router.put("/packages/{name}/deprecation", status_code=204)
def deprecate(replica: ThisReplica, caller: SignedIn, name: Name, body: Reason) -> None:
    """Mark a package as deprecated."""
    with replica.database.writing() as db:
        releases.deprecate(db, caller, name, body.reason)


@router.delete("/packages/{name}/deprecation", status_code=204)
def undeprecate(replica: ThisReplica, caller: SignedIn, name: Name) -> None:
    """Take the mark of deprecation away."""
    with replica.database.writing() as db:
        releases.deprecate(db, caller, name, None)


@router.post("/packages/{name}/advisories", status_code=204)
def advise(replica: ThisReplica, caller: SignedIn, name: Name, record: advisories.OsvRecord) -> None:
    """Publish an OSV record about a package, in place of any with the same id."""
    with replica.database.writing() as db:
        advisories.advise(db, caller, name, record)


@router.put("/packages/{name}/owners/{user}", status_code=204)
def add_owner(replica: ThisReplica, caller: SignedIn, name: Name, user: str) -> None:
    """Add an owner to a package."""
    with replica.database.writing() as db:
        names.add_owner(db, caller, name, user)


@router.delete("/packages/{name}/owners/{user}", status_code=204)
def remove_owner(replica: ThisReplica, caller: SignedIn, name: Name, user: str) -> None:
    """Remove an owner, and the CI jobs that they trusted."""
    with replica.database.writing() as db:
        names.remove_owner(db, caller, name, user)


@router.get("/packages/{name}/publishers")
def list_publishers(replica: ThisReplica, caller: SignedIn, name: Name) -> Any:
    """List the CI jobs that may publish a package."""
    with replica.database.reading() as db:
        return trusted_publishers.trusted(db, caller, name)


@router.post("/packages/{name}/publishers")
def add_publisher(replica: ThisReplica, caller: SignedIn, name: Name, body: TrustedPublisher) -> Any:
    """Let a CI job publish a package with its OIDC token."""
    with replica.database.writing() as db:
        return {
            "id": trusted_publishers.trust(
                db, caller, name, body.issuer, body.claims, replica.settings.oidc_issuers
            )
        }


@router.delete("/packages/{name}/publishers/{id}", status_code=204)
def remove_publisher(replica: ThisReplica, caller: SignedIn, name: Name, id: str) -> None:
    """Stop trusting a CI job."""
    with replica.database.writing() as db:
        trusted_publishers.distrust(db, caller, name, id)


@router.get("/log")
def read_log(
    replica: ThisReplica, caller: SignedIn, package: str = "", after: Count = 0, limit: Limit = 1000
) -> Any:
    """Read the audit log, oldest first: a package's for its owners, and all of it for an admin."""
    with replica.database.reading() as db:
        name = ids.stored_name(db, caller, package) if package else None
        if name:
            access.require(db, caller, "manage", name)
        else:
            caller.require("admin")
        return tokens.read_log(db, name, after, limit)


@router.get("/whoami")
def whoami(caller: SignedIn) -> Any:
    """Describe the caller's token, and their teams."""
    about = {"user": caller.user, "token": caller.token, "scopes": caller.scopes, "packages": caller.packages}
    teams = {team: sorted(roles) for team, roles in caller.teams.items()}
    return about | {"expires": timestamp(caller.expires), "teams": teams}


@router.get("/tokens")
def list_tokens(replica: ThisReplica, caller: SignedIn) -> Any:
    """List the caller's tokens."""
    caller.require("manage")
    with replica.database.reading() as db:
        return tokens.list_tokens(db, caller.user)


@router.delete("/tokens/{id}", status_code=204)
def revoke_token(replica: ThisReplica, caller: SignedIn, id: str) -> None:
    """Revoke a token by its id."""
    with replica.database.writing() as db:
        tokens.revoke_token(db, caller, id)


@osv.post("/v1/query")
def query(replica: ThisReplica, caller: Visitor, question: osv_queries.OsvQuery) -> Any:
    """Answer OSV's query API, from the advisories that were published here."""
    with replica.database.reading() as db:
        return {"vulns": osv_queries.answer(db, caller, question)}
