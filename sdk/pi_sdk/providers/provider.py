"""A provider: a named source of models, and the behaviour behind them."""

from __future__ import annotations

import pkgutil
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, cast

from pi_sdk.errors import PiError
from pi_sdk.json_schema import object_schema
from pi_sdk.providers.growing import Growing
from pi_sdk.providers.handoff import hand_off_growing
from pi_sdk.providers.reply import Reply
from pi_sdk.providers.transport import Transport

if TYPE_CHECKING:
    from pi_sdk.context import Context
    from pi_sdk.providers.api import Api
    from pi_sdk.providers.types import Access, Request, StreamEvent

_OPTIONAL = ("list_models", "authorize", "stream", "login", "refresh")


@dataclass(eq=False)
class Provider:
    """What `pi_providers` returns a list of. Fill in the fields, and override what needs code.

    A provider whose models speak an API that another one implements needs no code at all.
    """

    name: str
    _: KW_ONLY
    api: str  # what its models speak, unless they say otherwise
    base_url: str = ""
    models: Sequence[Mapping[str, Any]] = ()  # as in models.json
    default_model: str | None = None
    apis: Mapping[str, type[Api] | str] = field(default_factory=dict)  # a class, or "module:Class"
    key_variables: Sequence[str] = ()  # the first that is set holds the key
    needs_key: bool = True
    enabled_by: Sequence[str] = ()  # with one of these variables set, it is ready without a key
    variables: Sequence[str] = ()  # others that it wants in `access["env"]`
    _transports: dict[str, Transport] = field(default_factory=dict, init=False, repr=False)

    async def list_models(self, access: Access, wanted: str | None, ctx: Context) -> list[dict[str, Any]]:
        """Models that are not known ahead, as in models.json. With `wanted`, the one of that id, if any."""
        return []

    async def authorize(self, access: Access, ctx: Context) -> Access:
        """Called before each request, to add a short-lived token or to work out the URL."""
        return access

    async def stream(self, request: Request, ctx: Context) -> AsyncGenerator[StreamEvent]:
        """One reply. Override it, and use a `Reply`, for a model that is not behind HTTP."""
        exchange = self._api_class(request["model"]["api"])(request, Reply(request["model"]))
        async with aclosing(self.transport(request["access"]).stream(exchange, ctx)) as events:
            async for event in events:
                yield event

    async def login(self, ctx: Context) -> dict[str, Any]:
        """Sign in through `ctx.ui`. Return `access`, `refresh` and `expires` (in ms since the epoch)."""
        raise PiError(f"{self.name} has no sign-in")

    async def refresh(self, credential: dict[str, Any], ctx: Context) -> dict[str, Any]:
        """Exchange what `login` returned, which is about to expire, for the same again."""
        raise PiError(f"The sign-in to {self.name} has expired", f"Run `pi auth login {self.name}`.")

    def transport(self, access: Access) -> Transport:
        """The connections of the session that is asking."""
        return self._transports.setdefault(access.get("connection", ""), Transport())

    def declaration(self) -> dict[str, Any]:
        """What the host knows of this provider without importing it."""
        own = [name for name in _OPTIONAL if getattr(type(self), name) is not getattr(Provider, name)]
        return {
            "name": self.name,
            "api": self.api,
            "baseUrl": self.base_url,
            "models": [dict(model) for model in self.models],
            "defaultModel": self.default_model,
            "apis": list(self.apis) or ([self.api] if "stream" in own else []),
            "keyVariables": list(self.key_variables),
            "needsKey": self.needs_key,
            "enabledBy": list(self.enabled_by),
            "variables": list(self.variables),
            "methods": own,
        }

    async def call(self, method: str, params: dict[str, Any], ctx: Context) -> AsyncGenerator[Any]:
        """The one door for the host: JSON in and JSON out, so that it may lead to another process."""
        if method == "stream":
            model = params["model"]
            may_keep = type(self).stream is Provider.stream and self._api_class(model["api"]).only_reads
            earlier = self.transport(params["access"])._handed_off if may_keep else Growing()
            messages = hand_off_growing(params["messages"], model, earlier)
            tools = [{**tool, "parameters": object_schema(tool["parameters"])} for tool in params["tools"]]
            request = cast("Request", {**params, "messages": messages, "tools": tools})
            async with aclosing(self.stream(request, ctx)) as events:
                async for event in events:
                    yield event
        elif method == "close":
            await self._transports.pop(params["connection"], Transport()).aclose()
        elif method in _OPTIONAL:
            yield await getattr(self, method)(**params, ctx=ctx)
        else:
            raise PiError(f"The provider {self.name} has no method {method}")

    def _api_class(self, name: str) -> type[Api]:
        api = self.apis[name]
        return cast("type[Api]", pkgutil.resolve_name(api)) if isinstance(api, str) else api
