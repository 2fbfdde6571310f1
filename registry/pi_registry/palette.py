"""A theme's colours as plain hex, which is all that its preview may put in a page."""

import re
from typing import Any

from coloraide import Color
from coloraide.spaces.okhsl import Okhsl
from rich.color import Color as TerminalColor

_MAX_ROLES = 100
_MAX_REFERENCES = 20


class _Color(Color):
    pass


_Color.register(Okhsl())


def palette(theme: dict[str, Any]) -> dict[str, str]:
    """A role that is left to the terminal takes a usual terminal's colour. `pageBg` is the background."""
    dark = theme.get("appearance") != "light"
    given = {"pageBg": "", "text": ""} | theme.get("export", {}) | theme["colors"]
    colors = {}
    for role, value in list(given.items())[:_MAX_ROLES]:
        for _ in range(_MAX_REFERENCES):
            value = theme.get("vars", {}).get(value, value)
        if re.fullmatch(r"[a-zA-Z]{1,40}", role):
            colors[role] = (
                _hex(value) if value != "" else "#18181b" if dark == role.endswith("Bg") else "#f4f4f5"
            )
    return colors


def _hex(value: str | int) -> str:
    if isinstance(value, int):
        return TerminalColor.from_ansi(value % 256).get_truecolor().hex
    if parts := re.fullmatch(r"okhsl\(\s*([\d.+-]+)(?:deg)?\s+(\S+)\s+([\d.%]+)\s*\)", value[:60], re.I):
        value = f"color(--okhsl {' '.join(parts.groups())})"
    return _Color(value[:80]).convert("srgb").to_string(hex=True, alpha=False, fit="clip")
