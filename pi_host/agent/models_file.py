"""models.json: the user's own providers and models, and changes to the others."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pi_sdk.errors import PiError
from pi_sdk.files import parse_json
from pi_sdk.text import read_text

_STRING = r'"(?:\\.|[^"\\\n])*+"?'
_COMMENT = rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_LAST_COMMA = rf"({_STRING})|,(?=\s*+[}}\]])"

# A shape is a type, a list of one shape, or an object of shapes, in which "*" stands for any key.
_PRICES = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), float)
_SHARED = {"name": str, "api": str, "baseUrl": str, "headers": {"*": str}, "compat": dict}
_MODEL = {
    **_SHARED,
    "id": str,
    "reasoning": bool,
    "thinkingLevelMap": {"*": str | None},
    "input": [str],
    "inputLimits": dict,
    "cost": {**_PRICES, "tiers": [{**_PRICES, "inputTokensAbove": float}]},
    "contextWindow": int,
    "maxTokens": int,
    "samplingParams": dict,
    "samplingParamsByThinkingLevel": {"*": dict},
}
_PROVIDER = {
    **_SHARED,
    "apiKey": str,
    "authHeader": bool,
    "models": [_MODEL],
    "modelOverrides": {"*": _MODEL},
}
_WORDS = {
    bool: "true or false",
    int: "a whole number above zero",
    float: "a number",
    dict: "an object",
    list: "a list",
}


def read_providers(path: Path, declared: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The file's `providers`, checked. As in Pi, it may have comments and trailing commas."""
    text = read_text(path) if os.path.lexists(path) else ""
    for pattern in (_COMMENT, _LAST_COMMA):
        text = re.sub(pattern, lambda match: match[1] or re.sub(r".", " ", match[0]), text)
    providers: dict[str, dict[str, Any]] = parse_json(text, path).get("providers", {})
    _check(providers, {"*": _PROVIDER}, f"{path}: providers")
    for name, provider in providers.items():
        for index, model in enumerate(provider.get("models", ())):
            where = f"{path}: providers.{name}.models[{index}]"
            for key in ("id",) if name in declared else ("id", "api", "baseUrl"):
                if not model.get(key, provider.get(key)):
                    raise PiError(f'{where} has no "{key}"')
            if any(
                tier.keys() < {*_PRICES, "inputTokensAbove"}
                for tier in model.get("cost", {}).get("tiers", ())
            ):
                raise PiError(f"{where}.cost.tiers: each needs inputTokensAbove and all four prices")
    return providers


def _check(value: Any, shape: Any, where: str) -> None:
    kind = type(shape) if isinstance(shape, dict | list) else shape
    if kind in (int, float):
        fits = (
            type(value) in (int, float) and 0 <= value < 2**53 and (kind is float or value == int(value) > 0)
        )
    else:
        fits = isinstance(value, kind)
    if not fits:
        raise PiError(f"{where} must be {_WORDS.get(kind, 'text, in quotes')}")
    if isinstance(shape, list):
        for index, item in enumerate(value):
            _check(item, shape[0], f"{where}[{index}]")
    elif isinstance(shape, dict):
        for key, item in value.items():
            if inner := shape.get(key, shape.get("*")):
                _check(item, inner, f"{where}.{key}")
