"""The settings that a package declares in `pi.toml`: their shape, and which values fit them."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pi_sdk.errors import PiError

# Holds `type`, `description` and `required`, and perhaps `default` and `choices`.
# One of another agent's plugin also has `variable`, the name by which its hooks and servers read it, and
# perhaps `fallback`, the text that they get while it has no value.
Setting = Mapping[str, Any]

KEYS = ("type", "description", "required", "default", "choices")
TYPES = {
    "string": "a string",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "list": "a list of strings",
    "secret": "a string",
}
MAX_SETTINGS = 200


def parse_setting(name: str, table: Mapping[str, Any], where: str) -> Setting:
    """Check one `[settings.NAME]` table, and return it with its defaults filled in."""
    setting = {"type": "string", "description": "", "required": False, **table}
    if not re.fullmatch(r"[A-Za-z_]\w{0,99}", name, re.A):
        raise PiError(f"{where}: a setting's name has letters, digits and _, and no digit first")
    kind = setting["type"]
    if not isinstance(kind, str) or kind not in TYPES:
        raise PiError(f"{where}: `type` must be one of {', '.join(TYPES)}")
    if not isinstance(setting["description"], str) or not isinstance(setting["required"], bool):
        raise PiError(f"{where}: `description` must be a string, and `required` true or false")
    if kind == "secret" and setting.keys() & {"default", "choices"}:
        raise PiError(f"{where}: a secret has no `default` or `choices`, since anyone can read pi.toml")
    if "choices" in setting:
        choices = setting["choices"]
        if not (choices and isinstance(choices, list) and all(_is_a(kind, each) for each in choices)):
            raise PiError(f"{where}: `choices` must be a list, and each {TYPES[kind]}")
    if "default" in setting and not fits(setting, setting["default"]):
        raise PiError(f"{where}: `default` must be {expected(setting)}")
    return setting


def fits(setting: Setting, value: object) -> bool:
    """Say whether a value has a setting's type, and is one of its choices if it has any."""
    return _is_a(setting["type"], value) and value in setting.get("choices", [value])


def expected(setting: Setting) -> str:
    """Word what a setting's value must be, such as "a whole number"."""
    choices = ", ".join(map(str, setting.get("choices", ())))
    return f"one of {choices}" if choices else TYPES[setting["type"]]


def faults(settings: Mapping[str, Setting], values: Mapping[str, object]) -> list[str]:
    """List what is wrong with the values that a file gives. No value is quoted, as it may be a secret."""
    found = []
    for name, value in values.items():
        if name not in settings:
            continue
        if settings[name]["type"] == "secret":
            found.append(f"`{name}` is a secret, and may not be written there")
        elif not fits(settings[name], value):
            found.append(f"`{name}` must be {expected(settings[name])}")
    return found


def _is_a(kind: str, value: Any) -> bool:
    if kind == "list":
        return isinstance(value, list) and all(isinstance(each, str) for each in value)
    if kind in ("integer", "number"):
        is_fraction = kind == "number" and type(value) is float and math.isfinite(value)
        return is_fraction or (type(value) is int and abs(value) < 1 << 63)
    return type(value) is (bool if kind == "boolean" else str)
