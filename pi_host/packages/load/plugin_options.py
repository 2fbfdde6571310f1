"""The settings of another agent's plugin, under the names by which its own parts ask for them."""

import json
from typing import Any

from pi_common.other_agents.claude_code import OPTION_PREFIX
from pi_host.packages.load.package import InstalledPackage


def option_variables(package: InstalledPackage, *, with_secrets: bool) -> dict[str, str]:
    """Map the environment variable of each setting that has a value to that value."""
    values = _values(package, with_secrets)
    return {package.settings[name]["variable"]: value for name, value in values.items()}


def option_placeholders(package: InstalledPackage) -> dict[str, str]:
    """Map the placeholder of each setting to its value, for text that the model reads. None is a secret."""
    values = _values(package, with_secrets=False)
    return {
        OPTION_PREFIX + name: values.get(name, "")
        for name, setting in package.settings.items()
        if "variable" in setting and setting["type"] != "secret"
    }


def all_option_variables(package: InstalledPackage, *, with_secrets: bool) -> dict[str, str | None]:
    """Map the environment variable of every setting to its value, or to None if it is to be unset."""
    names = [setting["variable"] for setting in package.settings.values() if "variable" in setting]
    return dict.fromkeys(names) | option_variables(package, with_secrets=with_secrets)


def _values(package: InstalledPackage, with_secrets: bool) -> dict[str, str]:
    values = {}
    for name, setting in package.settings.items():
        is_secret = setting["type"] == "secret"
        value = (package.secrets if is_secret else package.config).get(name, setting.get("fallback"))
        if "variable" in setting and value is not None and (with_secrets or not is_secret):
            values[name] = _as_text(value)
    return values


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)
