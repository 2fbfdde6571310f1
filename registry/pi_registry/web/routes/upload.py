"""Uploads as twine and uv make them, and the token exchange for CI that goes with those."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel
from starlette.datastructures import FormData, UploadFile

from pi_registry.oidc import trusted_publishers
from pi_registry.packages.releases import Upload, publish
from pi_registry.refusal import Refusal
from pi_registry.signing.verification import MAX_SIGNATURE_BYTES, UploadedSignatures
from pi_registry.web.replica import SignedIn, ThisReplica
from pi_registry.web.visitors import address_of

router = APIRouter(tags=["publishing"])


class Identity(BaseModel):
    """A CI job's OIDC token."""

    token: str


@router.post("/legacy/")
@router.post("/legacy", include_in_schema=False)
async def upload(request: Request, replica: ThisReplica, caller: SignedIn) -> Any:
    """Publish the file in the field `content` of a multipart form.

    Optional: `name`, `version` and `sha256_digest`, which must match it; `attestations` (PEP 740);
    `sigstore_bundle`; and `public_key`, if that bundle is by a key that is not P-256.
    """
    caller.require("publish")
    async with request.form(max_files=5) as form:  # files go to disk as they arrive
        content = form.get("content")
        if form.get(":action", "file_upload") != "file_upload" or not isinstance(content, UploadFile):
            raise Refusal(400, "send a multipart form with `:action` file_upload and the file in `content`")
        if (content.size or 0) > replica.settings.max_upload_mb << 20:
            raise Refusal(413, f"the file is over the limit of {replica.settings.max_upload_mb} MiB")
        parts = [await _part(form, name) for name in ("sigstore_bundle", "attestations", "public_key")]
        claims = {key: str(form[key]) for key in ("name", "version", "sha256_digest") if form.get(key)}
        given = Upload(content.filename or "", content.file, UploadedSignatures(*parts), claims)
        return await asyncio.get_running_loop().run_in_executor(
            replica.checkers, publish, replica.database, replica.blobs, replica.settings, caller, given
        )


@router.get("/_/oidc/audience")
def audience(replica: ThisReplica) -> dict[str, str]:
    """Name the audience that a CI job must ask its OIDC token for."""
    with replica.database.reading() as db:
        return {"audience": trusted_publishers.audience(db)}


@router.post("/_/oidc/mint-token")
def mint_token(identity: Identity, request: Request, replica: ThisReplica) -> dict[str, Any]:
    """Trade an OIDC token, once, for one that can publish the packages that trust its job."""
    token = trusted_publishers.exchange(
        replica.database, identity.token, replica.settings.oidc_issuers, address_of(request)
    )
    return {"success": True, "token": token}


async def _part(form: FormData, name: str) -> bytes | None:
    value = form.get(name)
    if value is None:
        return None
    data = (
        value.encode(errors="replace")
        if isinstance(value, str)
        else await value.read(MAX_SIGNATURE_BYTES + 1)
    )
    if len(data) > MAX_SIGNATURE_BYTES:
        raise Refusal(413, f"`{name}` is over the limit of {MAX_SIGNATURE_BYTES >> 20} MiB")
    return data
