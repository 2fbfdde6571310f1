"""A colour as Pi's themes write it."""

import re
from typing import Any

Color = str | int  # "#rrggbb", a place in the terminal's palette, or "" for its default
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:%|deg)?"
_COLOR = re.compile(
    rf"|#[0-9a-f]{{3}}|#[0-9a-f]{{6}}|ok(?:lch|hsl)\(\s*{_NUMBER}(?:\s+{_NUMBER}){{2}}\s*\)", re.I
)


def resolve_color(role: str, value: Any, variables: Any) -> Color:
    """Follow a theme's variables to the colour of one role. Raises ValueError if they lead to none."""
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


def as_hex(color: Color) -> str:
    """Write a colour as `#rrggbb`. The terminal's default stays empty."""
    if isinstance(color, str):
        return re.sub(r"^#(.)(.)(.)$", r"#\1\1\2\2\3\3", color)
    from rich.color import Color as RichColor

    return RichColor.from_ansi(color).get_truecolor().hex
