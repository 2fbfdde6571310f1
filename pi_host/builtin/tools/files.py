"""read, write and ls."""

from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

from pi_host.builtin.tools.parameters import PATH, schema
from pi_host.builtin.tools.saving import regular, save
from pi_sdk import Context, PiError, ToolResult, tool
from pi_sdk.images import is_image, read_image
from pi_sdk.output import MAX_BYTES, MAX_LINES, head


@tool(
    parameters=schema(
        "path",
        path=PATH,
        offset=("number", "The first line to return, counting from 1"),
        limit=("number", "How many lines to return at most"),
    ),
    repeatable=True,
    guidelines=("Look at files with read, not with cat or sed.",),
)
def read(ctx: Context, path: str, offset: float = 1, limit: float = MAX_LINES) -> str | ToolResult:
    """Read a text file or an image (PNG, JPEG, GIF, WebP, BMP).

    Text stops at 2000 lines or 50 KB; ask again with offset for the rest.
    """
    target = regular(ctx.cwd / path)
    with target.open("rb") as file:
        if not is_image(file.peek(16)):
            return _read_lines(file, max(int(offset), 1), min(max(int(limit), 1), MAX_LINES))
    image = read_image(target, resize=ctx.settings.get("images", {}).get("autoResize", True))
    return {"content": [{"type": "text", "text": f"Image file {path} [{image['mimeType']}]"}, image]}


def _read_lines(file: BinaryIO, first: int, limit: int) -> str:
    lines = _lines(file)
    skipped = sum(1 for _ in islice(lines, first - 1))
    if first > 1 and not file.read(1):
        raise PiError(f"offset {first} is past the end: the file has {skipped} lines")
    file.seek(-(first > 1), 1)
    kept, more = head((line.decode(errors="replace").removesuffix("\n") for line in lines), limit)
    if not more:
        file.seek(-bool(kept), 1)
        return "\n".join(kept) + ("\n" if file.read(1) == b"\n" else "")
    if not kept:
        return (
            f"[Line {first} is over 50 KB. Use bash to see part of it: sed -n {first}p FILE | head -c 50000]"
        )
    last = first + len(kept) - 1
    total = last + 1 + sum(1 for _ in lines)
    return "\n".join(kept) + f"\n\n[Lines {first}-{last} of {total}. Use offset={last + 1} for more.]"


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Each line, cut just past the limit so that a huge one is never held whole."""
    while line := file.readline(MAX_BYTES + 2):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(1 << 20)
        yield line


@tool(parameters=schema("path", "content", path=PATH, content=("string", "The whole text")), writes="path")
def write(ctx: Context, path: str, content: str) -> str:
    """Create a file, or replace all that it holds. Missing folders are made."""
    if path.endswith("/"):
        raise PiError(f"{path} names a folder. Give the path of a file.")
    data = content.encode()
    save(ctx.cwd / path, data)
    return f"Wrote {len(data)} bytes to {path}"


@tool(
    parameters=schema(
        path=("string", "The folder; the working folder if left out"),
        limit=("number", "How many entries to return at most; 500 if left out"),
    ),
    active=False,
    repeatable=True,
)
def ls(ctx: Context, path: str = ".", limit: float = 500) -> str:
    """List a folder in order of name, hidden files included. Folders end in a slash."""
    entries = sorted((ctx.cwd / path).iterdir(), key=lambda entry: entry.name.lower())
    kept, more = head((entry.name + "/" * entry.is_dir() for entry in entries), max(int(limit), 1))
    note = f"\n\n[{len(kept)} of {len(entries)} entries. Raise limit for more.]" if more else ""
    return "\n".join(kept) + note or "(empty folder)"
