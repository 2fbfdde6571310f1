"""The signatures and keys that the registry keeps. A file can gain a signature, and never loses one."""

import json
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, insert, select, update

from pi_common.signatures import Signer
from pi_registry.accounts.tokens import Principal
from pi_registry.refusal import Refusal
from pi_registry.signing import verification
from pi_registry.storage.database import now, timestamp
from pi_registry.storage.tables import files, keys, signatures

MAX_PER_FILE = 50


def store(
    db: Connection, caller: Principal, filename: str, signed: verification.VerifiedSignatures, role: str
) -> bool:
    """Keep a file's verified signatures and their keys, and return whether any was new.

    Only the first bundle of its publishers is ever served as its `.sigstore.json`.
    """
    file = db.execute(
        select(*files.c["project", "signers", "bundle", "provenance"]).filter_by(filename=filename)
    ).one()
    changes: dict[str, Any] = {}
    bundled = [Signer(each["name"], each["issuer"]) for each in bundles_of(db, filename)]
    fresh = [
        signer for signer in signed.signers if asdict(signer) not in file.signers and signer not in bundled
    ]
    signer = signed.signers[0] if signed.bundle else None
    if signed.provenance and file.provenance is None:
        changes["provenance"] = signed.provenance
    elif {*fresh} - {signer}:
        raise Refusal(409, f"{filename} has its attestations; add a signature with `pi registry sign`")
    if signer and signer not in bundled:
        if len(bundled) >= MAX_PER_FILE:
            raise Refusal(413, f"the limit is {MAX_PER_FILE} signatures on a file")
        row = {"signer": signer.name, "issuer": signer.issuer or "", "role": role, "bundle": signed.bundle}
        db.execute(insert(signatures).values(filename=filename, user=caller.user, added=now(), **row))
        if role == "publisher" and file.bundle is None:
            changes["bundle"] = signed.bundle
    if role == "publisher" and fresh:
        changes["signers"] = [*file.signers, *map(asdict, fresh)]
    if changes:
        db.execute(update(files).filter_by(filename=filename).values(changes))
    for name, pem in signed.keys.items():
        if not db.scalar(select(keys.c.name).filter_by(name=name)):
            db.execute(insert(keys).values(name=name, pem=pem))
    return bool(fresh or changes)


def added_to(db: Connection, filename: str, *, with_bundles: bool = False) -> list[dict[str, Any]]:
    """List the signatures of a file that have a row of their own, oldest first."""
    rows = db.execute(select(signatures).filter_by(filename=filename).order_by("added", "signer"))
    return [
        {"name": row.signer, "issuer": row.issuer or None, "role": row.role, "user": row.user}
        | {"added": timestamp(row.added)}
        | ({"bundle": json.loads(row.bundle)} if with_bundles else {})
        for row in rows
    ]


def bundles_of(db: Connection, filename: str) -> list[dict[str, Any]]:
    """List every signature of a file with its bundle, also one that was stored before they had rows."""
    found = added_to(db, filename, with_bundles=True)
    file = db.execute(
        select(*files.c["signers", "bundle", "user", "published"]).filter_by(filename=filename)
    ).one()
    bundle = json.loads(file.bundle) if file.bundle else None
    if bundle and bundle not in [each["bundle"] for each in found]:
        about = {"role": "publisher", "user": file.user, "added": timestamp(file.published), "bundle": bundle}
        found.insert(0, file.signers[0] | about)
    return found


def public_key(db: Connection, filename: str, name: str) -> str | None:
    """Return the PEM of a key that signed a file. Where none was kept, a P-256 key is worked out again."""
    for each in bundles_of(db, filename):
        if each["name"] == name:
            sha256 = db.scalar(select(files.c.sha256).filter_by(filename=filename)) or ""
            kept = db.scalar(select(keys.c.pem).filter_by(name=name))
            return kept or next(verification.possible_keys(bytes.fromhex(sha256), each["bundle"]), None)
    return None
