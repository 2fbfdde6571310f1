"""An organisation's policy for its machines: bytes that it signed, served as they came."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select, update

from pi_registry.accounts import organisations
from pi_registry.accounts.tokens import Principal
from pi_registry.refusal import Refusal
from pi_registry.settings import RegistrySettings
from pi_registry.signing import verification
from pi_registry.storage.database import Database
from pi_registry.storage.tables import organisations as table
from pi_sdk.errors import PiError
from pi_sdk.files import parse_json


def store(
    database: Database,
    settings: RegistrySettings,
    caller: Principal,
    name: str,
    text: str,
    given: verification.UploadedSignatures,
) -> dict[str, Any]:
    """Keep an organisation's policy with its signature, and return its hash and signer.

    It must be JSON. Its keys are for hosts to judge, as they may be newer than the registry.
    """
    with database.reading() as db:
        organisations.require(db, caller, "administer", name)
    try:
        data = text.encode()
        parse_json(text.removeprefix("\ufeff"), Path("policy.json"))
    except (PiError, ValueError) as error:
        raise Refusal(400, str(error)) from None
    signed = verification.verify(data, "policy.json", given, settings.trusted_root)
    about: dict[str, Any] = {"sha256": hashlib.sha256(data).hexdigest(), "signer": asdict(signed.signers[0])}
    with database.writing() as db:
        organisations.require(db, caller, "administer", name)
        db.execute(update(table).filter_by(name=name).values(policy=data, policy_bundle=signed.bundle))
        caller.log(db, "policy.set", organisation=name, **about)
    return about


def read(db: Connection, caller: Principal, name: str | None, *, bundle: bool) -> bytes:
    """Return an organisation's policy, or its signature's `bundle`. With no name, the main organisation's.

    It is as private as the organisation's new packages.
    """
    column = table.c.policy_bundle if bundle else table.c.policy
    chosen = table.c.name == name if name else table.c.is_main
    found, data = db.execute(select(table.c.name, column).where(chosen)).first() or ("", None)
    try:
        organisations.require(db, caller, "read", found)
    except Refusal as refusal:
        if refusal.status != 404:
            raise
        data = None
    if data is None:
        raise Refusal(404, "there is no such policy")
    return bytes(data)
