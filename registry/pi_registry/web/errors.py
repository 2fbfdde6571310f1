"""Failures as responses: a page for a browser, and `{"message": ...}` for everything else."""

import logging
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from sqlalchemy.exc import OperationalError, TimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from pi_common.indexes import RESERVATIONS, RESERVED_HEADER
from pi_registry.refusal import Refusal
from pi_registry.web.pages import own_address, render

FAILURES = (
    Refusal,
    HTTPException,
    RequestValidationError,
    ClientDisconnect,
    OperationalError,
    TimeoutError,
    OSError,
)


async def explain(request: Request, error: Exception) -> Response:
    """Turn one of FAILURES into a response. A browser that needs to sign in is sent to do so."""
    refusal = _as_refusal(error)
    headers = dict(refusal.headers)
    if refusal.status == 401:
        headers["www-authenticate"] = 'Basic realm="pi-registry"'
    if request.scope["path"].endswith(f"/{RESERVATIONS}") and refusal.status != 404:
        headers[RESERVED_HEADER] = "true"  # or a bad token would pass for an index that reserves nothing
    if request.headers.get("accept", "").startswith("text/html"):
        settings = request.app.state.replica.settings
        has_form = settings.sign_in_issuer or not settings.private
        if refusal.status == 401 and has_form and "authorization" not in request.headers:
            return _to_sign_in(request)
        page = render(request, "error.html", status=refusal.status, message=refusal.message)
        return Response(page, refusal.status, headers, "text/html")
    return JSONResponse({"message": refusal.message}, refusal.status, headers)


def _to_sign_in(request: Request) -> Response:
    """Send a browser to sign in, and then back.

    A form gets a page with a link. It may not be redirected to the provider, so its button would do nothing.
    """
    is_change = request.method == "POST"
    back = own_address(request).removesuffix("/review") if is_change else own_address(request)
    sign_in = f"/sign-in?{urlencode({'next': back})}"
    is_search = "q" in request.query_params and "referer" in request.headers
    if is_change or is_search:
        return HTMLResponse(render(request, "session_ended.html", sign_in=sign_in, is_change=is_change), 403)
    return RedirectResponse(sign_in, 303)


def _as_refusal(error: BaseException) -> Refusal:
    match error:
        case Refusal():
            return error
        case HTTPException(__cause__=Refusal() as cause):  # raised while the framework read the body
            return cause
        case HTTPException():
            return Refusal(error.status_code, error.detail, dict(error.headers or {}))
        case RequestValidationError():
            first = error.errors()[0]
            return Refusal(400, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")
        case ClientDisconnect():
            return Refusal(400, "the request was cut short")
    logging.getLogger("uvicorn.error").error("storage failed: %s", error)
    return Refusal(503, "the registry cannot reach its storage; try again")
