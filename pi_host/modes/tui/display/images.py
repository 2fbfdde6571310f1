"""Images in the scrollback, by kitty's graphics protocol or iTerm2's."""

import base64
import fcntl
import io
import math
import os
import struct
import termios

from pi_host.config.settings import TerminalSettings
from pi_host.modes.tui.display.lines import Line

CHUNK_CHARS = 4096  # the most that kitty takes in one sequence
USUAL_CELL = (9, 18)  # in pixels, for a terminal that does not tell
_PROGRAMS = dict.fromkeys(("kitty", "ghostty", "warpterminal"), "kitty") | dict.fromkeys(
    ("iterm.app", "wezterm"), "iterm2"
)


def image_protocol(settings: TerminalSettings) -> str | None:
    """By the `terminal` settings, or else by what the terminal says that it is."""
    wanted: str | bool = settings.images
    wanted = os.environ.get("PI_IMAGE_PROTOCOL", "auto").lower() if wanted == "auto" else wanted
    if not settings.show_images:
        return None
    if wanted != "auto":
        return str(wanted) if wanted in ("kitty", "iterm2") else None
    term = os.environ.get("TERM", "")
    if "TMUX" in os.environ or term.startswith(("tmux", "screen")):
        return None
    return _PROGRAMS.get(term.removeprefix("xterm-")) or _PROGRAMS.get(os.getenv("TERM_PROGRAM", "").lower())


def image_lines(data: str, protocol: str, columns: int, rows: int) -> list[Line]:
    """Within so many cells; nothing if it is no image. Only pixels that were encoded here are sent."""
    from PIL import Image

    across, down = _cell()
    try:
        source = io.BytesIO(base64.b64decode(data))
        with Image.open(source, formats=("PNG", "JPEG", "GIF", "WEBP", "BMP")) as image:
            image.thumbnail((max(columns, 1) * across, max(rows, 1) * down))
            image.convert("RGBA").save(png := io.BytesIO(), "PNG", compress_level=1)
            columns, rows = math.ceil(image.width / across), math.ceil(image.height / down)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return []
    encoded = base64.b64encode(png.getvalue()).decode()
    if protocol == "kitty":
        drawing = _for_kitty(encoded, f"a=T,f=100,q=2,C=1,r={rows},")
    else:
        drawing = f"\x1b]1337;File=inline=1;size={png.tell()};width={columns};height={rows}:{encoded}\a"
    # Empty lines make the room first, so that it does not matter where a terminal leaves its cursor.
    return [*([] for _ in range(rows)), [("[ZeroWidthEscape]", f"\x1b7\x1b[{rows}A {drawing}\x1b8")]]


def _for_kitty(encoded: str, keys: str) -> str:
    return "".join(
        f"\x1b_G{keys if not start else ''}m={int(start + CHUNK_CHARS < len(encoded))};"
        f"{encoded[start : start + CHUNK_CHARS]}\x1b\\"
        for start in range(0, len(encoded), CHUNK_CHARS)
    )


def _cell() -> tuple[int, int]:
    rows, columns, width, height = struct.unpack("4H", fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))
    return (width // columns, height // rows) if width >= columns > 0 and height >= rows > 0 else USUAL_CELL
