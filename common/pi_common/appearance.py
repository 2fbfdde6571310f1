"""Whether a theme that does not say so is for a light or a dark background."""

from collections.abc import Mapping

_BACKGROUNDS = ("userMessageBg", "toolPendingBg", "toolSuccessBg", "customMessageBg", "selectedBg")
_FOREGROUNDS = ("text", "userMessageText", "toolTitle", "toolOutput", "accent")


def appearance(colors: Mapping[str, str]) -> str | None:
    """Guess `light` or `dark` from a theme's background or else its text. None if it gives no such colour."""
    for roles, if_bright, if_dim in (
        (("pageBg",), "light", "dark"),
        (("text",), "dark", "light"),
        (_BACKGROUNDS, "light", "dark"),
        (_FOREGROUNDS, "dark", "light"),
    ):
        if known := [_brightness(colors[role]) for role in roles if role in colors]:
            return if_bright if sum(known) / len(known) > 0.5 else if_dim
    return None


def _brightness(color: str) -> float:
    digits = color[1:] if len(color) > 4 else "".join(digit * 2 for digit in color[1:])
    red, green, blue = bytes.fromhex(digits)[:3]
    return (0.299 * red + 0.587 * green + 0.114 * blue) / 255
