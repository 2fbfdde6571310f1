"""A theme's colours as plain hex, which is all that its preview may put in a page."""

import re
from typing import Any

from pi_common.appearance import appearance
from pi_common.colors import as_hex, resolve_color

_MAX_ROLES = 100


def palette(theme: dict[str, Any]) -> dict[str, str]:
    """A role that is left to the terminal takes a usual terminal's colour. `pageBg` is the background."""
    given = {"pageBg": "", "text": ""} | theme.get("export", {}) | theme["colors"]
    colors = {
        role: as_hex(resolve_color(role, value, theme.get("vars", {})))
        for role, value in list(given.items())[:_MAX_ROLES]
        if re.fullmatch(r"[a-zA-Z]{1,40}", role)
    }
    chosen = {role: color for role, color in colors.items() if color}
    dark = (theme.get("appearance") or appearance(chosen)) != "light"
    return {
        role: color or ("#18181b" if dark == role.endswith("Bg") else "#f4f4f5")
        for role, color in colors.items()
    }
