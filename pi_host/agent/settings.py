"""The user's settings with the project's laid over them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pi_host.config.places import Places
from pi_sdk import PiError
from pi_sdk.files import editing_json, read_json

THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
USER_ONLY = ("defaultProjectTrust", "httpProxy")
_QUEUE_MODES = ("all", "one-at-a-time")
_TOKENS = {"reserveTokens": int, "keepRecentTokens": int}
# What the host reads. A tuple lists the allowed values, `list` holds text, and "*" is any key.
SHAPES: dict[str, Any] = {
    **dict.fromkeys(
        ("defaultProvider", "defaultModel", "sessionDir", "shellPath", "shellCommandPrefix"), str
    ),
    **dict.fromkeys(("extensions", "skills", "prompts", "themes", "defaultTools", "enabledModels"), list),
    "theme": str,
    "httpProxy": str,
    "defaultThinkingLevel": THINKING_LEVELS,
    "modelThinkingLevels": {"*": THINKING_LEVELS},
    "defaultProjectTrust": ("ask", "always", "never"),
    "steeringMode": _QUEUE_MODES,
    "followUpMode": _QUEUE_MODES,
    "enableSkillCommands": bool,
    "hideThinkingBlock": bool,
    "externalEditor": str,
    "autocompleteMaxVisible": int,
    "doubleEscapeAction": ("tree", "fork", "none"),
    "treeFilterMode": ("default", "no-tools", "user-only", "labeled-only", "all"),
    "branchSummary": {"skipPrompt": bool},
    "extensionTimeoutMs": int,
    "toolTimeoutMs": int,
    "workerMemoryMb": int,
    "packageConfig": {"*": {}},
    "sandbox": {"enabled": bool, "backend": str, "allowHosts": list, "paths": list, "env": list},
    "compaction": {"enabled": bool, **_TOKENS, "modelOverrides": {"*": _TOKENS}},
    "retry": {"enabled": bool},
    "images": {"autoResize": bool, "blockImages": bool},
    "budget": {"cost": float, "tokens": int, "turns": int, "seconds": float},
}
_WORDS = {
    str: "text",
    bool: "true or false",
    list: "a list of texts",
    int: "a whole number, zero or more",
    float: "a number, zero or more",
}


def read_settings(path: Path) -> dict[str, Any]:
    settings = read_json(path)
    if isinstance(skills := settings.get("skills"), dict):  # these two are older forms that Pi still reads
        settings = {"enableSkillCommands": skills.get("enableSkillCommands")} | settings
        settings["skills"] = skills.get("customDirectories")
    return checked({"steeringMode": settings.get("queueMode")} | settings, str(path))


def checked(settings: Mapping[str, Any], source: str) -> dict[str, Any]:
    """The settings without their nulls. A value of the wrong kind is an error; an unknown key is kept."""
    sound: dict[str, Any] = _check(dict(settings), SHAPES, source, "")
    return sound


def _check(value: Any, shape: Any, source: str, place: str) -> Any:
    if isinstance(shape, dict) and isinstance(value, dict):
        return {
            key: _check(each, shape.get(key, shape.get("*")), source, f"{place}.{key}")
            for key, each in value.items()
            if each is not None
        }
    if isinstance(shape, tuple) and isinstance(value, str):
        value = value.strip().lower()
    if shape is int and type(value) is float and value.is_integer():
        value = int(value)
    if shape is None or _fits(value, shape):
        return value
    wanted = f"one of {', '.join(shape)}" if isinstance(shape, tuple) else "an object"
    raise PiError(f"{source}: {place[1:]} must be {_WORDS[shape] if isinstance(shape, type) else wanted}")


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, tuple):
        return value in shape
    if shape is list:
        return isinstance(value, list) and all(isinstance(each, str) for each in value)
    if shape in (int, float):
        return type(value) in (int, shape) and 0 <= value < 2**53
    return type(value) is shape


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in over.items():
        both_objects = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_objects else value
    return result


def save_settings(places: Places, changes: Mapping[str, Any]) -> None:
    """Change only these keys of the user's file, whatever another session has done to the rest."""
    with editing_json(places.agent_dir / "settings.json") as settings:
        settings.update(merged(settings, changes))
