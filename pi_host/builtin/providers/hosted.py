"""The hosted providers, under Pi's names and variables. Their models come from the catalogue."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pi_sdk import Context, PiError
from pi_sdk.providers import Access, Provider, known_models
from pi_sdk.providers.thinking import binds_thinking

COMPLETIONS = "openai-completions"
RESPONSES = "openai-responses"
AZURE = "azure-openai-responses"
ANTHROPIC = "anthropic-messages"
GEMINI = "google-generative-ai"


@dataclass(eq=False, kw_only=True)
class Hosted(Provider):
    vendor: str = ""  # the provider whose models it serves, if that is another
    urls: Mapping[str, str] = field(default_factory=dict)  # of a gateway's other APIs
    compat: Mapping[str, Any] = field(default_factory=dict)

    async def list_models(self, access: Access, wanted: str | None, ctx: Context) -> list[dict[str, Any]]:
        models = known_models(self.vendor or self.name, wanted, ctx.agent_dir / "cache")
        for model in models:
            if url := self.urls.get(model.get("api", "")):
                model["baseUrl"] = url
            if self.compat:
                model["compat"] = {**self.compat, **model.get("compat", {})}
        return models


class Anthropic(Hosted):
    async def list_models(self, access: Access, wanted: str | None, ctx: Context) -> list[dict[str, Any]]:
        """The newest parts of the API are used only at Anthropic's own address: others refuse them."""
        models = await super().list_models(access, wanted, ctx)
        newest = ("MidConvoSystemMessages", "MidConvoToolChanges", "ThinkingBlockBinding")
        for model in filter(binds_thinking, models) if access["baseUrl"] == self.base_url else ():
            model["compat"] = {**model.get("compat", {}), **{f"supports{each}": True for each in newest}}
        return models


class OpenAI(Hosted):
    async def list_models(self, access: Access, wanted: str | None, ctx: Context) -> list[dict[str, Any]]:
        """As in Pi, a window ends where the price doubles, so that a session is compacted before that."""
        models = await super().list_models(access, wanted, ctx)
        for model in models:
            if (tiers := model.get("cost", {}).get("tiers")) and "-pro" not in model["id"]:
                model["contextWindow"] = tiers[0]["inputTokensAbove"]
        return models


class Cloudflare(Hosted):
    """Its addresses hold the user's ids, and its gateway takes the key in a header of its own."""

    async def authorize(self, access: Access, ctx: Context) -> Access:
        if unset := [
            name
            for name in self.variables
            if f"{{{name}}}" in access["baseUrl"] and name not in access["env"]
        ]:
            raise PiError(f"{self.name} also needs {' and '.join(unset)} to be set")
        url = re.sub(r"\{(\w+)\}", lambda match: access["env"].get(match[1], match[0]), access["baseUrl"])
        if not self.urls:
            return {**access, "baseUrl": url}
        headers = {"cf-aig-authorization": f"Bearer {access['apiKey']}", **access["headers"]}
        return {**access, "baseUrl": url, "apiKey": None, "headers": headers}


def _keyed(name: str, url: str, model: str, *keys: str, kind: type[Hosted] = Hosted, **fields: Any) -> Hosted:
    variables = keys or [f"{name.upper().replace('-', '_')}_API_KEY"]
    return kind(
        name, base_url=url, default_model=model, key_variables=variables, **{"api": COMPLETIONS, **fields}
    )


def _module(name: str) -> str:
    return f"{__package__}.{name}"


def _qwen(name: str, plan: str, is_in_china: bool) -> Hosted:
    host, region = ("qianwenaiapi", "_CN") if is_in_china else ("qwencloudapi", "")
    keys = (f"QWEN_TOKEN_PLAN_{plan}{region}_API_KEY", f"QWEN_TOKEN_PLAN{region}_API_KEY")
    url = f"https://token-plan.maas.{host}.com/compatible-mode/v1"
    return _keyed(
        name, url, "qwen3.8-max", *keys, vendor="" if name == "qwen-token-plan" else "qwen-token-plan"
    )


def _opencode(name: str, root: str) -> Hosted:
    urls = {ANTHROPIC: f"{root}/anthropic", GEMINI: f"{root}/google/v1beta"}
    compat = {"sessionHeader": "x-opencode-session", "sessionAffinityFormat": "openai-nosession"}
    return _keyed(name, f"{root}/openai/v1", "kimi-k3", "OPENCODE_API_KEY", urls=urls, compat=compat)


_CLOUDFLARE_GATEWAY = "https://gateway.ai.cloudflare.com/v1/{CLOUDFLARE_ACCOUNT_ID}/{CLOUDFLARE_GATEWAY_ID}"


def common_providers() -> list[Hosted]:
    return [
        _keyed(
            "anthropic",
            "https://api.anthropic.com",
            "claude-opus-5-5",
            kind=Anthropic,
            api=ANTHROPIC,
            apis={ANTHROPIC: _module("anthropic:AnthropicMessages")},
            enabled_by=["ANTHROPIC_AUTH_TOKEN"],
        ),
        _keyed(
            "openai",
            "https://api.openai.com/v1",
            "gpt-6.2-sol",
            kind=OpenAI,
            api=RESPONSES,
            apis={
                RESPONSES: _module("responses:Responses"),
                COMPLETIONS: _module("completions:ChatCompletions"),
            },
        ),
        _keyed(
            "google",
            "https://generativelanguage.googleapis.com/v1beta",
            "gemini-4-argon",
            "GEMINI_API_KEY",
            api=GEMINI,
            apis={GEMINI: _module("gemini:Gemini")},
        ),
        _keyed(
            "azure",
            "",
            "gpt-6.2-sol",
            "AZURE_OPENAI_API_KEY",
            api=AZURE,
            vendor="openai",
            apis={AZURE: _module("azure:AzureResponses")},
            variables=[
                f"AZURE_OPENAI_{name}"
                for name in ("BASE_URL", "RESOURCE_NAME", "API_VERSION", "DEPLOYMENT_NAME_MAP")
            ],
        ),
        _keyed("openrouter", "https://openrouter.ai/api/v1", "moonshotai/kimi-k2.7-code"),
        _keyed("deepseek", "https://api.deepseek.com", "deepseek-v4-pro"),
        _keyed("xai", "https://api.x.ai/v1", "grok-4.7"),
        _keyed("mistral", "https://api.mistral.ai/v1", "mistral-medium-latest"),
        _keyed("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
        _keyed("cerebras", "https://api.cerebras.ai/v1", "gpt-oss-120b"),
    ]


def other_providers() -> list[Hosted]:
    return [
        _keyed(
            "vercel-ai-gateway",
            "https://ai-gateway.vercel.sh",
            "zai/glm-5.3",
            "AI_GATEWAY_API_KEY",
            api=ANTHROPIC,
            compat={"allowEmptySignature": True},
        ),
        _keyed("zai", "https://api.z.ai/api/coding/paas/v4", "glm-5.3"),
        _keyed("zai-coding-cn", "https://open.bigmodel.cn/api/coding/paas/v4", "glm-5.3"),
        _keyed("minimax", "https://api.minimax.io/anthropic", "MiniMax-M3", api=ANTHROPIC),
        _keyed("minimax-cn", "https://api.minimaxi.com/anthropic", "MiniMax-M3", api=ANTHROPIC),
        _keyed("moonshotai", "https://api.moonshot.ai/v1", "kimi-k2.7-code", "MOONSHOT_API_KEY"),
        _keyed("moonshotai-cn", "https://api.moonshot.cn/v1", "kimi-k2.7-code", "MOONSHOT_API_KEY"),
        _keyed("kimi-coding", "https://api.kimi.com/coding/v1", "kimi-for-coding", "KIMI_API_KEY"),
        _keyed("fireworks", "https://api.fireworks.ai/inference/v1", "accounts/fireworks/models/kimi-k3"),
        _keyed("together", "https://api.together.ai/v1", "moonshotai/Kimi-K3"),
        _keyed("baseten", "https://inference.baseten.co/v1", "zai-org/GLM-5.3"),
        _keyed("nvidia", "https://integrate.api.nvidia.com/v1", "nvidia/nemotron-3.5-super-vl-120b-a12b"),
        _keyed("meta", "https://api.meta.ai/v1", "muse-spark-1.3", api=RESPONSES),
        _keyed("ant-ling", "https://api.ant-ling.com/v1", "Ling-3.1-flash"),
        _opencode("opencode", "https://opencode.ai/inference"),
        _opencode("opencode-go", "https://opencode.ai/inference/go"),
        _qwen("qwen-token-plan", "TEAM", False),
        _qwen("qwen-token-plan-cn", "TEAM", True),
        _qwen("qwen-token-plan-individual", "INDIVIDUAL", False),
        _qwen("qwen-token-plan-individual-cn", "INDIVIDUAL", True),
        _keyed("xiaomi", "https://api.xiaomimimo.com/v1", "mimo-v2.6-pro"),
        *(
            _keyed(
                f"xiaomi-token-plan-{region}",
                f"https://token-plan-{region}.xiaomimimo.com/v1",
                "mimo-v2.6-pro",
            )
            for region in ("cn", "ams", "sgp")
        ),
        _keyed(
            "cloudflare-workers-ai",
            "https://api.cloudflare.com/client/v4/accounts/{CLOUDFLARE_ACCOUNT_ID}/ai/v1",
            "@cf/zai-org/glm-5.3",
            "CLOUDFLARE_API_KEY",
            kind=Cloudflare,
            variables=["CLOUDFLARE_ACCOUNT_ID"],
        ),
        _keyed(
            "cloudflare-ai-gateway",
            f"{_CLOUDFLARE_GATEWAY}/compat",
            "workers-ai/@cf/zai-org/glm-5.3",
            "CLOUDFLARE_API_KEY",
            kind=Cloudflare,
            variables=["CLOUDFLARE_ACCOUNT_ID", "CLOUDFLARE_GATEWAY_ID"],
            urls={ANTHROPIC: f"{_CLOUDFLARE_GATEWAY}/anthropic", RESPONSES: f"{_CLOUDFLARE_GATEWAY}/openai"},
        ),
        _keyed("huggingface", "https://router.huggingface.co/v1", "moonshotai/Kimi-K2.7-Code", "HF_TOKEN"),
    ]
