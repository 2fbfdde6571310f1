"""The JSON API of organisations: teams, access, review, signatures, policy and who has what."""

import asyncio
import json
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from pi_registry import access, holders, organisations, people, policies, releases, review
from pi_registry.signing import Signatures
from pi_registry.web.replica import Name, ThisReplica, Visitor, Who

router = APIRouter(prefix="/api/v1", tags=["organisations"])
documents = APIRouter(tags=["organisations"])
Words = Annotated[list[Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]], Field(max_length=2000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt limit must never mean no limit


class Team(Body):
    roles: list[Literal["reader", "publisher", "reviewer", "admin"]] | None = None
    groups: Words | None = None
    members: Words | None = None
    prefixes: Annotated[Words, Field(max_length=50)] | None = None


class Access(Body):
    owner: str | None = Field(None, description="ORGANISATION or ORGANISATION/TEAM")
    visibility: access.Visibility | None = None


class Decision(Body):
    sha256: Words = Field([], description="To approve: of every file of the release")
    note: str = Field("", max_length=500)


class Signed(Body):
    bundle: dict[str, Any]
    public_key: str | None = Field(None, description="In PEM, for a key that is not P-256")

    def signatures(self) -> Signatures:
        key = self.public_key.encode(errors="replace") if self.public_key else None
        return Signatures(json.dumps(self.bundle).encode(), None, key)


class Policy(Signed):
    text: str = Field(description="The document, whose UTF-8 was signed")


@router.get("/organisations/{organisation}")
def show_organisation(here: ThisReplica, caller: Who, organisation: str) -> Any:
    with here.database.reading() as db:
        return organisations.describe(db, caller, organisation)


@router.put("/organisations/{organisation}/teams/{team}", status_code=204)
def set_team(here: ThisReplica, caller: Who, organisation: str, team: str, body: Team) -> None:
    with here.database.writing() as db:
        organisations.set_team(db, caller, f"{organisation}/{team}", body.model_dump(exclude_none=True))


@router.delete("/organisations/{organisation}/teams/{team}", status_code=204)
def remove_team(here: ThisReplica, caller: Who, organisation: str, team: str) -> None:
    with here.database.writing() as db:
        organisations.remove_team(db, caller, f"{organisation}/{team}")


@router.put("/organisations/{organisation}/policy")
def set_policy(here: ThisReplica, caller: Who, organisation: str, body: Policy) -> Any:
    return policies.store(here.database, here.settings, caller, organisation, body.text, body.signatures())


@router.put("/packages/{name}/access", status_code=204)
def set_access(here: ThisReplica, caller: Who, name: Name, body: Access) -> None:
    with here.database.writing() as db:
        organisations.set_access(db, caller, name, body.owner, body.visibility)


@router.get("/reviews")
def waiting(here: ThisReplica, caller: Who) -> Any:
    """The held releases that the caller may look at."""
    with here.database.reading() as db:
        return review.waiting(db, caller)


@router.post("/packages/{name}/releases/{version}/approve", status_code=204)
def approve(here: ThisReplica, caller: Who, name: Name, version: str, body: Decision) -> None:
    with here.database.writing() as db:
        review.decide(db, caller, name, version, body.sha256, body.note, approve=True)


@router.post("/packages/{name}/releases/{version}/reject", status_code=204)
def reject(here: ThisReplica, caller: Who, name: Name, version: str, body: Decision) -> None:
    with here.database.writing() as db:
        review.decide(db, caller, name, version, body.sha256, body.note, approve=False)


@router.post("/packages/{name}/files/{filename}/signatures")
async def sign(here: ThisReplica, caller: Who, name: Name, filename: str, body: Signed) -> Any:
    """They are read from `/files/NAME/FILE.signatures.json`."""
    arguments = (here.database, here.blobs, here.settings, caller, name, filename, body.signatures())
    return await asyncio.get_running_loop().run_in_executor(here.checkers, releases.sign, *arguments)


@router.get("/packages/{name}/holders")
def list_holders(here: ThisReplica, caller: Who, name: Name, version: str | None = None) -> Any:
    with here.database.reading() as db:
        access.need(db, caller, "trace", name)
        return holders.holders(db, name, version)


@router.put("/installed", status_code=204)
def report(here: ThisReplica, caller: Who, body: holders.Report) -> None:
    """What one machine has installed in one place."""
    with here.database.noting() as db:
        holders.record_report(db, caller, body)


@router.delete("/users/{user}")
def remove_user(here: ThisReplica, caller: Who, user: str) -> Any:
    """Ends a leaver's access. For the scope `admin`."""
    with here.database.writing() as db:
        return people.remove(db, caller, user)


@documents.get("/policy.json")
@documents.get("/policy.json.sigstore.json")
def main_policy(request: Request, here: ThisReplica, caller: Visitor) -> Response:
    """That of the main organisation."""
    return policy(request, here, caller, "")


@documents.get("/organisations/{organisation}/policy.json")
@documents.get("/organisations/{organisation}/policy.json.sigstore.json")
def policy(request: Request, here: ThisReplica, caller: Visitor, organisation: str) -> Response:
    with here.database.reading() as db:
        data = policies.read(db, caller, organisation, bundle=request.url.path.endswith(".sigstore.json"))
    return Response(data, media_type="application/json")
