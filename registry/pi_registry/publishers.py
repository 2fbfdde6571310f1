"""Trusted publishing: a CI job trades its OIDC token for a short-lived one of ours."""

import re
import secrets
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import httpx
import jwt
from sqlalchemy import Connection, delete, insert, select

from pi_registry import names
from pi_registry.database import Database, now
from pi_registry.refusal import Refusal
from pi_registry.tables import publishers, spent_identities, state
from pi_registry.tokens import Caller, create_token, digest

TOKEN_SECONDS = 900
_LEEWAY_SECONDS = 30
# An issuer serves everybody, so a publisher must pin down one of these.
_IDENTIFYING = ("sub", "repository", "repository_id", "project_path", "project_id")


def audience(db: Connection) -> str:
    """This registry's alone, so that a token meant for another is no use here."""
    return f"pi-registry:{db.scalar(select(state.c.id))}"


def trust(
    db: Connection, caller: Caller, name: str, issuer: str, claims: Mapping[str, str], issuers: Sequence[str]
) -> str:
    """The name may be one that nobody has yet. The first upload then takes it for the caller."""
    caller.need("manage", name)
    caller.need("publish", name)
    names.may_publish(db, caller, name)
    if issuer not in issuers:
        raise Refusal(400, f"this registry trusts only these issuers: {', '.join(issuers)}")
    if not any(claims.get(claim) and "*" not in claims[claim] for claim in _IDENTIFYING):
        raise Refusal(400, f"give one of these claims, with no * in it: {', '.join(_IDENTIFYING)}")
    fields = {"id": secrets.token_hex(6), "issuer": issuer, "claims": dict(claims)}
    db.execute(insert(publishers).values(project=name, user=caller.user, **fields))
    caller.log(db, "publisher.add", name, **fields)
    return str(fields["id"])


def trusted(db: Connection, caller: Caller, name: str) -> list[dict[str, Any]]:
    """An owner sees all. Anyone else sees only those that they added while the name was free."""
    caller.need("manage", name)
    sees_all = caller.is_admin or caller.user in names.owners_of(db, name)
    rows = db.execute(select(publishers).filter_by(project=name).order_by("id")).mappings()
    return [dict(row) for row in rows if sees_all or row["user"] == caller.user]


def distrust(db: Connection, caller: Caller, name: str, id_: str) -> None:
    if id_ not in [publisher["id"] for publisher in trusted(db, caller, name)]:
        raise Refusal(404, f"{name} has no trusted publisher {id_}")
    db.execute(delete(publishers).filter_by(id=id_))
    caller.log(db, "publisher.remove", name, id=id_)


def exchange(database: Database, identity: str, issuers: Sequence[str], address: str) -> str:
    with database.reading() as db:
        wanted = audience(db)
    claims = _verified(identity, issuers, wanted)
    spent = digest(identity.rpartition(".")[0])  # without the signature, which has more than one spelling
    with database.writing() as db:
        db.execute(delete(spent_identities).where(spent_identities.c.expires < now()))
        if db.scalar(select(spent_identities.c.sha256).filter_by(sha256=spent)):
            raise Refusal(403, "this OIDC token was already used")
        db.execute(
            insert(spent_identities).values(sha256=spent, expires=int(claims["exp"]) + _LEEWAY_SECONDS)
        )
        rows = db.execute(select(publishers).filter_by(issuer=claims["iss"])).all()
        rows = [row for row in rows if _matches(row.claims, claims)]
        # Anyone can name any workflow for a free name, which must not get in the way of owners' own.
        rows = [row for row in rows if row.user in names.owners_of(db, row.project)] + [
            row for row in rows if not names.owners_of(db, row.project)
        ]
        if not rows:
            raise Refusal(403, f"no package trusts {claims['sub']}; an owner runs `pi registry trust`")
        user, is_pending = rows[0].user, not names.owners_of(db, rows[0].project)
        if is_pending and len({row.user for row in rows}) > 1:
            raise Refusal(409, "several users expect this workflow; publish the first release with a token")
        packages = sorted(
            {r.project for r in rows if r.user == user or user in names.owners_of(db, r.project)}
        )
        job = Caller(user, (), address=address)
        job.log(db, "publisher.exchange", issuer=claims["iss"], subject=claims["sub"], packages=packages)
        return create_token(db, job, user, ["read", "publish"], packages, TOKEN_SECONDS)


def _matches(wanted: Mapping[str, str], claims: Mapping[str, Any]) -> bool:
    return all(
        key in claims and fnmatchcase(str(claims[key]), re.sub(r"[\[?]", r"[\g<0>]", pattern))
        for key, pattern in wanted.items()
    )


def _verified(identity: str, issuers: Sequence[str], wanted: str) -> dict[str, Any]:
    """Keys are fetched only from issuers that the operator listed."""
    try:
        issuer = jwt.decode(identity, options={"verify_signature": False}).get("iss")
        if issuer not in issuers:
            raise Refusal(403, "this registry does not trust the OIDC token's issuer")
        return jwt.decode(
            identity,
            _keys(issuer).get_signing_key_from_jwt(identity),
            algorithms=["RS256", "ES256"],
            audience=wanted,
            leeway=_LEEWAY_SECONDS,
            options={"require": ["exp", "iat", "sub"]},
        )
    except (httpx.HTTPError, jwt.PyJWKClientConnectionError, KeyError):
        raise Refusal(502, "the keys of the OIDC token's issuer cannot be fetched; try again") from None
    except (jwt.PyJWTError, ValueError) as error:
        raise Refusal(403, f"the OIDC token is not valid: {error}") from None


@cache
def _keys(issuer: str) -> jwt.PyJWKClient:
    discovery = httpx.get(f"{issuer.rstrip('/')}/.well-known/openid-configuration").raise_for_status()
    return jwt.PyJWKClient(discovery.json()["jwks_uri"], timeout=10)
