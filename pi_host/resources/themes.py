"""Themes: a colour for each role in the terminal, by Pi's schema."""

import re
from pathlib import Path
from typing import Any

from pi_sdk import PiError
from pi_sdk.files import read_json

ROLES = """
    accent border borderAccent borderMuted success error warning muted dim text thinkingText selectedBg
    userMessageBg userMessageText customMessageBg customMessageText customMessageLabel toolPendingBg
    toolSuccessBg toolErrorBg toolTitle toolOutput mdHeading mdLink mdLinkUrl mdCode mdCodeBlock
    mdCodeBlockBorder mdQuote mdQuoteBorder mdHr mdListBullet toolDiffAdded toolDiffRemoved toolDiffContext
    syntaxComment syntaxKeyword syntaxFunction syntaxVariable syntaxString syntaxNumber syntaxType
    syntaxOperator syntaxPunctuation thinkingOff thinkingMinimal thinkingLow thinkingMedium thinkingHigh
    thinkingXhigh bashMode
""".split()  # noqa: SIM905
OPTIONAL_ROLES = {  # and the role whose colour each takes when left out
    "scrollbarTrack": "muted",
    "scrollbarThumb": "text",
    "searchMatchBg": "selectedBg",
    "searchMatchText": "text",
    "thinkingMax": "thinkingXhigh",
}
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:%|deg)?"
_COLOR = re.compile(
    rf"|#[0-9a-f]{{3}}|#[0-9a-f]{{6}}|ok(?:lch|hsl)\(\s*{_NUMBER}(?:\s+{_NUMBER}){{2}}\s*\)", re.I
)


def read_theme(path: Path) -> dict[str, Any]:
    """The theme with every role present and every colour as hex, a palette index or empty."""
    theme = read_json(path)
    try:
        _only(theme, "the theme", ["$schema", "name", "appearance", "vars", "colors", "export"])
        name, variables = theme.get("name"), theme.get("vars", {})
        if not isinstance(name, str) or name in ("", "system") or "/" in name:
            raise ValueError('"name" must be text without a slash, and not "system"')
        if theme.get("appearance") not in (None, "dark", "light"):
            raise ValueError('"appearance" must be "dark" or "light"')
        colors = _only(theme.get("colors"), '"colors"', [*ROLES, *OPTIONAL_ROLES])
        if missing := [role for role in ROLES if role not in colors]:
            raise ValueError(f'"colors" lacks {", ".join(missing)}')
        colors = {role: colors[other] for role, other in OPTIONAL_ROLES.items()} | colors
        export = _only(theme.get("export", {}), '"export"', ["pageBg", "cardBg", "infoBg"])
        return {
            "name": name,
            "appearance": theme.get("appearance"),
            "colors": {role: _resolve(role, value, variables) for role, value in colors.items()},
            "export": {role: _resolve(role, value, variables) for role, value in export.items()},
        }
    except ValueError as error:
        raise PiError(f"{path}: {error}") from None


def _only(value: Any, place: str, keys: list[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{place} must be an object")
    if unknown := value.keys() - set(keys):
        raise ValueError(f"{place} cannot have {', '.join(sorted(unknown))}")
    return value


def _resolve(role: str, value: Any, variables: Any) -> str | int:
    seen = set()
    while isinstance(value, str) and isinstance(variables, dict) and value in variables:
        if value in seen:
            raise ValueError(f"{role}: the variable {value!r} refers to itself")
        seen.add(value)
        value = variables[value]
    if type(value) is int and 0 <= value <= 255:
        return value
    if isinstance(value, str) and _COLOR.fullmatch(value):
        return _in_srgb(value.lower()) if value[:2].lower() == "ok" else value.lower()
    raise ValueError(f"{role}: {value!r} is neither a colour nor a variable")


def _in_srgb(value: str) -> str:
    from coloraide.everything import ColorAll

    color = ColorAll(value.replace("okhsl(", "color(--okhsl "))
    return color.convert("srgb").to_string(hex=True, fit="oklch-chroma")
