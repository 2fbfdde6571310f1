"""Checking a token that an OpenID provider signed, against the keys that it publishes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx
import jwt

from pi_registry.refusal import Refusal

LEEWAY_SECONDS = 30


def verified_claims(token: str, issuer: str, audience: str) -> dict[str, Any]:
    """Return an ID token's claims. Raises unless `issuer` signed it for `audience`, and it is current."""
    with _failures():
        return jwt.decode(
            token,
            _keys(issuer).get_signing_key_from_jwt(token),
            algorithms=["RS256", "PS256", "ES256"],
            audience=audience,
            issuer=issuer,
            leeway=LEEWAY_SECONDS,
            options={"require": ["exp", "iat", "sub"]},
        )


def claimed_issuer(token: str) -> Any:
    """Return the issuer that an ID token names, with nothing verified."""
    with _failures():
        return jwt.decode(token, options={"verify_signature": False}).get("iss")


@cache
def discovery(issuer: str) -> dict[str, Any]:
    """Fetch a provider's OpenID configuration, once for each process."""
    try:
        answer = httpx.get(f"{issuer.rstrip('/')}/.well-known/openid-configuration").raise_for_status()
        return dict(answer.json())
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, TypeError):
        raise Refusal(502, f"the OpenID configuration of {issuer} cannot be fetched; try again") from None


@cache
def _keys(issuer: str) -> jwt.PyJWKClient:
    return jwt.PyJWKClient(discovery(issuer)["jwks_uri"], timeout=10)


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except (jwt.PyJWKClientConnectionError, KeyError):
        raise Refusal(502, "the keys of the OIDC token's issuer cannot be fetched; try again") from None
    except (jwt.PyJWTError, ValueError) as error:
        raise Refusal(403, f"the OIDC token is not valid: {error}") from None
