"""The JSON API of organisations: teams, access, review, signatures, policy and who has what."""

import asyncio
import json
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from pi_registry.accounts import access, ids, leavers, organisations, people
from pi_registry.packages import holders, releases, review
from pi_registry.signing import policies
from pi_registry.signing.verification import UploadedSignatures
from pi_registry.web.replica import Name, SignedIn, ThisReplica, Visitor

router = APIRouter(prefix="/api/v1", tags=["organisations"])
documents = APIRouter(tags=["organisations"])
Words = Annotated[list[Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]], Field(max_length=2000)]


class StrictBody(BaseModel):
    """A request's body in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid")  # a misspelt limit must never mean no limit


class Team(StrictBody):
    """Changes to a team. Each list that is given replaces the team's own."""

    roles: list[Literal["reader", "publisher", "reviewer", "admin"]] | None = None
    groups: Words | None = None
    members: Words | None = None
    prefixes: Annotated[Words, Field(max_length=50)] | None = None


class AccessChange(StrictBody):
    """A package's new owner, or who may see it, or both."""

    owner: str | None = Field(None, description="ORGANISATION or ORGANISATION/TEAM")
    visibility: access.Visibility | None = None


class ReviewDecision(StrictBody):
    """What a reviewer saw of a release, and their note for its publishers and reviewers."""

    sha256: Words = Field([], description="To approve: of every file of the release")
    note: str = Field("", max_length=500)
    seen: int = Field(0, ge=0, description="How many of the release's `review.decisions` the reviewer saw")

    def decision(self, *, approves: bool) -> review.Decision:
        """Return it in the form that `decide` takes."""
        return review.Decision(approves, self.note, self.sha256, self.seen)


class SignatureBody(StrictBody):
    """A Sigstore bundle."""

    bundle: dict[str, Any]
    public_key: str | None = Field(None, description="In PEM, for a key that is not P-256")

    def signatures(self) -> UploadedSignatures:
        """Return it in the form that `verify` takes."""
        key = self.public_key.encode(errors="replace") if self.public_key else None
        return UploadedSignatures(json.dumps(self.bundle).encode(), None, key)


class SignedPolicy(SignatureBody):
    """An organisation's policy, with the bundle that signs it."""

    text: str = Field(description="The document, whose UTF-8 was signed")


@router.get("/organisations/{organisation}")
def show_organisation(replica: ThisReplica, caller: SignedIn, organisation: str) -> Any:
    """Show an organisation's settings and teams to one of its admins."""
    with replica.database.reading() as db:
        return organisations.describe(db, caller, organisation)


@router.put("/organisations/{organisation}/teams/{team}", status_code=204)
def set_team(replica: ThisReplica, caller: SignedIn, organisation: str, team: str, body: Team) -> None:
    """Make or change a team."""
    with replica.database.writing() as db:
        organisations.set_team(db, caller, f"{organisation}/{team}", body.model_dump(exclude_none=True))


@router.delete("/organisations/{organisation}/teams/{team}", status_code=204)
def remove_team(replica: ThisReplica, caller: SignedIn, organisation: str, team: str) -> None:
    """Remove a team that has no packages."""
    with replica.database.writing() as db:
        organisations.remove_team(db, caller, f"{organisation}/{team}")


@router.put("/organisations/{organisation}/leavers/{user}")
def remove_member(replica: ThisReplica, caller: SignedIn, organisation: str, user: str) -> Any:
    """Take a user out of every team of an organisation, whatever their groups."""
    with replica.database.writing() as db:
        return leavers.remove(db, caller, organisation, user)


@router.delete("/organisations/{organisation}/leavers/{user}", status_code=204)
def restore_member(replica: ThisReplica, caller: SignedIn, organisation: str, user: str) -> None:
    """Let a user whom an organisation removed be in its teams again."""
    with replica.database.writing() as db:
        leavers.restore(db, caller, organisation, user)


@router.put("/organisations/{organisation}/policy")
def set_policy(replica: ThisReplica, caller: SignedIn, organisation: str, body: SignedPolicy) -> Any:
    """Replace the signed policy that an organisation serves to its machines."""
    return policies.store(
        replica.database, replica.settings, caller, organisation, body.text, body.signatures()
    )


@router.put("/packages/{name}/access", status_code=204)
def set_access(replica: ThisReplica, caller: SignedIn, name: Name, body: AccessChange) -> None:
    """Change whose a package is, or who sees it."""
    with replica.database.writing() as db:
        organisations.set_access(db, caller, name, body.owner, body.visibility)


@router.get("/reviews")
def waiting(replica: ThisReplica, caller: SignedIn, state: review.Withheld = "held") -> Any:
    """List the held, or else the rejected, releases that the caller may look at."""
    with replica.database.reading() as db:
        return review.withheld(db, caller, state)


@router.post("/packages/{name}/releases/{version}/approve", status_code=204)
def approve(replica: ThisReplica, caller: SignedIn, name: Name, version: str, body: ReviewDecision) -> None:
    """Approve a held or rejected release, which puts it in the index."""
    with replica.database.writing() as db:
        review.decide(db, caller, name, version, body.decision(approves=True))


@router.post("/packages/{name}/releases/{version}/reject", status_code=204)
def reject(replica: ThisReplica, caller: SignedIn, name: Name, version: str, body: ReviewDecision) -> None:
    """Reject a release. If it was approved, that takes it out of the index again."""
    with replica.database.writing() as db:
        review.decide(db, caller, name, version, body.decision(approves=False))


@router.post("/packages/{name}/files/{filename}/signatures")
async def sign(replica: ThisReplica, caller: SignedIn, name: Name, filename: str, body: SignatureBody) -> Any:
    """Add a signature to a file. Its signatures are served at `/files/NAME/FILE.signatures.json`."""
    arguments = (replica.database, replica.blobs, replica.settings, caller, name, filename, body.signatures())
    return await asyncio.get_running_loop().run_in_executor(replica.checkers, releases.sign, *arguments)


@router.get("/packages/{name}/holders")
def list_holders(
    replica: ThisReplica, caller: SignedIn, name: Name, version: Annotated[str, Query(max_length=200)] = ""
) -> Any:
    """List who has downloaded a package, and the machines that report it. `version` may be a range."""
    with replica.database.reading() as db:
        if ids.is_id(name):  # which machines may have though it was never mirrored
            access.check(caller, "trace", replace(ids.ownership_of_id(db, caller, name), is_listed=True))
        else:
            access.require(db, caller, "trace", name)
        return holders.holders(db, name, version)


@router.put("/installed", status_code=204)
def report(replica: ThisReplica, caller: SignedIn, body: holders.MachineReport) -> None:
    """Record what one machine has installed in one place."""
    with replica.database.noting() as db:
        holders.record_report(db, caller, body)


@router.delete("/users/{user}")
def remove_user(replica: ThisReplica, caller: SignedIn, user: str) -> Any:
    """End a leaver's access. It needs the scope `admin`."""
    with replica.database.writing() as db:
        return people.remove(db, caller, user)


@documents.get("/policy.json")
@documents.get("/policy.json.sigstore.json")
def main_policy(request: Request, replica: ThisReplica, caller: Visitor) -> Response:
    """Serve the main organisation's policy, or its signature."""
    return policy(request, replica, caller, "")


@documents.get("/organisations/{organisation}/policy.json")
@documents.get("/organisations/{organisation}/policy.json.sigstore.json")
def policy(request: Request, replica: ThisReplica, caller: Visitor, organisation: str) -> Response:
    """Serve an organisation's policy, or its signature."""
    with replica.database.reading() as db:
        data = policies.read(db, caller, organisation, bundle=request.url.path.endswith(".sigstore.json"))
    return Response(data, media_type="application/json")
