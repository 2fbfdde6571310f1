"""From the public lists to our files: which list serves which provider, and what its facts mean to an API."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pi_host.builtin.providers.catalog import listings
from pi_host.builtin.providers.catalog.listings import EFFORTS, OWN_LISTS, ListedModel
from pi_host.builtin.providers.hosted import (
    ANTHROPIC,
    COMPLETIONS,
    GEMINI,
    RESPONSES,
    common_providers,
    other_providers,
)
from pi_sdk.providers.catalog import OTHER_NAMES
from pi_sdk.wire import dumps

SOURCES = {
    "models.dev": "https://models.dev/api.json",
    "litellm": "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json",
    "genai-prices": "https://genai-prices.pydantic.dev/v1/prices",
    "openrouter": "https://openrouter.ai/api/v1/models",
    "vercel-ai-gateway": "https://ai-gateway.vercel.sh/v1/models",
    "huggingface": "https://router.huggingface.co/v1/models",
}
# A source for what the others lack: models in Pi's form, by provider. It is Pi's own list when the shipped
# files are made, and the shipped files at a refresh, so that a refresh loses nothing.
LAST_RESORT = "last resort"
WINDOWS = "windows"  # the source that has newer windows than models.dev: by provider, and then by id
_AT_MODELS_DEV = {
    "ant-ling": "bailing",
    "fireworks": "fireworks-ai",
    "kimi-coding": "kimi-code-plan-cn",
    "novita": "novita-ai",
    "qwen-token-plan": "alibaba-token-plan",
    "together": "togetherai",
    "vercel-ai-gateway": "vercel",
    "zai": "zai-coding-plan",
    "zai-coding-cn": "zhipuai-coding-plan",
}
_AT_LITELLM = {
    "anthropic": "anthropic",
    "baseten": "baseten",
    "fireworks": "fireworks_ai",
    "google": "gemini",
    "mistral": "mistral",
    "openai": "openai",
    "openrouter": "openrouter",
    "together": "together_ai",
}
_FOR_PACKAGES = {  # `known_models` also serves providers that packages bring
    "amazon-bedrock": "bedrock-converse-stream",
    "google-vertex": GEMINI,
    **dict.fromkeys(("cohere", "databricks", "novita", "ovhcloud", "zhipuai"), COMPLETIONS),
}
_GATEWAY_APIS = {"anthropic": ANTHROPIC, "google": GEMINI, "openai": RESPONSES}
_NOT_FOR_AGENTS = re.compile(r"realtime|audio|-live|-tts|deep-research|search-(preview|api)")


def editions(sources: Mapping[str, Any], date: str, priced_on: str = "") -> dict[str, bytes]:
    """Make each provider's file, by its name. Of the `sources`, only models.dev must be there.

    Prices are those that hold on the day `priced_on`, if that is not `date`.
    """
    apis = {
        each.name: each.api for each in (*common_providers(), *other_providers()) if not each.vendor
    } | _FOR_PACKAGES
    sellers = {
        seller["id"]: list(listings.genai_prices(seller, priced_on or date))
        for seller in sources.get("genai-prices", {}).get("providers", ())
        if re.fullmatch(r"[\w-]+", seller["id"]) and seller["id"] not in OTHER_NAMES  # it names a file
    }
    lists = {name: _listed(name, sources, sellers.get(name, ())) for name in apis}
    elsewhere = {_bare(model.id): model for models in reversed(lists.values()) for model in models}
    for name in sellers.keys() - lists.keys():
        lists[name] = [_sold_as(model, elsewhere.get(_bare(model.id))) for model in sellers[name]]
    lists["cloudflare-ai-gateway"] = [
        *(replace(model, sdk=maker) for maker in ("anthropic", "openai") for model in lists[maker]),
        *(replace(model, id=f"workers-ai/{model.id}") for model in lists["cloudflare-workers-ai"]),
    ]
    return {
        f"{name}.json": _file(date, (_entry(model, name, apis.get(name, COMPLETIONS)) for model in models))
        for name, models in lists.items()
        if models
    }


def _listed(provider: str, sources: Mapping[str, Any], priced: Sequence[ListedModel]) -> list[ListedModel]:
    """models.dev, filled in from the others. A provider's own list has the last word on what it serves."""
    section = sources["models.dev"].get(_AT_MODELS_DEV.get(provider, provider), {"models": {}})
    newest_first = sorted(listings.models_dev(section), key=lambda m: (m.released, m.id), reverse=True)
    known = {model.id: model for model in newest_first}
    spare = {model.id: model for model in listings.pi(sources.get(LAST_RESORT, {}).get(provider, ()))}
    for model in _at_litellm(provider, sources.get("litellm", {})):
        if model.id not in section["models"]:
            known.setdefault(model.id, _filled_in(model, spare[model.id]) if model.id in spare else model)
    if provider == "openrouter":
        known |= {model.id: model for model in _variants(known, priced)}
    for model in spare.values():
        if model.id in known:
            known[model.id] = replace(known[model.id], cost=known[model.id].cost or model.cost)
        elif model.id not in section["models"]:
            known[model.id] = model
    for model_id, window in sources.get(WINDOWS, {}).get(provider, {}).items():
        tiers = known[model_id].cost.get("tiers", ()) if model_id in known else ()
        is_a_price_step = any(tier["inputTokensAbove"] == window for tier in tiers)  # and not the real window
        if window and model_id in known and not is_a_price_step:
            known[model_id] = replace(known[model_id], window=window)
    if provider != "openrouter":  # its prices change by the hour, so only its own list is better
        known |= {model.id: _repriced(known[model.id], model) for model in priced if model.id in known}
    if provider in sources:
        known = {own.id: _combined(own, known.get(own.id)) for own in OWN_LISTS[provider](sources[provider])}
    if provider == "amazon-bedrock":  # those with an SDK of their own are not served by Converse
        return [model for model in known.values() if not model.sdk]
    return [model for model in known.values() if not _NOT_FOR_AGENTS.search(model.id)]


def _at_litellm(provider: str, listing: Mapping[str, Any]) -> Iterator[ListedModel]:
    for model in listings.litellm(listing, _AT_LITELLM[provider]) if provider in _AT_LITELLM else ():
        is_current = not model.retired and (model.thinks or provider != "google")  # it keeps old trials
        if model.window and is_current:
            # Many of Fireworks' have to be deployed first: they are described, and not offered.
            yield replace(model, retired=provider == "fireworks")


def _filled_in(model: ListedModel, spare: ListedModel) -> ListedModel:
    """Add what LiteLLM leaves unsaid: a model's name, its abilities, and whether it needs deploying."""
    return replace(
        spare,
        window=model.window,
        longest_reply=model.longest_reply or spare.longest_reply,
        sees=model.sees or spare.sees,
        thinks=model.thinks or spare.thinks,
        efforts=spare.efforts or model.efforts,
        cost=model.cost or spare.cost,
    )


def _repriced(model: ListedModel, priced: ListedModel) -> ListedModel:
    """Take genai-prices' rates where they differ: it knows from which day each holds. A plan stays free."""
    old, new = ((each.cost.get("input"), each.cost.get("output")) for each in (model, priced))
    return replace(model, cost=priced.cost) if any(new) and old not in (new, (0, 0)) else model


def _variants(known: Mapping[str, ListedModel], priced: Iterable[ListedModel]) -> Iterator[ListedModel]:
    """MODEL:KIND is the same model on other terms. Of a kind that models.dev follows, the rest have ended."""
    followed = {model_id.partition(":")[2] for model_id in known}
    for model in priced:
        usual, _, kind = model.id.partition(":")
        if usual in known and kind not in followed:
            yield _sold_as(model, known[usual])


def _bare(model_id: str) -> str:
    return model_id.lower().rpartition("/")[2]


def _sold_as(priced: ListedModel, same: ListedModel | None) -> ListedModel:
    """A seller's name, price and window, with the abilities that the same model has in another place."""
    if same is None:
        return priced
    window = priced.window or same.window
    return replace(
        same, id=priced.id, name=priced.name, window=window, cost=priced.cost, retired=priced.retired
    )


def _combined(own: ListedModel, known: ListedModel | None) -> ListedModel:
    if known is None:
        return own
    thinking = own if own.efforts or own.has_switch else known
    cost = {**known.cost, **own.cost} if own.cost else {}
    return replace(
        thinking,
        window=own.window or known.window,
        longest_reply=own.longest_reply or known.longest_reply,
        sees=own.sees,
        thinks=own.thinks or known.thinks,
        cost=cost,
        retired=False,
    )


def _entry(model: ListedModel, provider: str, api: str) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": model.id, "name": model.name}
    if provider in ("opencode", "opencode-go", "cloudflare-ai-gateway"):
        entry["api"] = api = _GATEWAY_APIS.get(model.sdk, api)
    facts = {
        "contextWindow": int(model.window),
        "maxTokens": int(model.longest_reply),
        "input": model.sees and ["text", "image"],
        "cost": model.cost,
        "free": bool(model.cost) and not (model.cost["input"] or model.cost["output"]),
        "retired": model.retired,
        **(_thinking(model, api) if model.thinks else {}),
    }
    return entry | {key: value for key, value in facts.items() if value}


def _thinking(model: ListedModel, api: str) -> dict[str, Any]:
    """Thinking is `off` only where it is known that it can be."""
    levels: dict[str, str | None] = {}
    if efforts := set(model.efforts) & set(EFFORTS[1:]):
        levels = {level: None for level in EFFORTS[1:5] if level not in efforts}
        levels |= {level: level for level in EFFORTS[5:] if level in efforts}
    elif "default" in model.efforts:
        levels = {**dict.fromkeys(EFFORTS[1:4]), "high": "default"}
    is_older_claude = bool(re.search(r"claude-([a-z]+-)?[34]", model.id))
    if "none" in model.efforts:
        levels["off"] = "none"
    elif not (is_older_claude or (model.has_switch and api != RESPONSES)):
        levels["off"] = None
    compat: dict[str, Any] = {}
    if api == COMPLETIONS:
        compat["supportsReasoningEffort"] = bool(model.efforts)
        if model.wants_reasoning_back:
            compat["requiresReasoningContentOnAssistantMessages"] = True
    elif api == GEMINI and "gemini" in model.id and efforts:  # its id may name no version
        compat = {"thinkingConfig": "level", "requiresToolCallId": True}
    elif "claude" in model.id and (
        ("max" in efforts or not model.has_budget) if efforts else not is_older_claude
    ):
        compat["forceAdaptiveThinking"] = True
    return {"reasoning": True, "thinkingLevelMap": levels, "compat": compat}


def _file(date: str, entries: Iterable[dict[str, Any]]) -> bytes:
    """A model a line, so that a diff shows what changed."""
    lines = b",\n".join(map(dumps, entries))
    return b'{"date":"%b","models":[\n%b\n]}\n' % (date.encode(), lines)
