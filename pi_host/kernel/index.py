"""Where each entry of a session's file is, found without parsing any part of the file twice.

The file is cut into pieces of whole lines. A piece is parsed and checked once, and its *record* is
kept in a cache: a checksum, and a row for each line. A record is used only while the checksum fits
the piece's bytes, so it does not matter who has appended to, rewritten or damaged the file since.
"""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pi_host.kernel import soundness
from pi_host.kernel.cores import map_on_cores
from pi_host.kernel.journal import MAX_LINE_BYTES, Journal
from pi_sdk.files import write_atomically
from pi_sdk.wire import dumps, loads

PIECE_BYTES = 1 << 20
PIECES_FOR_A_CORE = 8  # fewer are parsed sooner than they are shared out
MAX_CACHED_FILES = 100
_LAYOUT = 1  # raise it when a row, or an entry's kind, changes its meaning
_CHECKSUM_CHARS = 8

Piece = tuple[int, int]  # its first offset in the file, and the one after its last
Row = tuple[int, str | None, str | None, str]  # offset, id, parent's id, kind. An unsound line has no id


def kind_of(entry: dict[str, Any]) -> str:
    """Name an entry's type, with its role or custom type: "message/user", "custom/todo", "label"."""
    kind: str = entry["type"]
    if kind == "message":
        return f"message/{entry['message']['role']}"
    if kind == "custom":
        return f"custom/{entry.get('customType')}"
    return kind


def rows_of(journal: Journal, start: int, cache: Path | None) -> Iterator[Row]:
    """Yield a row for each line from the offset `start`. `cache` is the file for this session's records."""
    pieces = list(journal.pieces(start, PIECE_BYTES))
    if len(pieces) < 2:
        cache = None
    records = dict(_still_true(journal, pieces, cache))
    if unknown := [piece for piece in pieces if piece not in records]:
        parse = partial(_record_of, journal, soundness.checker())
        parsed = map_on_cores(parse, unknown, least_share=PIECES_FOR_A_CORE)
        records.update(zip(unknown, parsed, strict=True))
        # The last piece changes with every turn, and is not worth a write of its own.
        if cache and unknown != pieces[-1:]:
            _save(cache, [records[piece] for piece in pieces])
    for piece in pieces:
        yield from loads(records.pop(piece)[_CHECKSUM_CHARS:])


def _record_of(journal: Journal, is_sound: Callable[[Any], bool], piece: Piece) -> bytes:
    data, offset = journal.read(*piece), piece[0]
    rows: list[Row] = []
    for line in iter(partial(io.BytesIO(data).readline, MAX_LINE_BYTES), b""):
        try:
            entry = loads(line)
        except ValueError:
            entry = None
        if is_sound(entry):
            rows.append((offset, entry["id"], entry.get("parentId"), kind_of(entry)))
        else:
            rows.append((offset, None, None, ""))
        offset += len(line)
    written = dumps(rows)
    return _checksum(piece, data, written) + written


def _checksum(piece: Piece, data: bytes, rows: bytes) -> bytes:
    """Cover the rules and the rows too, so that neither an old record nor a damaged one passes."""
    rules = dumps([_LAYOUT, soundness.ENTRY, piece])
    return b"%08x" % zlib.crc32(data, zlib.crc32(rules + rows))


def _still_true(journal: Journal, pieces: list[Piece], cache: Path | None) -> Iterator[tuple[Piece, bytes]]:
    saved: list[bytes] = []
    with suppress(OSError):
        saved = cache.read_bytes().split(b"\n") if cache else []
    for piece, record in zip(pieces, saved, strict=False):
        if record.startswith(_checksum(piece, journal.read(*piece), record[_CHECKSUM_CHARS:])):
            yield piece, record


def _save(cache: Path, records: list[bytes]) -> None:
    with suppress(OSError):
        write_atomically(cache, b"\n".join(records), 0o600, durable=False)
        oldest_first = sorted(cache.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns)
        for path in oldest_first[:-MAX_CACHED_FILES]:
            path.unlink()
