"""Changing what the registry offers: publishing, signing, yanking and deprecating."""

import hashlib
import io
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import IO, Any

from packaging.version import Version
from sqlalchemy import Connection, insert, select, update

from pi_common.signatures import approval_text
from pi_registry.accounts import access, names, organisations
from pi_registry.accounts.tokens import Principal
from pi_registry.inspection.contents import with_other_wheel
from pi_registry.inspection.distributions import UploadedDistribution, read_distribution
from pi_registry.packages import catalog
from pi_registry.packages.mirrored_trees import record_of
from pi_registry.packages.old_descriptions import current_description
from pi_registry.packages.search import update_search_entry
from pi_registry.refusal import Refusal
from pi_registry.settings import RegistrySettings
from pi_registry.signing import signatures, verification
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database, now
from pi_registry.storage.tables import files, projects, releases
from pi_sdk.text import printable

_SAME_IN_EVERY_WHEEL = ("permissions", "hasCode", "packages", "terms")


@dataclass(frozen=True)
class Upload:
    """A file that a client has sent to be published, not yet checked."""

    filename: str
    content: IO[bytes]
    signatures: verification.UploadedSignatures
    claims: Mapping[str, str]  # what the client says of it: name, version, sha256_digest


def publish(
    database: Database, blobs: Blobs, settings: RegistrySettings, caller: Principal, upload: Upload
) -> Any:
    """Check an upload and add it to its release. Returns what the client is told.

    The file is stored before the one transaction that lists it, so a crash leaves all or nothing.
    """
    content = upload.content
    content.seek(0)
    sha256 = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
    size = content.seek(0, io.SEEK_END)
    if upload.claims.get("sha256_digest", sha256).lower() != sha256:
        raise Refusal(400, f"{upload.filename} does not have the SHA-256 that was sent with it")
    content.seek(0)
    found = read_distribution(upload.filename, content)
    _check_claims(found, upload.claims)
    caller.require("publish", found.name)
    content.seek(0)
    data = content.read() if upload.signatures != verification.UploadedSignatures() else b""
    signed = verification.verify(data, found.filename, upload.signatures, settings.trusted_root)
    if settings.require_signature and not signed.signers:
        raise Refusal(400, f"this registry takes only signed files: run `pi sign {found.filename}`")
    with database.reading() as db:
        is_new = _admit(db, caller, found, sha256, size)[2]
        version = catalog.stored_version(db, found.name, str(found.version))
    if is_new and version:  # so that the new file is compared with a description like its own
        current_description(database, blobs, found.name, version)
    if is_new:
        content.seek(0)
        blobs.put(sha256, content)
    shown = {"filename": found.filename, "sha256": sha256, "signers": list(map(asdict, signed.signers))}
    with database.writing() as db:
        ownership, is_new_name, is_new = _admit(db, caller, found, sha256, size)
        if is_new_name:
            names.register(db, ownership)
        if is_new:
            _record_file(
                db,
                caller,
                found,
                sha256,
                size,
                is_held=organisations.holds_releases(db, ownership.organisation),
            )
        if signatures.store(db, caller, found.filename, signed, "publisher") or is_new:
            caller.log(db, "publish" if is_new else "sign", found.name, **shown)
            update_search_entry(db, found.name)
        review = _review_state(db, found)
    return {"name": found.name, "version": str(found.version), "created": is_new, "review": review, **shown}


def sign(
    database: Database,
    blobs: Blobs,
    settings: RegistrySettings,
    caller: Principal,
    name: str,
    filename: str,
    given: verification.UploadedSignatures,
) -> dict[str, Any]:
    """Add a signature to a published file.

    It counts as a publisher's if the caller may publish, and either uploaded the file or may not review.
    Otherwise it is a reviewer's. For a mirrored commit it is over `approval_text`, since archives vary.
    """
    with database.reading() as db:
        access.require(db, caller, "sign", name)
        file, _ = catalog.require_file(db, caller, name, filename)
        mirrored = record_of(db, name, file.version)
    with closing(blobs.open(file.sha256)) as content:
        data = approval_text(mirrored.commit) if mirrored and mirrored.commit else content.read()
    signed = verification.verify(data, filename, given, settings.trusted_root)
    with database.writing() as db:
        ownership = access.require(db, caller, "sign", name)
        is_own = caller.user == db.scalar(select(files.c.user).filter_by(filename=filename))
        publishes = access.may(caller, "publish", ownership)
        role = (
            "publisher"
            if publishes and (is_own or not access.may(caller, "review", ownership))
            else "reviewer"
        )
        if is_own and not publishes:
            raise Refusal(403, f"{caller.user} uploaded {filename}, and so cannot sign it as a reviewer")
        shown = {"filename": filename, "role": role, "signers": list(map(asdict, signed.signers))}
        if is_new := signatures.store(db, caller, filename, signed, role):
            caller.log(db, "sign", name, **shown)
            update_search_entry(db, name)
    return shown | {"created": is_new}


def _record_file(
    db: Connection, caller: Principal, found: UploadedDistribution, sha256: str, size: int, *, is_held: bool
) -> None:
    version = catalog.stored_version(db, found.name, str(found.version))
    key = {"project": found.name, "version": version or str(found.version)}
    if version is None:
        fields = {"about": found.about, "contents": found.contents, "review": "held" if is_held else None}
        db.execute(insert(releases).values(**key, **fields, published=now()))
    elif found.contents:
        earlier = db.scalar(select(releases.c.contents).filter_by(**key))
        if earlier is None:
            db.execute(update(releases).filter_by(**key).values(contents=found.contents))
        elif any(earlier.get(part) != found.contents[part] for part in _SAME_IN_EVERY_WHEEL):
            raise Refusal(409, f"{found.filename} asks for other permissions or packages than its release")
        else:
            joined = with_other_wheel(earlier, found.contents)
            db.execute(update(releases).filter_by(**key).values(contents=joined))
    db.execute(
        insert(files).values(
            **key,
            filename=found.filename,
            sha256=sha256,
            size=size,
            signers=[],
            variant=found.variant,
            requires_python=found.requires_python,
            core_metadata=found.core_metadata,
            metadata_sha256=found.core_metadata and hashlib.sha256(found.core_metadata).hexdigest(),
            user=caller.user,
            published=now(),
        )
    )


def yank(db: Connection, caller: Principal, name: str, version: str, reason: str | None) -> None:
    """Yank a release, so that it is installed only by its exact version. A reason of None brings it back."""
    access.require(db, caller, "manage", name)
    spelling = catalog.require_release(db, name, version)
    reason = reason and printable(reason)
    db.execute(update(releases).filter_by(project=name, version=spelling).values(yanked=reason))
    caller.log(db, "unyank" if reason is None else "yank", name, version=spelling, reason=reason)
    update_search_entry(db, name)


def deprecate(db: Connection, caller: Principal, name: str, reason: str | None) -> None:
    """Mark a package as deprecated. A reason of None takes the mark away."""
    access.require(db, caller, "manage", name)
    reason = reason and printable(reason)
    db.execute(update(projects).filter_by(name=name).values(deprecated=reason))
    caller.log(db, "undeprecate" if reason is None else "deprecate", name, reason=reason)


def _check_claims(found: UploadedDistribution, claims: Mapping[str, str]) -> None:
    try:
        name, version = claims.get("name", found.name), Version(claims.get("version", str(found.version)))
        if (names.canonical(name), version) == (found.name, found.version):
            return
    except (ValueError, Refusal):
        pass
    raise Refusal(400, f"{found.filename} is not of the name and version that were sent with it")


def _admit(
    db: Connection, caller: Principal, found: UploadedDistribution, sha256: str, size: int
) -> tuple[access.Ownership, bool, bool]:
    """Raise unless the file may be published. Return whose it is, and whether the name and the file are new.

    The same file may come again, as in a retry.
    """
    ownership, is_new_name = names.may_publish(db, caller, found.name)
    version = catalog.stored_version(db, found.name, str(found.version))
    key = {"project": found.name, "version": version, "variant": found.variant}
    old = db.execute(select(files.c.filename, files.c.sha256).filter_by(**key)).first()
    if old and tuple(old) != (found.filename, sha256):
        raise Refusal(
            409, f"File already exists: {old.filename}. A published file never changes; publish a new version"
        )
    if not old:
        organisations.check_quota(db, ownership.organisation, size)
        state = _review_state(db, found)
        if (
            version
            and state != "held"
            and (state or organisations.holds_releases(db, ownership.organisation))
        ):
            raise Refusal(
                409, f"{found.name} {version} is past review and can gain no file; publish a new version"
            )
    return ownership, is_new_name, old is None


def _review_state(db: Connection, found: UploadedDistribution) -> str | None:
    key = {"project": found.name, "version": catalog.stored_version(db, found.name, str(found.version))}
    state: str | None = db.scalar(select(releases.c.review).filter_by(**key))
    return state
