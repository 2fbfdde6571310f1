"""The built-in providers. An API's module is imported when a model first speaks it."""

from pi_host.builtin.providers.presets import Hosted, Local
from pi_sdk import hookimpl
from pi_sdk.providers import Provider

COMPLETIONS = "openai-completions"
RESPONSES = "openai-responses"
AZURE = "azure-openai-responses"
ANTHROPIC = "anthropic-messages"
GEMINI = "google-generative-ai"


@hookimpl
def pi_providers() -> list[Provider]:
    """In order of preference, for a user who has several keys and has chosen no model."""
    return [
        Hosted(
            "anthropic",
            api=ANTHROPIC,
            apis={ANTHROPIC: f"{__name__}.anthropic:Messages"},
            base_url="https://api.anthropic.com",
            key_variables=["ANTHROPIC_API_KEY"],
            enabled_by=["ANTHROPIC_AUTH_TOKEN"],
            default_model="claude-opus-5-5",
        ),
        Hosted(
            "openai",
            api=RESPONSES,
            apis={
                RESPONSES: f"{__name__}.responses:Responses",
                COMPLETIONS: f"{__name__}.completions:Completions",
            },
            base_url="https://api.openai.com/v1",
            key_variables=["OPENAI_API_KEY"],
            default_model="gpt-6.2-sol",
        ),
        Hosted(
            "google",
            api=GEMINI,
            apis={GEMINI: f"{__name__}.gemini:Gemini"},
            base_url="https://generativelanguage.googleapis.com/v1beta",
            key_variables=["GEMINI_API_KEY"],
            default_model="gemini-4-argon",
            only="gemini|gemma",
        ),
        Hosted(
            "azure",
            api=AZURE,
            apis={AZURE: f"{__name__}.azure:AzureResponses"},
            key_variables=["AZURE_OPENAI_API_KEY"],
            variables=[
                f"AZURE_OPENAI_{name}"
                for name in ("BASE_URL", "RESOURCE_NAME", "API_VERSION", "DEPLOYMENT_NAME_MAP")
            ],
            default_model="gpt-6.2-sol",
            vendor="openai",
        ),
        _compatible("openrouter", "https://openrouter.ai/api/v1", "moonshotai/kimi-k2.7-code"),
        _compatible("deepseek", "https://api.deepseek.com", "deepseek-v4-pro"),
        _compatible("xai", "https://api.x.ai/v1", "grok-4.7", vendor="x-ai"),
        _compatible("mistral", "https://api.mistral.ai/v1", "mistral-medium-latest"),
        _compatible("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
        _compatible("cerebras", "https://api.cerebras.ai/v1", "gpt-oss-120b"),
        _local("ollama", 11434, "OLLAMA_HOST", "OLLAMA_API_KEY"),
        _local("llama.cpp", 8080, "LLAMA_BASE_URL", "LLAMA_API_KEY"),
        _local("vllm", 8000, "VLLM_BASE_URL", "VLLM_API_KEY"),
    ]


def _compatible(name: str, url: str, model: str, vendor: str = "") -> Provider:
    keys = [f"{name.upper()}_API_KEY"]
    return Hosted(name, api=COMPLETIONS, base_url=url, key_variables=keys, default_model=model, vendor=vendor)


def _local(name: str, port: int, address: str, key: str) -> Provider:
    url = f"http://127.0.0.1:{port}/v1"
    return Local(
        name, api=COMPLETIONS, base_url=url, key_variables=[key], needs_key=False, enabled_by=[address]
    )
