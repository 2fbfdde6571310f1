"""Image files as content for a model."""

import base64
import io
import re
from pathlib import Path

from pi_sdk.errors import PiError
from pi_sdk.messages import ImageContent

MAX_SIDE = 2000
MAX_BYTES = 3_500_000  # under the 5 MB that model APIs accept, once in base64
_SIGNATURE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0\0\0\0", re.DOTALL)


def is_image(start: bytes) -> bool:
    """Whether a file that starts with these bytes is a PNG, JPEG, GIF, WebP or BMP."""
    return _SIGNATURE.match(start) is not None


def read_image(path: Path, *, resize: bool = True) -> ImageContent:
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=("PNG", "JPEG", "GIF", "WEBP", "BMP")) as image:
            too_large = max(image.size) > MAX_SIDE or path.stat().st_size > MAX_BYTES
            if image.format != "BMP" and not (resize and too_large):
                return _content(path.read_bytes(), "jpeg" if image.format == "MPO" else str(image.format))
            smaller = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise PiError(f"{path}: cannot be read as an image: {error}") from None
    smaller.thumbnail((MAX_SIDE, MAX_SIDE))
    smaller.save(png := io.BytesIO(), "PNG")
    if png.tell() <= MAX_BYTES:
        return _content(png.getvalue(), "png")
    smaller.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return _content(jpeg.getvalue(), "jpeg")


def _content(data: bytes, kind: str) -> ImageContent:
    return {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": f"image/{kind.lower()}"}
