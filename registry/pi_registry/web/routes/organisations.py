"""The JSON API of organisations: teams, access, review, signatures, policy and who has what."""

import asyncio
import json
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from pi_registry.accounts import access, organisations, people
from pi_registry.packages import holders, releases, review
from pi_registry.signing import policies
from pi_registry.signing.verification import UploadedSignatures
from pi_registry.web.replica import Name, SignedIn, ThisReplica, Visitor

router = APIRouter(prefix="/api/v1", tags=["organisations"])
documents = APIRouter(tags=["organisations"])
Words = Annotated[list[Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]], Field(max_length=2000)]


class StrictBody(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt limit must never mean no limit


class Team(StrictBody):
    roles: list[Literal["reader", "publisher", "reviewer", "admin"]] | None = None
    groups: Words | None = None
    members: Words | None = None
    prefixes: Annotated[Words, Field(max_length=50)] | None = None


class AccessChange(StrictBody):
    owner: str | None = Field(None, description="ORGANISATION or ORGANISATION/TEAM")
    visibility: access.Visibility | None = None


class ReviewDecision(StrictBody):
    sha256: Words = Field([], description="To approve: of every file of the release")
    note: str = Field("", max_length=500)


class SignatureBody(StrictBody):
    bundle: dict[str, Any]
    public_key: str | None = Field(None, description="In PEM, for a key that is not P-256")

    def signatures(self) -> UploadedSignatures:
        key = self.public_key.encode(errors="replace") if self.public_key else None
        return UploadedSignatures(json.dumps(self.bundle).encode(), None, key)


class SignedPolicy(SignatureBody):
    text: str = Field(description="The document, whose UTF-8 was signed")


@router.get("/organisations/{organisation}")
def show_organisation(here: ThisReplica, caller: SignedIn, organisation: str) -> Any:
    with here.database.reading() as db:
        return organisations.describe(db, caller, organisation)


@router.put("/organisations/{organisation}/teams/{team}", status_code=204)
def set_team(here: ThisReplica, caller: SignedIn, organisation: str, team: str, body: Team) -> None:
    with here.database.writing() as db:
        organisations.set_team(db, caller, f"{organisation}/{team}", body.model_dump(exclude_none=True))


@router.delete("/organisations/{organisation}/teams/{team}", status_code=204)
def remove_team(here: ThisReplica, caller: SignedIn, organisation: str, team: str) -> None:
    with here.database.writing() as db:
        organisations.remove_team(db, caller, f"{organisation}/{team}")


@router.put("/organisations/{organisation}/policy")
def set_policy(here: ThisReplica, caller: SignedIn, organisation: str, body: SignedPolicy) -> Any:
    return policies.store(here.database, here.settings, caller, organisation, body.text, body.signatures())


@router.put("/packages/{name}/access", status_code=204)
def set_access(here: ThisReplica, caller: SignedIn, name: Name, body: AccessChange) -> None:
    with here.database.writing() as db:
        organisations.set_access(db, caller, name, body.owner, body.visibility)


@router.get("/reviews")
def waiting(here: ThisReplica, caller: SignedIn) -> Any:
    """The held releases that the caller may look at."""
    with here.database.reading() as db:
        return review.waiting(db, caller)


@router.post("/packages/{name}/releases/{version}/approve", status_code=204)
def approve(here: ThisReplica, caller: SignedIn, name: Name, version: str, body: ReviewDecision) -> None:
    with here.database.writing() as db:
        review.decide(db, caller, name, version, body.sha256, body.note, approve=True)


@router.post("/packages/{name}/releases/{version}/reject", status_code=204)
def reject(here: ThisReplica, caller: SignedIn, name: Name, version: str, body: ReviewDecision) -> None:
    with here.database.writing() as db:
        review.decide(db, caller, name, version, body.sha256, body.note, approve=False)


@router.post("/packages/{name}/files/{filename}/signatures")
async def sign(here: ThisReplica, caller: SignedIn, name: Name, filename: str, body: SignatureBody) -> Any:
    """They are read from `/files/NAME/FILE.signatures.json`."""
    arguments = (here.database, here.blobs, here.settings, caller, name, filename, body.signatures())
    return await asyncio.get_running_loop().run_in_executor(here.checkers, releases.sign, *arguments)


@router.get("/packages/{name}/holders")
def list_holders(here: ThisReplica, caller: SignedIn, name: Name, version: str | None = None) -> Any:
    with here.database.reading() as db:
        access.need(db, caller, "trace", name)
        return holders.holders(db, name, version)


@router.put("/installed", status_code=204)
def report(here: ThisReplica, caller: SignedIn, body: holders.MachineReport) -> None:
    """What one machine has installed in one place."""
    with here.database.noting() as db:
        holders.record_report(db, caller, body)


@router.delete("/users/{user}")
def remove_user(here: ThisReplica, caller: SignedIn, user: str) -> Any:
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
