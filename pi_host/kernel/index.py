"""Where each entry of a session's file is, found without parsing any part of the file twice.

The file is cut into pieces of whole lines. A piece is parsed and checked once, and its *record* is
kept in a cache: a checksum, and the runs of entries in it. A record is used only while the checksum fits
the piece's bytes, so it does not matter who has appended to, rewritten or damaged the file since.
"""

import io
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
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
_LAYOUT = 1  # raise it when a run, or an entry's kind, changes its meaning
_CHECKSUM_CHARS = 8

Piece = tuple[int, int]  # its first offset in the file, and the one after its last
# Entries on consecutive lines, each the child of the one before: the id of the first one's parent, and then
# their ids, kinds and offsets. A line that is not a sound entry is a run with its offset, and no id or kind.
Run = tuple[str | None, list[str], list[str], list[int]]


def kind_of(entry: dict[str, Any]) -> str:
    """Name an entry's type, with its role or custom type: "message/user", "custom/todo", "label"."""
    kind: str = entry["type"]
    if kind == "message":
        return f"message/{entry['message']['role']}"
    if kind == "custom":
        return f"custom/{entry.get('customType')}"
    return kind


def runs_of(journal: Journal, start: int, cache: Path | None) -> Iterator[Run]:
    """Yield the runs of the lines from the offset `start`. `cache` is the file for this session's records."""
    records = deque(_records(journal, start, cache))
    while records:  # each is let go as the tree grows
        yield from loads(records.popleft()[_CHECKSUM_CHARS:])


def _records(journal: Journal, start: int, cache: Path | None) -> list[bytes]:
    jobs = list(zip(journal.pieces(start, PIECE_BYTES), chain(_load(cache), repeat(b"")), strict=False))
    renewed = map_on_cores(lambda job: _renew(journal, *job), jobs, least_share=PIECES_FOR_A_CORE)
    records = [new or saved for new, (_, saved) in zip(renewed, jobs, strict=True)]
    if cache and any(renewed[:-1]):  # the last piece changes with every turn, and is not worth a write
        _save(cache, records)
    return records


def _renew(journal: Journal, piece: Piece, saved: bytes) -> bytes:
    """Return a new record of a piece, or nothing if the saved one is still true."""
    data = journal.read(*piece)
    # The rules and the runs are summed too, so that neither an outdated record nor a damaged one passes.
    crc = zlib.crc32(data, zlib.crc32(dumps([_LAYOUT, soundness.ENTRY, piece])))

    def with_checksum(runs: bytes) -> bytes:
        return b"%08x%s" % (zlib.crc32(runs, crc), runs)

    if saved and saved == with_checksum(saved[_CHECKSUM_CHARS:]):
        return b""
    return with_checksum(dumps(_parse(data, piece[0])))


def _parse(data: bytes, offset: int) -> list[Run]:
    runs: list[Run] = []
    is_sound = soundness.checker()
    ids: list[str] = []
    for line in iter(partial(io.BytesIO(data).readline, MAX_LINE_BYTES), b""):
        try:
            entry = loads(line)
        except ValueError:
            entry = None
        if is_sound(entry):
            if not ids or entry.get("parentId") != ids[-1]:
                ids, kinds, offsets = [], list[str](), list[int]()
                runs.append((entry.get("parentId"), ids, kinds, offsets))
            ids.append(entry["id"])
            kinds.append(kind_of(entry))
            offsets.append(offset)
        else:
            runs.append((None, ids := [], [], [offset]))
        offset += len(line)
    return runs


def _load(cache: Path | None) -> list[bytes]:
    try:
        return cache.read_bytes().split(b"\n") if cache else []
    except OSError:
        return []


def _save(cache: Path, records: list[bytes]) -> None:
    with suppress(OSError):
        write_atomically(cache, b"\n".join(records), 0o600, durable=False)
        oldest_first = sorted(cache.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns)
        for path in oldest_first[:-MAX_CACHED_FILES]:
            path.unlink()
