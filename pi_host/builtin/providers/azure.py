"""Azure OpenAI: Responses, at the user's own resource and under their deployment names."""

from typing import Any
from urllib.parse import urlencode, urlsplit

from pi_host.builtin.providers.responses import Responses
from pi_sdk.providers import StreamError


class AzureResponses(Responses):
    def url(self) -> str:
        resource = self._variable("RESOURCE_NAME")
        base = self._variable("BASE_URL") or (f"https://{resource}.openai.azure.com" if resource else "")
        base = (base or self.access["baseUrl"]).partition("?")[0].rstrip("/").removesuffix("/responses")
        if not base:
            raise StreamError(
                "Set AZURE_OPENAI_BASE_URL or AZURE_OPENAI_RESOURCE_NAME to say where your resource is"
            )
        parts = urlsplit(base)
        if parts.netloc.endswith(".azure.com") and parts.path in ("", "/openai"):
            base = f"{parts.scheme}://{parts.netloc}/openai/v1"
        self.access["baseUrl"] = base  # so that errors name it
        return f"{base}/responses?{urlencode({'api-version': self._variable('API_VERSION') or 'v1'})}"

    def headers(self) -> dict[str, str]:
        return {"api-key": key} if (key := self.access["apiKey"]) else {}

    def body(self) -> dict[str, Any]:
        pairs = (pair.partition("=") for pair in self._variable("DEPLOYMENT_NAME_MAP").split(","))
        deployments = {model.strip(): deployment.strip() for model, _, deployment in pairs}
        return super().body() | {"model": deployments.get(self.model["id"]) or self.model["id"]}

    def _variable(self, name: str) -> str:
        return self.access["env"].get(f"AZURE_OPENAI_{name}", "").strip()
