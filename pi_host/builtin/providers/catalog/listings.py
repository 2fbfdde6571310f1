"""The public lists of models, each read into one plain kind of record.

A record holds facts only. No address is taken from a list, so none can say where a key is sent.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

PRICE_KINDS = ("input", "output", "cacheRead", "cacheWrite")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_OPENAI_PROMPT_LIMITS = (272_000, 922_000)  # of windows of 400,000 and 1,050,000, which hold the reply too
_MAKERS = {"anthropic-messages": "anthropic", "google-generative-ai": "google", "openai-responses": "openai"}


@dataclass(frozen=True)
class ListedModel:
    """A model that answers in text and can call tools."""

    id: str
    name: str
    released: str = ""
    window: int = 0
    longest_reply: int = 0
    sees: bool = False
    thinks: bool = False
    efforts: tuple[str, ...] = ()
    has_switch: bool = False  # thinking can be turned off
    has_budget: bool = False
    wants_reasoning_back: bool = False
    cost: dict[str, Any] = field(default_factory=dict)
    sdk: str = ""  # at a gateway, the maker whose API it is served in
    retired: bool = False


def models_dev(provider: Mapping[str, Any]) -> Iterator[ListedModel]:
    for model in provider["models"].values():
        if not (model["tool_call"] and "text" in model["modalities"]["output"] and model["limit"]["context"]):
            continue
        options = {option["type"]: option for option in model.get("reasoning_options", ())}
        prices, names = model.get("cost", {}), ("input", "output", "cache_read", "cache_write")
        cost = _cost(prices, names)
        for tier in prices.get("tiers", ()):
            cost.setdefault("tiers", []).append(
                {"inputTokensAbove": tier["tier"]["size"], **_cost(tier, names)}
            )
        yield ListedModel(
            model["id"],
            model["name"],
            model.get("release_date", ""),
            model["limit"]["context"],
            model["limit"]["output"],
            sees="image" in model["modalities"]["input"],
            thinks=model["reasoning"],
            efforts=tuple(options.get("effort", {}).get("values", ())),
            has_switch="toggle" in options,
            has_budget="budget_tokens" in options,
            wants_reasoning_back=model.get("interleaved") == {"field": "reasoning_content"},
            cost=cost,
            sdk=model.get("provider", {}).get("npm", "").rpartition("/")[2],
            retired=model.get("status") == "deprecated",
        )


def litellm(models: Mapping[str, Any], provider: str) -> Iterator[ListedModel]:
    names = ["input_cost_per_token", "output_cost_per_token"]
    names += ["cache_read_input_token_cost", "cache_creation_input_token_cost"]
    for key, model in models.items():
        is_agent = model.get("mode") in ("chat", "responses") and model.get("supports_function_calling")
        if model.get("litellm_provider") != provider or not is_agent or key.startswith("ft:"):
            continue
        cost = _cost(model, names, 1e6)
        for size in (200, 272):
            if tier := _cost(model, [f"{name}_above_{size}k_tokens" for name in names], 1e6):
                cost["tiers"] = [{"inputTokensAbove": size * 1000, **tier}]
        says = {each: model.get(f"supports_{each}_reasoning_effort") for each in EFFORTS}
        efforts = [each for each in EFFORTS if says[each] or (says[each] is None and each in EFFORTS[2:5])]
        model_id = key.removeprefix(f"{provider}/")
        window, longest_reply = model.get("max_input_tokens") or 0, model.get("max_output_tokens") or 0
        if provider == "openai" and window in _OPENAI_PROMPT_LIMITS:
            window += longest_reply
        yield ListedModel(
            model_id,
            model_id,
            window=window,
            longest_reply=longest_reply,
            sees=bool(model.get("supports_vision")),
            thinks=bool(model.get("supports_reasoning")),
            efforts=tuple(efforts) if provider in ("openai", "gemini") else (),
            cost=cost,
            retired="deprecation_date" in model,
        )


def genai_prices(seller: Mapping[str, Any], date: str) -> Iterator[ListedModel]:
    """Prices and windows only: it does not say what a model can do."""
    names = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
    for model in seller["models"]:
        if isinstance(prices := model["prices"], list):  # later ones hold from a date, or at some hours
            dated = [each for each in prices if each.get("constraint", {}).get("start_date", "~") <= date]
            prices = [*prices[:1], *dated][-1]["prices"] if prices else {}
        cost = _cost(_rates_above(0, prices), names)
        tiered = [price for price in prices.values() if isinstance(price, dict)]
        for start in sorted({tier["start"] for price in tiered for tier in price["tiers"]}) if cost else ():
            tier = {"inputTokensAbove": start, **_cost(_rates_above(start, prices), names)}
            cost.setdefault("tiers", []).append(tier)
        yield ListedModel(
            model["id"],
            model.get("name") or model["id"],
            window=model.get("context_window") or 0,
            cost=cost,
            retired=bool(model.get("deprecated")),
        )


def pi(models: Iterable[Mapping[str, Any]]) -> Iterator[ListedModel]:
    """Read models in Pi's form, which our own files have too."""
    for model in models:
        if model.get("type", "chat") != "chat":
            continue
        compat = model.get("compat", {})
        yield ListedModel(
            model["id"],
            model["name"],
            window=model.get("contextWindow", 0),
            longest_reply=model.get("maxTokens", 0),
            sees="image" in model.get("input", ()),
            thinks=model.get("reasoning", False),
            efforts=_efforts_of(model),
            has_switch=model.get("thinkingLevelMap", {}).get("off", "") is not None,
            has_budget=not compat.get("forceAdaptiveThinking"),
            wants_reasoning_back=bool(compat.get("requiresReasoningContentOnAssistantMessages")),
            cost=_known_cost(model),
            sdk=_MAKERS.get(model.get("api", ""), ""),
            retired=model.get("retired", False),
        )


def _efforts_of(model: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the API's words for the thinking levels of a model in Pi's form, if it takes any."""
    compat, words = model.get("compat", {}), model.get("thinkingLevelMap", {})
    has_levels = any(words.keys() - {"off"}) or compat.get("thinkingConfig") == "level"
    efforts = ["none"] if words.get("off") == "none" else []
    if compat.get("supportsReasoningEffort", has_levels):
        usual = {level: level for level in EFFORTS[1:5]}
        efforts += [word for level, word in (usual | words).items() if word and level != "off"]
    return tuple(efforts)


def _known_cost(model: Mapping[str, Any]) -> dict[str, Any]:
    """Return the prices of a model in Pi's form. There an unknown price is zero, as a free model's is."""
    prices = model.get("cost", {})
    is_free = model.get("free") or model["id"].endswith((":free", "-free"))
    cost = _cost(prices, PRICE_KINDS) if is_free or prices.get("input") or prices.get("output") else {}
    for tier in prices.get("tiers", ()) if cost else ():
        above = {"inputTokensAbove": tier["inputTokensAbove"]}
        cost.setdefault("tiers", []).append(above | _cost(tier, PRICE_KINDS))
    return cost


def _rates_above(tokens: int, prices: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: [price["base"], *(tier["price"] for tier in price["tiers"] if tier["start"] <= tokens)][-1]
        if isinstance(price, dict)
        else price
        for name, price in prices.items()
    }


def openrouter(listing: Mapping[str, Any]) -> Iterator[ListedModel]:
    for model in listing["data"]:
        if "tools" not in model["supported_parameters"]:
            continue
        reasoning, top = model.get("reasoning") or {}, model["top_provider"]
        yield ListedModel(
            model["id"],
            model["name"],
            window=top.get("context_length") or model["context_length"],
            longest_reply=top.get("max_completion_tokens") or 0,
            sees="image" in model["architecture"]["input_modalities"],
            thinks="reasoning" in model["supported_parameters"],
            efforts=tuple(reasoning.get("supported_efforts") or ()),
            has_switch=reasoning.get("mandatory") is False,
            cost=_cost(
                model["pricing"], ("prompt", "completion", "input_cache_read", "input_cache_write"), 1e6
            ),
        )


def vercel(listing: Mapping[str, Any]) -> Iterator[ListedModel]:
    names = ("input", "output", "input_cache_read", "input_cache_write")
    for model in listing["data"]:
        if model["type"] == "language" and "tool-use" in (tags := model.get("tags") or ()):
            yield ListedModel(
                model["id"],
                model["name"],
                window=model.get("context_window") or 0,
                longest_reply=model.get("max_tokens") or 0,
                sees="vision" in tags,
                thinks="reasoning" in tags,
                cost=_cost(model.get("pricing") or {}, names, 1e6),
            )


def huggingface(listing: Mapping[str, Any]) -> Iterator[ListedModel]:
    """It routes to one of several hosts, so the smallest window and the highest price are the safe ones."""
    for model in listing["data"]:
        if hosts := [
            each for each in model["providers"] if each["status"] == "live" and each.get("supports_tools")
        ]:
            costs = [_cost(each.get("pricing") or {}, ("input", "output", "", "")) for each in hosts]
            yield ListedModel(
                model["id"],
                model["id"],
                window=min(filter(None, (each.get("context_length") for each in hosts)), default=0),
                sees="image" in model["architecture"]["input_modalities"],
                cost=max(costs, key=lambda cost: cost.get("output", -1)),
            )


OWN_LISTS: dict[str, Callable[[Mapping[str, Any]], Iterator[ListedModel]]] = {
    "openrouter": openrouter,
    "vercel-ai-gateway": vercel,
    "huggingface": huggingface,
}


def _cost(prices: Mapping[str, Any], names: Any, scale: float = 1) -> dict[str, Any]:
    """Dollars a million tokens, or nothing if they are not known. A router's price is given as -1."""
    given = [None if prices.get(name) is None else round(float(prices[name]) * scale, 6) for name in names]
    fresh, output, read, written = given
    if fresh is None or output is None or fresh < 0:
        return {}
    rates = (fresh, output, fresh if read is None else read, written or 0.0)
    return {
        kind: int(rate) if rate.is_integer() else rate for kind, rate in zip(PRICE_KINDS, rates, strict=True)
    }
