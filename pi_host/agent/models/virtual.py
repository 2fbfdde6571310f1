"""Virtual models: an extension lists one like any other, and picks a real model for each request."""

from collections.abc import Sequence
from typing import Any

from pi_host.config.settings import THINKING_LEVELS
from pi_host.plugins.manager import Declared, Plugins
from pi_sdk.providers import Model

API = "pi-virtual"
_NO_PROVIDER = {"needsKey": False, "keyVariables": [], "enabledBy": [], "apis": [], "methods": []}


def is_virtual(model: Model) -> bool:
    return model["api"] == API


def routers(plugins: Plugins) -> dict[tuple[str, str], tuple[Declared, dict[str, Any]]]:
    """Map the provider and id of each virtual model to who routes it, and to what was declared of it."""
    return {
        (fields["provider"], fields["id"]): (router, fields)
        for router in plugins.chain("route")
        for fields in router.spec["on"]
        if isinstance(fields, dict) and all(isinstance(fields.get(key), str) for key in ("provider", "id"))
    }


def with_virtual_models(providers: Sequence[dict[str, Any]], plugins: Plugins) -> list[dict[str, Any]]:
    """Return providers' declarations with the virtual models in them. One under a new name needs no key."""
    by_name = {provider["name"]: provider for provider in providers}
    for (name, _), (_, fields) in routers(plugins).items():
        provider = by_name.get(name) or {"name": name, **_NO_PROVIDER}
        by_name[name] = provider | {"models": [*provider.get("models", ()), _model_of(fields)]}
    return list(by_name.values())


def _model_of(fields: dict[str, Any]) -> dict[str, Any]:
    declared = fields.get("thinkingLevels")
    levels = declared if isinstance(declared, list) else ["off"]
    limits = {key: fields[key] for key in ("contextWindow", "maxTokens") if isinstance(fields.get(key), int)}
    return {
        "id": fields["id"],
        "name": str(fields.get("name") or fields["id"]),
        "api": API,
        "reasoning": any(level != "off" for level in levels),
        "thinkingLevelMap": {level: level if level in levels else None for level in THINKING_LEVELS},
        "input": ["text"] if fields.get("input") == ["text"] else ["text", "image"],
        **limits,
    }
