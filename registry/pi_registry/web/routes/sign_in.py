"""Signing in: a browser through the provider or with a token, and `pi login` by the device flow.

A replica keeps nothing between the steps. A browser holds its own in a cookie, and a device its code.
"""

import re
import secrets
from typing import Annotated, Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, Field

from pi_registry.accounts import people, tokens
from pi_registry.oidc.sign_in_provider import SignInPending, SignInProvider
from pi_registry.refusal import Refusal
from pi_registry.storage.database import now
from pi_registry.web.pages import render
from pi_registry.web.replica import Replica, ThisReplica, Visitor
from pi_registry.web.visitors import SESSION_COOKIE, address_of

_ATTEMPT_COOKIE = "pi-sign-in"
_ATTEMPT_SECONDS = 600
pages = APIRouter(include_in_schema=False)
router = APIRouter(prefix="/_/sign-in", tags=["sign-in"])


class Device(BaseModel):
    """The code that `pi login` was given when it began to sign in."""

    device_code: str = Field(pattern=r"^[!-~]+$", max_length=4000)


@pages.get("/sign-in")
def start(request: Request, replica: ThisReplica, next: str = "/", token: bool = False) -> Response:
    """Send the browser to the provider, or show the form for a token."""
    if token or not replica.settings.sign_in_issuer:
        return HTMLResponse(render(request, "sign_in.html", next=_local(next)))
    state, nonce, verifier = (secrets.token_urlsafe(36) for _ in range(3))
    url = SignInProvider.of(replica.settings).authorization_url(
        _callback(replica, request), state, nonce, verifier
    )
    attempt = f"{state}:{nonce}:{verifier}:{quote(_local(next), safe='')}"
    response = RedirectResponse(url, 303)
    response.set_cookie(value=attempt, max_age=_ATTEMPT_SECONDS, **replica.cookie(request, _ATTEMPT_COOKIE))
    return response


@pages.get("/sign-in/callback")
def finish(
    request: Request, replica: ThisReplica, code: str = "", state: str = "", error: str = ""
) -> Response:
    """Take the browser back from the provider, and give it a session."""
    cookie = replica.cookie(request, _ATTEMPT_COOKIE)
    attempt = request.cookies.get(cookie["key"], "").split(":")
    if len(attempt) != 4 or not secrets.compare_digest(attempt[0].encode(), state.encode()):
        raise Refusal(400, "this sign-in was not started in this browser, or took too long; start again")
    if error or not code:
        raise Refusal(403, f"the provider refused the sign-in: {error or 'it gave no code'}")
    person = SignInProvider.of(replica.settings).redeem_code(
        code, _callback(replica, request), attempt[1], attempt[2]
    )
    response = _signed_in(
        replica, request, _token_for(replica, request, person, "browser"), unquote(attempt[3])
    )
    response.delete_cookie(**cookie)
    return response


@pages.post("/sign-in")
def with_token(
    request: Request,
    replica: ThisReplica,
    token: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    """Give the browser a session from a token that was typed in."""
    try:
        with replica.database.reading() as db:
            if tokens.authenticate(db, token.strip()).expires <= now():
                raise Refusal(401, "this token has expired")
    except Refusal as refusal:
        return HTMLResponse(render(request, "sign_in.html", next=_local(next), problem=refusal.message), 403)
    return _signed_in(replica, request, token.strip(), next)


@pages.post("/sign-out")
def sign_out(request: Request, replica: ThisReplica, caller: Visitor) -> Response:
    """End the browser's session."""
    if caller.origin == "browser" and caller.token:  # a token that was typed in has other uses
        with replica.database.writing() as db:
            tokens.revoke_token(db, caller, caller.token)
    request.scope["caller"] = tokens.ANONYMOUS
    response = HTMLResponse(render(request, "signed_out.html"))
    response.delete_cookie(**replica.cookie(request, SESSION_COOKIE))
    return response


@router.post("/device")
def start_device(replica: ThisReplica) -> Any:
    """Begin a device flow (RFC 8628), and pass on the provider's answer. 404 if there is no provider."""
    return SignInProvider.of(replica.settings).start_device()


@router.post("/token")
def finish_device(request: Request, replica: ThisReplica, device: Device) -> Any:
    """Answer `{"token": ...}` once the person has signed in, and until then `{"wait": REASON}`."""
    try:
        person = SignInProvider.of(replica.settings).redeem_device(device.device_code)
    except SignInPending as reason:
        return {"wait": str(reason)}
    return {"token": _token_for(replica, request, person, "login")}


def _token_for(replica: Replica, request: Request, person: people.Person, origin: str) -> str:
    with replica.database.writing() as db:
        return people.sign_in(
            db, person, origin, replica.settings.sign_in_days * tokens.DAY, address_of(request)
        )


def _signed_in(replica: Replica, request: Request, secret: str, next: str) -> Response:
    response = RedirectResponse(_local(next), 303)
    seconds = int(replica.settings.sign_in_days * tokens.DAY)
    response.set_cookie(value=secret, max_age=seconds, **replica.cookie(request, SESSION_COOKIE))
    return response


def _callback(replica: Replica, request: Request) -> str:
    return f"{replica.url(request)}/sign-in/callback"


def _local(path: str) -> str:
    """Only a page of this site is returned to."""
    return path if re.fullmatch(r"/(?![/\\]|sign-)[!-~]{0,1000}", path) else "/"
