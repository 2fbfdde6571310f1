"""The state of one running server, and the parameters by which a route asks for it and for its caller."""

import functools
import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from pi_common.analysis.behaviour import Behaviour
from pi_registry.accounts.ids import stored_name
from pi_registry.accounts.tokens import Principal
from pi_registry.inspection.behaviour_tables import merged, news, stored_form
from pi_registry.packages import bundles, catalog
from pi_registry.packages.lookalike_names import older_lookalike
from pi_registry.packages.old_descriptions import current_description, is_outdated
from pi_registry.settings import RegistrySettings
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database
from pi_registry.web.cache import AnswerCache, Memory
from pi_registry.web.links import SLASH_IN_ID
from pi_registry.web.visitors import SESSION_COOKIE, identify


@dataclass(frozen=True)
class Replica:
    """One running server: its settings, its storage, its cache and its threads."""

    settings: RegistrySettings
    database: Database
    blobs: Blobs
    cache: AnswerCache
    checkers: Executor  # few threads, as checking an upload takes memory and must not hold up readers
    readers: Executor  # the same, for the pages that open archives
    describing: Sequence[threading.Lock]  # a package always takes the same one, to be described again once

    def url(self, request: Request) -> str:
        """Return the registry's address as clients know it, with no slash at the end."""
        return (self.settings.url or f"{request.scope['scheme']}://{request.headers.get('host')}").rstrip("/")

    def cookie(self, request: Request, name: str) -> dict[str, Any]:
        """Return the arguments that set a cookie. Over TLS a prefix keeps other sites from planting it."""
        is_secure = self.url(request).startswith("https:")
        key = f"__Host-{name}" if is_secure else name
        return {"key": key, "secure": is_secure, "httponly": True, "samesite": "lax"}

    def package(self, caller: Principal, name: str, version: str | None) -> dict[str, Any]:
        """Return `catalog.package`, with a description that is up to date."""
        with self.database.reading() as db:
            package = catalog.package(db, caller, name, version)
        if package["contents"] and is_outdated(package["contents"]):
            with self.describing[hash(name) % len(self.describing)]:
                current_description(self.database, self.blobs, name, package["version"])
            with self.database.reading() as db:
                package = catalog.package(db, caller, name, package["version"])
        return package

    def previous(self, caller: Principal, package: dict[str, Any]) -> dict[str, Any] | None:
        """Return the release that one is compared with unless another is asked for, if there is any."""
        return self.package(caller, package["name"], package["previous"]) if package["previous"] else None

    def with_behaviour(
        self, caller: Principal, package: dict[str, Any], old: dict[str, Any] | None
    ) -> dict[str, Any]:
        """Add to a release its `behaviour` as the caller sees it, and its `newBehaviour` since `old`.

        A name that looks like another is a finding in both, as it bears on every release.
        """
        with self.database.reading() as db:
            lookalike = older_lookalike(db, caller, package)
        of_name = stored_form(Behaviour(suspicions=[lookalike] if lookalike else []), "")
        contents = package["contents"] and dict(package["contents"])
        own = contents.pop("behaviour") if contents else stored_form(Behaviour(), "")
        before = old["contents"]["behaviour"] if old and old["contents"] else None
        return package | {
            "contents": contents,
            "behaviour": merged(of_name, own),
            "newBehaviour": merged(of_name, news(own, before)),
        }

    def with_members(self, caller: Principal, package: dict[str, Any]) -> dict[str, Any]:
        """Add to a release the `members` that installing it would bring, if it is a bundle."""
        return package | {"members": bundles.members(package, functools.partial(self.package, caller))}

    async def memory(self, request: Request) -> Memory:
        """Return the cache for a request. One look at the database's generation serves all of it."""
        if "memory" not in request.scope:
            request.scope["memory"] = await self.cache.current()
        memory: Memory = request.scope["memory"]
        return memory

    async def caller(self, request: Request, *, required: bool = True) -> Principal:
        """Return who makes a request. Unless a token is `required`, that may be ANONYMOUS."""
        caller: Principal | None = request.scope.get("caller")
        if caller is None or (required and not caller.user):
            cookie = self.cookie(request, SESSION_COOKIE)["key"] if "cookie" in request.headers else ""
            caller = await identify(request, await self.memory(request), cookie, required=required)
            request.scope["caller"] = caller
        return caller


async def replica_of(request: Request) -> Replica:
    """Return the server that a request came to."""
    replica: Replica = request.app.state.replica
    return replica


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Principal:
    return await (await replica_of(request)).caller(request)


async def _visitor(request: Request) -> Principal:
    return await (await replica_of(request)).caller(request, required=False)


def _name(request: Request, caller: Annotated[Principal, Depends(_visitor)], name: str) -> str:
    with request.app.state.replica.database.reading() as db:
        return stored_name(db, caller, name.replace(SLASH_IN_ID, "/"))


ThisReplica = Annotated[Replica, Depends(replica_of)]
SignedIn = Annotated[Principal, Depends(_caller)]
Visitor = Annotated[Principal, Depends(_visitor)]  # who may have no token
Name = Annotated[str, Depends(_name)]
