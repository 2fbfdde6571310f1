"""Where built-in providers learn of their models: from the price list, or from the server itself."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pi_sdk import Context, PiError
from pi_sdk.providers import Access, Provider, StreamError, known_models

LISTING_TIMEOUT_MS = 3000


@dataclass(eq=False, kw_only=True)
class Hosted(Provider):
    vendor: str = ""  # its name in the price list, if that differs
    only: str = ""  # which of the vendor's ids this endpoint serves

    async def list_models(self, access: Access, wanted: str | None, ctx: Context) -> list[dict[str, Any]]:
        models = known_models(self.vendor or self.name, wanted, ctx.agent_dir / "cache")
        return [model for model in models if wanted or re.match(self.only, model["id"])]


class Local(Provider):
    """A server of the user's own. It is contacted only once the user has named it or its address."""

    async def list_models(self, access: Access, wanted: str | None, ctx: Context) -> list[dict[str, Any]]:
        url, key = self._url(access), access["apiKey"]
        headers = {**({"authorization": f"Bearer {key}"} if key else {}), **access["headers"]}
        brief: Access = {**access, "baseUrl": url, "timeoutMs": LISTING_TIMEOUT_MS}
        try:
            served = (await self.transport(access).get(f"{url}/models", brief, headers))["data"] or []
            return [_describe(model, url) for model in served if wanted in (None, model["id"])]
        except (StreamError, LookupError, TypeError) as error:
            hint = f"Start the server, or give its address in {self.enabled_by[0]}."
            raise PiError(f"{self.name} did not list its models: {error}", hint) from None

    async def authorize(self, access: Access, ctx: Context) -> Access:
        return {**access, "baseUrl": self._url(access)}

    def _url(self, access: Access) -> str:
        address = access["env"].get(self.enabled_by[0])
        if not address or access["baseUrl"] != self.base_url:
            return access["baseUrl"]
        if "://" not in address:  # as OLLAMA_HOST is written: a host, perhaps with a port
            port = "" if re.search(r":\d+(/|$)", address) else f":{urlsplit(self.base_url).port}"
            address = f"http://{address}{port}"
        return address.rstrip("/").removesuffix("/v1") + "/v1"


def _describe(served: dict[str, Any], url: str) -> dict[str, Any]:
    model = {"id": served["id"], "baseUrl": url}
    if window := served.get("max_model_len") or (served.get("meta") or {}).get("n_ctx"):
        model["contextWindow"] = window
    return model
