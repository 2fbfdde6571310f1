"""What happens around every request: limits, private mode, safety headers and metrics."""

import math
import re
import time

from fastapi import Request
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pi_registry.refusal import Refusal
from pi_registry.web.errors import FAILURES, explain
from pi_registry.web.links import keep_slashes_in_id
from pi_registry.web.replica import Replica
from pi_registry.web.visitors import address_of

MAX_BODY_BYTES = 1 << 20
FORM_BYTES = 4 << 20  # what an upload may hold besides its file
MAX_RELEASE_BYTES = 32 << 20  # of a mirrored release's description, with its tree's signatures
_MAX_ADDRESSES = 100_000
# The paths that need no token, even in private mode.
_OPEN = ("/healthz", "/readyz", "/_/oidc/", "/static/", "/sign-in", "/sign-out", "/_/sign-in/")
_INSTALLING = ("/simple/", "/files/", "/v1/query", "/mirror/")
_MIRRORS_FILES = "/api/v1/mirror/files/"  # of which one command may send thousands
_FORMS = re.compile(r"/sign-in|/sign-out|/packages/[^/]+/[^/]+/review")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
        b"base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


def _caching(request: Request, of_route: str | None) -> str:
    """Return an answer's Cache-Control. Back shows what a browser stored, also after Sign out."""
    if of_route is None or (of_route.startswith("private") and "cookie" in request.headers):
        return "private, no-store"
    return of_route


class RateLimit:
    """A limit on requests a minute. Each address has a bucket of a minute's worth, which refills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._rate = per_minute
        self._full_at: dict[str, float] = {}

    def wait(self, address: str) -> int:
        """Count a request and return 0 or, if it is over the limit, the seconds until one would not be."""
        if not self._rate:
            return 0
        clock = time.monotonic()
        full_at = max(self._full_at.get(address, clock), clock) + 60 / self._rate
        if full_at - clock > 60.001:
            return math.ceil(full_at - clock - 60)
        if len(self._full_at) > _MAX_ADDRESSES:
            self._full_at.clear()
        self._full_at[address] = full_at
        return 0


class RequestChecks:
    """Middleware that limits rates and sizes, enforces private mode, adds headers and keeps metrics."""

    def __init__(self, app: ASGIApp, replica: Replica, metrics: CollectorRegistry) -> None:
        settings = replica.settings
        self._app = app
        self._replica = replica
        self._writes = RateLimit(settings.write_limit)
        self._browsing = RateLimit(settings.browse_limit)
        self._installs = RateLimit(settings.install_limit)
        self._count = Counter("pi_registry_requests", "Requests", ["route", "status"], registry=metrics)
        self._seconds = Histogram("pi_registry_request_seconds", "Time taken", ["route"], registry=metrics)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        keep_slashes_in_id(scope)
        request = Request(scope)
        began = time.perf_counter()
        status = 500  # until a response says otherwise
        size = 0
        limit = self._limit_on(scope["path"])

        async def receive_limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size, limit)
            return message

        async def send_safely(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                headers = MutableHeaders(raw=[*message["headers"], *_HEADERS])
                headers["cache-control"] = _caching(request, headers.get("cache-control"))
                status = message["status"]
                message = {**message, "headers": headers.raw}
            await send(message)

        try:
            try:
                await self._admit(request)
                self._check_size(int(request.headers.get("content-length", 0)), limit)
            except FAILURES as error:
                return await (await explain(request, error))(scope, receive, send_safely)
            return await self._app(scope, receive_limited, send_safely)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._count.labels(route, status).inc()
            self._seconds.labels(route).observe(time.perf_counter() - began)

    async def _admit(self, request: Request) -> None:
        path = request.scope["path"]
        is_installing = path.startswith(_INSTALLING)
        is_write = request.method not in ("GET", "HEAD") and not is_installing
        if is_installing or path.startswith(_MIRRORS_FILES):
            limit = self._installs
        elif is_write:
            limit = self._writes
        else:
            limit = self._browsing
        if seconds := limit.wait(address_of(request)):
            raise Refusal(429, f"too many requests; try again in {seconds} s", {"retry-after": str(seconds)})
        if "\0" in path:
            raise Refusal(404, "there is no such page")
        # A browser would add its cookie, or the password that it remembers, to any site's request.
        if is_write and _FORMS.fullmatch(path):
            if request.headers.get("origin") != re.sub(r":(80|443)$", "", self._replica.url(request).lower()):
                raise Refusal(403, "this form must be sent from the registry's own page, at its own address")
        elif is_write and "origin" in request.headers:
            raise Refusal(403, "changes cannot be made from a web page")
        if path.startswith("/api/v1/mirror/"):  # before a large body is read
            await self._replica.caller(request)
        if self._replica.settings.private and not path.startswith(_OPEN):
            caller = await self._replica.caller(request)
            if not is_write:
                caller.require("read")

    def _limit_on(self, path: str) -> int:
        if path.rstrip("/") == "/legacy" or path.startswith(_MIRRORS_FILES):
            return (self._replica.settings.max_upload_mb << 20) + FORM_BYTES
        return MAX_RELEASE_BYTES if path == "/api/v1/mirror/releases" else MAX_BODY_BYTES

    def _check_size(self, size: int, limit: int) -> None:
        if size > limit:
            is_for_a_file = limit == self._limit_on("/legacy")
            megabytes = self._replica.settings.max_upload_mb if is_for_a_file else limit >> 20
            raise Refusal(413, f"the request is over the limit of {megabytes} MiB")
