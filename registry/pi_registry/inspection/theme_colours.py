"""A theme's colours as plain hex, which is all that its preview may put in a page."""

import re
from typing import Any

from pi_common.appearance import appearance
from pi_common.colors import as_hex, resolve_color

_MAX_ROLES = 100
_DARK = "#18181b"
_LIGHT = "#f4f4f5"


def palette(theme: dict[str, Any]) -> dict[str, str]:
    """Map each role of a theme to a hex colour. `pageBg` is the background.

    A role that the theme leaves to the terminal takes a usual terminal's colour.
    """
    given = {"pageBg": "", "text": ""} | theme.get("export", {}) | theme["colors"]
    colors = {
        role: as_hex(resolve_color(role, value, theme.get("vars", {})))
        for role, value in list(given.items())[:_MAX_ROLES]
        if re.fullmatch(r"[a-zA-Z]{1,40}", role)
    }
    chosen = {role: color for role, color in colors.items() if color}
    is_dark = (theme.get("appearance") or appearance(chosen)) != "light"
    background, text = (_DARK, _LIGHT) if is_dark else (_LIGHT, _DARK)
    return {role: color or (background if role.endswith("Bg") else text) for role, color in colors.items()}
