"""Trusted publishing: a CI job trades its OIDC token for a short-lived one of ours."""

import re
import secrets
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from pi_registry.accounts import access, names
from pi_registry.accounts.tokens import Principal, create_token, digest, with_roles
from pi_registry.oidc.id_tokens import LEEWAY_SECONDS, claimed_issuer, verified_claims
from pi_registry.refusal import Refusal
from pi_registry.storage.database import Database, now
from pi_registry.storage.tables import publishers, spent_identities, state

TOKEN_SECONDS = 900
# An issuer serves everybody, so a publisher must pin down one of these.
_IDENTIFYING = ("sub", "repository", "repository_id", "project_path", "project_id")


def audience(db: Connection) -> str:
    """Return the audience of this registry alone, so that a token meant for another is no use here."""
    return f"pi-registry:{db.scalar(select(state.c.id))}"


def trust(
    db: Connection,
    caller: Principal,
    name: str,
    issuer: str,
    claims: Mapping[str, str],
    issuers: Sequence[str],
) -> str:
    """Let CI jobs with these claims publish a package, and return the new publisher's id.

    The name may be one that nobody has yet. The first upload then takes it for the caller.
    """
    caller.require("manage", name)
    caller.require("publish", name)
    names.may_publish(db, caller, name)
    if issuer not in issuers:
        raise Refusal(400, f"this registry trusts only these issuers: {', '.join(issuers)}")
    if not any(claims.get(claim) and "*" not in claims[claim] for claim in _IDENTIFYING):
        raise Refusal(400, f"give one of these claims, with no * in it: {', '.join(_IDENTIFYING)}")
    fields = {"id": secrets.token_hex(6), "issuer": issuer, "claims": dict(claims)}
    db.execute(insert(publishers).values(project=name, user=caller.user, **fields))
    caller.log(db, "publisher.add", name, **fields)
    return str(fields["id"])


def trusted(db: Connection, caller: Principal, name: str) -> list[dict[str, Any]]:
    """List a package's trusted publishers.

    An owner sees all. Anyone else sees only those that they added while the name was free.
    """
    caller.require("manage", name)
    ownership = access.ownership_of(db, name)
    sees_all = ownership and access.may(caller, "manage", ownership)
    rows = db.execute(select(publishers).filter_by(project=name).order_by("id")).mappings()
    return [dict(row) for row in rows if sees_all or row["user"] == caller.user]


def distrust(db: Connection, caller: Principal, name: str, id_: str) -> None:
    """Remove one of a package's trusted publishers."""
    if id_ not in [publisher["id"] for publisher in trusted(db, caller, name)]:
        raise Refusal(404, f"{name} has no trusted publisher {id_}")
    db.execute(delete(publishers).filter_by(id=id_))
    caller.log(db, "publisher.remove", name, id=id_)


def exchange(database: Database, identity: str, issuers: Sequence[str], address: str) -> str:
    """Trade a CI job's OIDC token, once, for a short-lived token for the packages that trust the job."""
    with database.reading() as db:
        wanted = audience(db)
    issuer = claimed_issuer(identity)
    if issuer not in issuers:  # keys are fetched only from those listed
        raise Refusal(403, "this registry does not trust the OIDC token's issuer")
    claims = verified_claims(identity, issuer, wanted)
    spent = digest(identity.rpartition(".")[0])  # without the signature, which has more than one spelling
    with database.writing() as db:
        db.execute(delete(spent_identities).where(spent_identities.c.expires < now()))
        if db.scalar(select(spent_identities.c.sha256).filter_by(sha256=spent)):
            raise Refusal(403, "this OIDC token was already used")
        db.execute(insert(spent_identities).values(sha256=spent, expires=int(claims["exp"]) + LEEWAY_SECONDS))
        rows = db.execute(select(publishers).filter_by(issuer=claims["iss"])).all()
        rows = [row for row in rows if _matches(row.claims, claims)]
        # Anyone can name any workflow for a free name, which must not get in the way of owners' own.
        rows = [row for row in rows if _publishes(db, row.user, row.project)] + [
            row for row in rows if not access.ownership_of(db, row.project)
        ]
        if not rows:
            raise Refusal(403, f"no package trusts {claims['sub']}; an owner runs `pi registry trust`")
        user, is_pending = rows[0].user, not access.ownership_of(db, rows[0].project)
        if is_pending and len({row.user for row in rows}) > 1:
            raise Refusal(409, "several users expect this workflow; publish the first release with a token")
        packages = sorted({r.project for r in rows if r.user == user or _publishes(db, user, r.project)})
        job = Principal(user, (), address=address)
        job.log(db, "publisher.exchange", issuer=claims["iss"], subject=claims["sub"], packages=packages)
        return create_token(db, job, user, ["read", "publish"], packages, TOKEN_SECONDS)


def _matches(wanted: Mapping[str, str], claims: Mapping[str, Any]) -> bool:
    return all(
        key in claims and fnmatchcase(str(claims[key]), re.sub(r"[\[?]", r"[\g<0>]", pattern))
        for key, pattern in wanted.items()
    )


def _publishes(db: Connection, user: str, name: str) -> bool:
    ownership = access.ownership_of(db, name)
    return ownership is not None and access.may(
        with_roles(db, Principal(user, ["publish"])), "publish", ownership
    )
