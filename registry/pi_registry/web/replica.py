"""What every route works with."""

import base64
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from pi_registry.blobs import Blobs
from pi_registry.database import Database, now
from pi_registry.names import canonical
from pi_registry.refusal import Refusal
from pi_registry.settings import Settings
from pi_registry.tokens import Caller, authenticate
from pi_registry.web.cache import Cache


@dataclass(frozen=True)
class Replica:
    settings: Settings
    database: Database
    blobs: Blobs
    cache: Cache
    checkers: Executor  # few, as checking an upload takes memory and must not hold up readers

    def url(self, request: Request) -> str:
        return (self.settings.url or f"{request.scope['scheme']}://{request.headers.get('host')}").rstrip("/")

    async def caller(self, request: Request) -> Caller:
        """The token is a bearer token, or the password of any user, as pip, uv and twine send it."""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                user, _, password = base64.b64decode(secret).decode().partition(":")
            except ValueError:
                user = password = ""
            secret = password or user
        if not secret.strip():
            raise Refusal(401, "this needs a token: run `pi login`, or give one as the password")
        caller = await (await self.cache.current()).get(authenticate, secret.strip())
        if caller.expires <= now():
            raise Refusal(401, "this token has expired")
        return replace(caller, address=address_of(request))


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


async def replica_of(request: Request) -> Replica:
    replica: Replica = request.app.state.replica
    return replica


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    return await (await replica_of(request)).caller(request)


async def _name(name: str) -> str:
    return canonical(name)


Here = Annotated[Replica, Depends(replica_of)]
Who = Annotated[Caller, Depends(_caller)]
Name = Annotated[str, Depends(_name)]
