"""models.json: the user's own providers and models, and changes to the others."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pi_sdk.errors import PiError
from pi_sdk.files import read_jsonc
from pi_sdk.parsing import Amount, Section, Within, check, fields_of, section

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


def read_providers(
    path: Path, declared: Mapping[str, Any], cache_dir: Path, warnings: list[str]
) -> dict[str, dict[str, Any]]:
    """The file's `providers`, checked. As in Pi, it may have comments and trailing commas."""
    written = read_jsonc(path)
    for place in _drop_incomplete_tiers(written):
        warning = f"{path}: {place} is ignored: each needs {', '.join(fields_of(Tier))}."
        if warning not in warnings:  # the file is read again for each list of models
            warnings.append(warning)
    providers: dict[str, dict[str, Any]] = check(ModelsFile, written, str(path), cache_dir).get(
        "providers", {}
    )
    for name, provider in providers.items():
        for index, model in enumerate(provider.get("models", ())):
            where = f"{path}: providers.{name}.models[{index}]"
            for key in ("id",) if name in declared else ("id", "api", "baseUrl"):
                if not model.get(key, provider.get(key)):
                    raise PiError(f'{where} has no "{key}"')
    return providers


def _drop_incomplete_tiers(unchecked: dict[str, Any]) -> Iterator[str]:
    """Gives their places. The first release started with such tiers in `modelOverrides`."""
    for name, provider in _objects(unchecked.get("providers")):
        for model_id, changes in _objects(provider.get("modelOverrides")):
            match changes:
                case {"cost": {"tiers": list(tiers)} as cost} if any(map(_is_incomplete, tiers)):
                    del cost["tiers"]
                    yield f"providers.{name}.modelOverrides.{model_id}.cost.tiers"


def _objects(table: Any) -> list[tuple[str, dict[str, Any]]]:
    return [pair for pair in table.items() if isinstance(pair[1], dict)] if isinstance(table, dict) else []


def _is_incomplete(tier: Any) -> bool:
    return isinstance(tier, dict) and not tier.keys() >= fields_of(Tier).keys()
