"""What policy's `settings` hold the agent itself to, whatever other settings, flags and variables say."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pi_host.security.gate.rules import Rules


def enforced(settings: Mapping[str, Any], rules: Rules) -> dict[str, Any]:
    """Return the settings, with their sandbox and budget tightened to what each policy file allows."""
    result = dict(settings)
    for file in reversed(rules.files):
        policys_sandbox = file.settings.get("sandbox", {})
        if policys_sandbox.get("enabled"):
            result["sandbox"] = _sandbox_within(result.get("sandbox", {}), policys_sandbox)
        for key, limit in file.settings.get("budget", {}).items():
            budget = result.get("budget", {})
            result["budget"] = budget | {key: min(budget.get(key) or limit, limit)}
    return result


def refusal_of_model(rules: Rules, provider: str, model_id: str) -> str | None:
    """Return why policy does not allow a model, or None if it does."""
    names = {"allowedProviders": provider, "allowedModels": f"{provider}/{model_id}"}
    for file in rules.files:
        for key, name in names.items():
            patterns = file.settings.get(key)
            if patterns is not None and not any(fnmatchcase(name.lower(), each.lower()) for each in patterns):
                listed = ", ".join(patterns) or "none"
                return f"{provider}/{model_id} is refused by `{key}` in {file.path}, which lists {listed}"
    return None


def _sandbox_within(own: Mapping[str, Any], policys: Mapping[str, Any]) -> dict[str, Any]:
    """Shorten each of the user's lists to policy's. A list that policy leaves out is empty."""
    from pi_host.security import sandbox

    result: dict[str, Any] = {"enabled": True}
    for key in ("allowHosts", "paths", "env"):
        allowed = policys.get(key, [])
        result[key] = [each for each in own.get(key, allowed) if each in allowed]
    if policys.get("backend"):
        result["backend"] = policys["backend"]
    elif own.get("backend") in sandbox.MECHANISMS:  # a package's back end might confine nothing
        result["backend"] = own["backend"]
    return result
