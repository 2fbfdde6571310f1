"""models.json: the user's own providers and models, and changes to the others."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pi_sdk.errors import PiError
from pi_sdk.files import read_jsonc
from pi_sdk.parsing import Amount, Section, Within, check, section

Size = Annotated[int, Within(ge=1, lt=2**53)]


@section
class Tier(Section):
    input_tokens_above: Amount
    input: Amount
    output: Amount
    cache_read: Amount
    cache_write: Amount


@section
class Prices(Section):
    """US dollars a million tokens."""

    input: Amount = 0
    output: Amount = 0
    cache_read: Amount = 0
    cache_write: Amount = 0
    tiers: list[Tier] | None = None


@section
class Endpoint(Section):
    name: str | None = None
    api: str | None = None
    base_url: str | None = None
    headers: dict[str, str] | None = None
    compat: dict[str, Any] | None = None


@section
class ModelEntry(Endpoint):
    id: str | None = None
    type: str | None = None  # only "chat" is used: Pi also has "image" and "classifier"
    reasoning: bool | None = None
    thinking_level_map: dict[str, str | None] | None = None
    input: list[str] | None = None
    input_limits: dict[str, Any] | None = None
    cost: Prices | None = None
    context_window: Size | None = None
    max_tokens: Size | None = None
    sampling_params: dict[str, Any] | None = None
    sampling_params_by_thinking_level: dict[str, dict[str, Any]] | None = None


@section
class ProviderEntry(Endpoint):
    api_key: str | None = None
    auth_header: bool | None = None
    models: list[ModelEntry] | None = None
    model_overrides: dict[str, ModelEntry] | None = None


@section
class ModelsFile(Section):
    """These stay JSON once checked, since they are laid over what a provider declares and sent to it."""

    providers: dict[str, ProviderEntry] | None = None


def is_chat(model: Mapping[str, Any]) -> bool:
    """Say whether an entry is a model to talk to, and not one that draws images or classifies."""
    return str(model.get("type") or "chat").lower() == "chat"


def read_providers(path: Path, declared: Mapping[str, Any], cache_dir: Path) -> dict[str, dict[str, Any]]:
    """Return the file's `providers`, checked. As in Pi, it may have comments and trailing commas."""
    written = check(ModelsFile, read_jsonc(path), str(path), cache_dir)
    providers: dict[str, dict[str, Any]] = written.get("providers", {})
    for name, provider in providers.items():
        for index, model in enumerate(provider.get("models", ())):
            where = f"{path}: providers.{name}.models[{index}]"
            needs_endpoint = name not in declared and is_chat(model)
            for key in ("id", "api", "baseUrl") if needs_endpoint else ("id",):
                if not model.get(key, provider.get(key)):
                    raise PiError(f'{where} has no "{key}"')
    return providers
