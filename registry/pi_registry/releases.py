"""Changing what the registry offers: publishing, yanking and deprecating."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import IO, Any

from packaging.version import Version
from sqlalchemy import Connection, insert, select, update

from pi_registry import names, signing
from pi_registry.blobs import Blobs
from pi_registry.catalog import latest, versions_of
from pi_registry.database import Database, now
from pi_registry.distributions import Distribution, read_distribution
from pi_registry.refusal import Refusal
from pi_registry.settings import Settings
from pi_registry.tables import files, projects, releases
from pi_registry.tokens import Caller
from pi_sdk.text import printable


@dataclass(frozen=True)
class Upload:
    filename: str
    content: IO[bytes]
    signatures: signing.Signatures
    claims: Mapping[str, str]  # what the client says of it: name, version, sha256_digest


def publish(database: Database, blobs: Blobs, settings: Settings, caller: Caller, upload: Upload) -> Any:
    """The file is stored before the one transaction that lists it, so a crash leaves all or nothing."""
    content = upload.content
    content.seek(0)
    sha256, size = hashlib.file_digest(content, "sha256").hexdigest(), content.seek(0, io.SEEK_END)  # type: ignore[call-overload]
    if upload.claims.get("sha256_digest", sha256).lower() != sha256:
        raise Refusal(400, f"{upload.filename} does not have the SHA-256 that was sent with it")
    content.seek(0)
    found = read_distribution(upload.filename, content)
    _check_claims(found, upload.claims)
    caller.need("publish", found.name)
    content.seek(0)
    data = content.read() if upload.signatures != signing.Signatures() else b""
    signers, provenance = signing.verify(data, found.filename, upload.signatures, settings.trusted_root)
    if settings.require_signature and not signers:
        raise Refusal(400, f"this registry takes only signed files: run `pi sign {found.filename}`")
    shown = {"filename": found.filename, "sha256": sha256, "signers": list(map(asdict, signers))}
    with database.reading() as db:
        names.may_publish(db, caller, found.name)
        is_new = _is_new(db, found, shown)
    if is_new:
        content.seek(0)
        blobs.put(sha256, content)
        with database.writing() as db:
            if names.may_publish(db, caller, found.name):
                names.take(db, caller, found.name)
            if is_new := _is_new(db, found, shown):
                more = {"size": size, "bundle": upload.signatures.bundle, "provenance": provenance}
                record(db, caller, found, shown | more)
    return {"name": found.name, "version": str(found.version), "created": is_new, **shown}


def record(db: Connection, caller: Caller, found: Distribution, file: dict[str, Any]) -> None:
    version = _spelling(db, found.name, found.version)
    key = {"project": found.name, "version": version or str(found.version)}
    if version is None:
        db.execute(
            insert(releases).values(**key, about=found.about, contents=found.contents, published=now())
        )
    elif found.contents:
        earlier = db.scalar(select(releases.c.contents).filter_by(**key))
        if earlier is None:
            db.execute(update(releases).filter_by(**key).values(contents=found.contents))
        elif any(earlier[part] != found.contents[part] for part in ("permissions", "hasCode", "packages")):
            raise Refusal(409, f"{found.filename} asks for other permissions or packages than its release")
    db.execute(
        insert(files).values(
            **key | file,
            variant=found.variant,
            requires_python=found.requires_python,
            core_metadata=found.core_metadata,
            metadata_sha256=found.core_metadata and hashlib.sha256(found.core_metadata).hexdigest(),
            user=caller.user,
            published=now(),
        )
    )
    caller.log(db, "publish", found.name, **{part: file[part] for part in ("filename", "sha256", "signers")})
    _summarise(db, found.name)


def yank(db: Connection, caller: Caller, name: str, version: str, reason: str | None) -> None:
    """A reason of None brings the release back."""
    names.need_owner(db, caller, name)
    try:
        spelling = _spelling(db, name, Version(version))
    except ValueError:
        spelling = None
    if spelling is None:
        raise Refusal(404, f"{name} has no release {version}")
    reason = reason and printable(reason)
    db.execute(update(releases).filter_by(project=name, version=spelling).values(yanked=reason))
    caller.log(db, "unyank" if reason is None else "yank", name, version=spelling, reason=reason)
    _summarise(db, name)


def deprecate(db: Connection, caller: Caller, name: str, reason: str | None) -> None:
    """A reason of None takes the mark away."""
    names.need_owner(db, caller, name)
    reason = reason and printable(reason)
    db.execute(update(projects).filter_by(name=name).values(deprecated=reason))
    caller.log(db, "undeprecate" if reason is None else "deprecate", name, reason=reason)


def _check_claims(found: Distribution, claims: Mapping[str, str]) -> None:
    try:
        name, version = claims.get("name", found.name), Version(claims.get("version", str(found.version)))
        if (names.canonical(name), version) == (found.name, found.version):
            return
    except (ValueError, Refusal):
        pass
    raise Refusal(400, f"{found.filename} is not of the name and version that were sent with it")


def _is_new(db: Connection, found: Distribution, file: dict[str, Any]) -> bool:
    """Sending the same file again is harmless, so that a client may retry."""
    key = {
        "project": found.name,
        "version": _spelling(db, found.name, found.version),
        "variant": found.variant,
    }
    old = db.execute(select(files.c.filename, files.c.sha256, files.c.signers).filter_by(**key)).first()
    if old and not (old[:2] == (found.filename, file["sha256"]) and file["signers"] in ([], old.signers)):
        raise Refusal(
            409,
            f"File already exists: {old.filename}. A published file and its signature never change; "
            "publish a new version",
        )
    return old is None


def _spelling(db: Connection, name: str, version: Version) -> str | None:
    """1.0 and 1.0.0 are one release, written as it was first."""
    known = db.scalars(select(releases.c.version).filter_by(project=name)).all()
    return next((text for text in known if Version(text) == version), None)


def _summarise(db: Connection, name: str) -> None:
    key = {"project": name, "version": latest(versions_of(db, name))}
    release = db.execute(select(releases).filter_by(**key)).one()
    about, contents = release.about, release.contents or {"kinds": ["library"]}
    things = [
        thing
        for kind in ("tools", "commands", "skills", "prompts", "themes")
        for thing in contents.get(kind, ())
    ]
    words = [name, about["summary"], *about["keywords"], *(f"{t['name']} {t['description']}" for t in things)]
    summary = {
        "version": release.version,
        "summary": about["summary"],
        "kinds": f" {' '.join(contents['kinds'])} ",
        "words": " ".join(words).lower()[:20_000],
        "signed": all(db.scalars(select(files.c.signers).filter_by(**key)).all()),
        "updated": release.published,
    }
    db.execute(update(projects).filter_by(name=name).values(summary))
