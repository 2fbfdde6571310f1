"""What policy holds the agent itself to, whatever settings, flags and variables say."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pi_host.security import sandbox
from pi_host.security.policy.combined import Policy


def enforced(settings: Mapping[str, Any], policy: Policy) -> dict[str, Any]:
    """The settings, tightened. A list that a policy leaves out of its sandbox is empty."""
    result = dict(settings)
    for file in reversed(policy.files):
        if (theirs := file.settings.get("sandbox", {})).get("enabled"):
            own, lists = result.get("sandbox", {}), dict[str, Any]()
            for key in ("allowHosts", "paths", "env"):
                lists[key] = [
                    each for each in own.get(key, theirs.get(key, [])) if each in theirs.get(key, [])
                ]
            chosen = own.get("backend") if own.get("backend") in sandbox.MECHANISMS else None
            backend = theirs.get("backend") or chosen  # anyone's back end could confine nothing
            result["sandbox"] = lists | {"enabled": True} | ({"backend": backend} if backend else {})
        for key, limit in file.settings.get("budget", {}).items():
            budget = result.get("budget", {})
            result["budget"] = budget | {key: min(budget.get(key) or limit, limit)}
    return result


def refusal_of_model(policy: Policy, provider: str, model_id: str) -> str | None:
    names = {"allowedProviders": provider, "allowedModels": f"{provider}/{model_id}"}
    for file in policy.files:
        for key, name in names.items():
            patterns = file.settings.get(key)
            if patterns is not None and not any(fnmatchcase(name.lower(), each.lower()) for each in patterns):
                listed = ", ".join(patterns) or "none"
                return f"{provider}/{model_id} is refused by `{key}` in {file.path}, which lists {listed}"
    return None
