"""Prices and context windows from the genai-prices data set, which is too slow to load at each start."""

import importlib.util
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_sdk import wire

_PRICES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cacheRead": "cache_read_mtok",
    "cacheWrite": "cache_write_mtok",
}


def known_models(vendor: str, wanted: str | None, cache_dir: Path) -> list[dict[str, Any]]:
    """A vendor's current chat models, as in models.json, or what can be told of the id `wanted`.

    `vendor` is genai-prices' name for it.
    """
    spec = importlib.util.find_spec("genai_prices")
    installed = os.stat(spec.origin).st_mtime_ns if spec and spec.origin else 0
    stamp = [1, installed, time.strftime("%F"), wanted]  # some prices have a starting date
    path = cache_dir / "models" / f"{vendor}-{zlib.crc32(wire.dumps(wanted)):08x}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        cached = wire.loads(path.read_bytes())
        if cached["stamp"] == stamp:
            return list(cached["models"])
    models = _look_up(vendor, wanted)
    with suppress(OSError):  # half a file does not parse, and is made again
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(wire.dumps({"stamp": stamp, "models": models}))
    return models


def _look_up(vendor: str, wanted: str | None) -> list[dict[str, Any]]:
    from genai_prices.data import providers

    from pi_sdk.providers.families import abilities, is_chat_model

    seller = next(each for each in providers if each.id == vendor)
    if wanted is None:
        current = [model for model in seller.models if is_chat_model(model.id) and not model.deprecated]
        return [_describe(model, model.id) | abilities(model.id) for model in current]
    found = seller.find_model(wanted, all_providers=providers)
    return [(_describe(found, wanted) if found else {"id": wanted}) | abilities(wanted)]


def _describe(model: Any, model_id: str) -> dict[str, Any]:
    from datetime import UTC, datetime

    current = model.get_prices(datetime.now(UTC))
    prices = {kind: getattr(current, name, None) for kind, name in _PRICES.items()}
    cost: dict[str, Any] = _rates(prices, 0)
    if starts := sorted({tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}):
        cost["tiers"] = [{"inputTokensAbove": start, **_rates(prices, start)} for start in starts]
    window = {"contextWindow": model.context_window} if model.context_window else {}
    return {"id": model_id, "name": model.name or model_id, "cost": cost, **window}


def _rates(prices: dict[str, Any], tokens: int) -> dict[str, float]:
    rates = {}
    for kind, price in prices.items():
        reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= tokens]
        rates[kind] = float(reached[-1] if reached else getattr(price, "base", price) or 0)
    if prices["cacheRead"] is None:
        rates["cacheRead"] = rates["input"]  # no discount is known
    return rates
