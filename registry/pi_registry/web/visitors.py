"""Who is asking: the token that a request carries, in a header or in a browser's cookie."""

import base64
from dataclasses import replace

from fastapi import Request
from sqlalchemy import Connection

from pi_registry.accounts import organisations
from pi_registry.accounts.tokens import ANONYMOUS, Principal, authenticate
from pi_registry.refusal import Refusal
from pi_registry.storage.database import now
from pi_registry.web.cache import Memory

SESSION_COOKIE = "pi-session"


async def identify(request: Request, memory: Memory, cookie: str, *, required: bool) -> Principal:
    """Return who holds the token in a request's header or cookie. Without a good one, that is ANONYMOUS.

    It raises instead if a token is `required`. With organisations, it also raises for a bad token in a
    header: were that taken for a stranger's, a private package would seem not to exist, and an installer
    would look for its name elsewhere.
    """
    given = _in_header(request)
    secret = given or (request.cookies.get(cookie, "") if "cookie" in request.headers else "")
    try:
        if not secret:
            raise Refusal(401, "this needs a token: run `pi login`, or give one as the password")
        caller = await memory.get(authenticate, secret)
        if caller.expires <= now():
            raise Refusal(401, "this token has expired")
    except Refusal:
        if required or (given and await memory.get(_has_organisations)):
            raise
        return ANONYMOUS
    return replace(caller, address=address_of(request))


def address_of(request: Request) -> str:
    """Return the client's IP address."""
    return request.client.host if request.client else ""


def _in_header(request: Request) -> str:
    """A bearer token, or the password of any user, as pip, uv and twine send it."""
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            user, _, password = base64.b64decode(secret).decode().partition(":")
        except ValueError:
            user = password = ""
        secret = password or user
    return secret.strip()


def _has_organisations(db: Connection) -> bool:
    return bool(organisations.all_names(db))
