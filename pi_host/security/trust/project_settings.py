"""What a project's `packageConfig` sets, in words for whoever decides to trust it."""

import json
import re
from typing import Any

from pi_host.config.places import Places, Scope
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

_MAX_VALUE = 300
_NAMES_A_SECRET = re.compile(r"(token|secret|password|api_?key)$", re.IGNORECASE)


def package_settings(places: Places) -> list[str]:
    """List each value that the project gives a package. The user's own values are never shown."""
    if places.project_dir == places.agent_dir:
        return []
    users = _package_config(places, "user")
    lines = []
    for name, values in _package_config(places, "project").items():
        for key, value in values.items():
            line = f"packageConfig.{name}.{key} = {_shown(key, value)}"
            yours = users.get(name, {}).get(key)
            if yours is not None and yours != value:
                line += " (in place of yours)"
            if value is not None:  # null leaves the user's value as it is
                lines.append(line)
    return lines


def _package_config(places: Places, scope: Scope) -> dict[str, dict[str, Any]]:
    try:
        table = read_json(places.scope_dir(scope) / "settings.json").get("packageConfig")
    except PiError:  # a file that cannot be read sets nothing, and the agent reports it
        return {}
    if not isinstance(table, dict):
        return {}
    return {name: values for name, values in table.items() if isinstance(values, dict)}


def _shown(key: str, value: Any) -> str:
    if _NAMES_A_SECRET.search(key):
        return "(not shown)"
    text = json.dumps(value)  # in ASCII, so that a look-alike letter in a host's name stands out
    if len(text) > _MAX_VALUE:
        return f"{text[:_MAX_VALUE]}… ({len(text) - _MAX_VALUE} more characters)"
    return text
