"""The session tree. Only its shape is kept in memory; an entry is read when it is wanted."""

import os
import re
import time
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple, Self

from pi_host.kernel.index import kind_of, runs_of
from pi_host.kernel.journal import Journal
from pi_host.kernel.soundness import checker, mend
from pi_sdk import PiError
from pi_sdk.wire import dumps, loads

VERSION = 3
DAMAGED = "pi-host.damaged"
BOM = b"\xef\xbb\xbf"
Entry = dict[str, Any]
_new_tuple = tuple.__new__  # twice as fast as calling a NamedTuple, which opening does for every entry


class Node(NamedTuple):
    id: str
    parent: int  # a place in Session.nodes, always an earlier one; -1 for a root
    kind: str  # the entry's type, with its role or custom type: "message/user", "custom/todo", "label"
    offset: int  # -1 for the stand-in of a damaged line


class Session:
    def __init__(self, journal: Journal, header: Entry) -> None:
        self.journal = journal
        self.header = header
        self.nodes: list[Node] = []
        self.leaf: Node | None = None
        self.warnings: list[str] = []
        self._places: dict[str, int] = {}
        self._kinds: dict[str, str] = {}  # each to itself, so that the nodes share one copy
        self._mended: dict[int, Entry] = {}  # by offset

    @classmethod
    def create(
        cls,
        cwd: Path,
        folder: Path | None,
        session_id: str | None = None,
        *,
        path: Path | None = None,
        parent: str | None = None,
    ) -> Self:
        """A new session, to be saved at `path`, or in `folder`, or with neither not at all."""
        stamp = timestamp()
        header = {"type": "session", "version": VERSION, "id": session_id or _uuid7(), "timestamp": stamp}
        if folder and not path:
            path = folder / f"{re.sub('[:.]', '-', stamp)}_{header['id']}.jsonl"
        session = cls(
            Journal(path), header | {"cwd": str(cwd)} | ({"parentSession": parent} if parent else {})
        )
        session.journal.append(dumps(session.header))
        return session

    @classmethod
    def open(cls, path: Path, *, write: bool = True, cache_dir: Path | None = None) -> Self:
        """Open a saved session. What is found in a long one is kept below `cache_dir`, for the next time."""
        journal = Journal.open(path, write=write)
        try:
            header = read_header(journal)
            if header.get("version", 1) < VERSION:
                from pi_host.kernel.versions import upgrade

                journal = upgrade(journal, header, write=write)
                header = read_header(journal)
        except PiError:
            journal.close()
            raise
        session = cls(journal, header)
        if header.get(DAMAGED):
            session.warnings.append(f"{path}:1: the header is damaged. The rest of the session was read")
        name = f"{zlib.crc32(dumps(header)):08x}"
        session._scan(cache_dir / "sessions" / name if cache_dir else None)
        return session

    @property
    def id(self) -> str:
        return str(self.header["id"])

    @property
    def path(self) -> Path | None:
        return self.journal.path

    def append(self, type: str, /, **fields: Any) -> Entry:
        """Save an entry as a child of the leaf, and make it the leaf."""
        return self.adopt(self.draft(type, **fields))

    def draft(self, type: str, /, **fields: Any) -> Entry:
        while (entry_id := os.urandom(4).hex()) in self._places:
            pass
        parent = self.leaf.id if self.leaf else None
        return {"type": type, "id": entry_id, "parentId": parent, "timestamp": timestamp(), **fields}

    def adopt(self, entry: Entry) -> Entry:
        """Save an entry that already has its id and parent."""
        kind = kind_of(entry)
        self._add(entry.get("parentId"), [entry["id"]], [kind], [self.journal.append(dumps(entry))])
        return entry

    def close(self) -> None:
        self.journal.close()

    def node(self, entry_id: str) -> Node:
        if entry_id not in self._places:
            raise PiError(f"this session has no entry {entry_id!r}")
        return self.nodes[self._places[entry_id]]

    def parent(self, node: Node) -> Node | None:
        return self.nodes[node.parent] if node.parent >= 0 else None

    def entry(self, node: Node) -> Entry:
        if node.offset < 0:
            parent = self.parent(node)
            links = {
                "id": node.id,
                "parentId": parent and parent.id,
                "timestamp": self.header.get("timestamp"),
            }
            return {"type": "custom", **links, "customType": DAMAGED}
        entry: Entry = self._mended.get(node.offset) or loads(self.journal.line_at(node.offset))
        return entry

    def ancestry(self, start: Node | None = None) -> Iterator[Node]:
        """From `start`, or the leaf, up to its root."""
        node = start or self.leaf
        while node:
            yield node
            node = self.nodes[node.parent] if node.parent >= 0 else None

    def branch(self) -> list[Entry]:
        """The entries from the root to the leaf."""
        return [self.entry(node) for node in reversed(list(self.ancestry()))]

    def latest(self, *kinds: str) -> Entry | None:
        """The last entry on the branch that is of one of these kinds."""
        if self._kinds.keys().isdisjoint(kinds):
            return None
        return next((self.entry(node) for node in self.ancestry() if node.kind in kinds), None)

    def every(self, *kinds: str) -> Iterator[Entry]:
        """The entries of these kinds, on any branch, in the order that they were written."""
        if self._kinds.keys().isdisjoint(kinds):
            return iter(())
        return (self.entry(node) for node in self.nodes if node.kind in kinds)

    def _add(self, parent_id: str | None, ids: list[str], kinds: list[str], offsets: list[int]) -> None:
        """Add a run of entries, each the child of the one before."""
        places = list(range(len(self.nodes), len(self.nodes) + len(ids)))
        parents = [self._places.get(parent_id or "", -1), *places[:-1]]
        fields = zip(ids, parents, map(self._kinds.setdefault, kinds, kinds), offsets, strict=True)
        self.nodes += map(_new_tuple, repeat(Node), fields)
        self._places.update(zip(ids, places, strict=True))
        self.leaf = self.nodes[-1]

    def _scan(self, cache: Path | None) -> None:
        """Build the tree. A damaged line gets a stand-in, so that its children keep their ancestors."""
        line_number, start = next(  # of the header, and of what follows it
            (number, offset + len(line))
            for number, (offset, line) in enumerate(self.journal.lines(), 1)
            if line.removeprefix(BOM).strip()
        )
        lost_parents: list[str | None] = []
        for parent_id, ids, kinds, offsets in runs_of(self.journal, start, cache):
            line_number += len(offsets)
            if not ids:
                if (line := self.journal.line_at(offsets[0])).isspace():
                    continue
                if not checker()(entry := mend(_parsed(line))):
                    lost_parents.append(self._note_damage(line_number, line))
                    continue
                self._mended[offsets[0]] = entry
                parent_id, ids, kinds = entry.get("parentId"), [entry["id"]], [kind_of(entry)]
            if lost_parents and parent_id and parent_id not in self._places:
                self._add(lost_parents.pop(), [parent_id], ["damaged"], [-1])
            self._add(parent_id, ids, kinds, offsets)

    def _note_damage(self, number: int, line: bytes) -> str | None:
        """Warn of a damaged line. Return the id of the parent that it names, or else of the last entry."""
        if len(self.warnings) < 10:
            self.warnings.append(f"{self.path}:{number}: this line is damaged, and was left out")
        named = re.search(rb'"parentId": ?"([\w-]+)"', line[:200])
        if named and named[1].decode() in self._places:
            return named[1].decode()
        return self.leaf.id if self.leaf else None


def read_header(journal: Journal) -> Entry:
    lines = (text for _, line in journal.lines() if (text := line.removeprefix(BOM).strip()))
    match _parsed(next(lines, b"")):
        case {"type": "session", "id": str()} as header if isinstance(header.get("version", 1), int):
            if header.get("version", 1) <= VERSION:
                return dict(header)
        case {"parentId": _}:  # an entry: this is a piece of a session
            pass
        case _ if journal.path and any(_is_entry(_parsed(line)) for line in islice(lines, 3)):
            return {"type": "session", "version": VERSION, "id": id_in_name(journal.path), DAMAGED: True}
    raise PiError(f"{journal.path}:1: not the header of a session of version {VERSION} or older")


def id_in_name(path: Path) -> str:
    return path.stem.partition("_")[2] or path.stem


def _parsed(line: bytes) -> Any:
    try:
        return loads(line)
    except ValueError:
        return None


def _is_entry(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"type", "id", "parentId", "timestamp"}


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _uuid7() -> str:
    digits = f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"
    return f"{digits[:8]}-{digits[8:12]}-7{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
