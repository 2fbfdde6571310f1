"""What every route works with."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from pi_registry.accounts.names import canonical
from pi_registry.accounts.tokens import Principal
from pi_registry.packages import catalog
from pi_registry.packages.old_descriptions import current_description, is_outdated
from pi_registry.settings import RegistrySettings
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database
from pi_registry.web.cache import AnswerCache, Memory
from pi_registry.web.visitors import SESSION_COOKIE, identify


@dataclass(frozen=True)
class Replica:
    settings: RegistrySettings
    database: Database
    blobs: Blobs
    cache: AnswerCache
    checkers: Executor  # few, as checking an upload takes memory and must not hold up readers
    readers: Executor  # the same, for the pages that open archives

    def url(self, request: Request) -> str:
        return (self.settings.url or f"{request.scope['scheme']}://{request.headers.get('host')}").rstrip("/")

    def cookie(self, request: Request, name: str) -> dict[str, Any]:
        """The arguments that set one. Over TLS its prefix keeps a neighbouring site from planting it."""
        is_secure = self.url(request).startswith("https:")
        return {"key": "__Host-" * is_secure + name, "secure": is_secure, "httponly": True, "samesite": "lax"}

    def package(self, caller: Principal, name: str, version: str | None) -> dict[str, Any]:
        with self.database.reading() as db:
            package = catalog.package(db, caller, name, version)
        if package["contents"] and is_outdated(package["contents"]):
            package["contents"] = current_description(self.database, self.blobs, name, package["version"])
        return package

    async def memory(self, request: Request) -> Memory:
        """One look at the database's generation serves the whole request."""
        if "memory" not in request.scope:
            request.scope["memory"] = await self.cache.current()
        memory: Memory = request.scope["memory"]
        return memory

    async def caller(self, request: Request, *, required: bool = True) -> Principal:
        caller: Principal | None = request.scope.get("caller")
        if caller is None or (required and not caller.user):
            cookie = self.cookie(request, SESSION_COOKIE)["key"] if "cookie" in request.headers else ""
            caller = await identify(request, await self.memory(request), cookie, required=required)
            request.scope["caller"] = caller
        return caller


async def replica_of(request: Request) -> Replica:
    replica: Replica = request.app.state.replica
    return replica


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Principal:
    return await (await replica_of(request)).caller(request)


async def _visitor(request: Request) -> Principal:
    return await (await replica_of(request)).caller(request, required=False)


async def _name(name: str) -> str:
    return canonical(name)


ThisReplica = Annotated[Replica, Depends(replica_of)]
SignedIn = Annotated[Principal, Depends(_caller)]
Visitor = Annotated[Principal, Depends(_visitor)]  # who may have no token
Name = Annotated[str, Depends(_name)]
