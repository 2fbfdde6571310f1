"""Comparing what other agents should have with what they have, and deciding what may be changed.

A thing is replaced or deleted only if the record lists it, and it is still as it was written.
"""

import json
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pi_common.other_agents.known import WRITTEN_FOR
from pi_common.other_agents.writing import Listing
from pi_host.packages.other_agents.editors.document import Document
from pi_host.packages.other_agents.record import (
    WHOLE_FILE,
    Kept,
    Record,
    WrittenCopy,
    WrittenEntry,
    read_record,
)
from pi_host.packages.other_agents.skill_files import BY_PRODUCTS, Content, hash_of
from pi_host.packages.other_agents.targets import Target
from pi_host.packages.other_agents.wanted import Wanted, WantedCopy, WantedEntry
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.store.artefacts import file_hash
from pi_sdk.errors import PiError

# `edited` and `taken` are left alone. `added` is a file of the user's in a copy, which stays there.
Kind = Literal["missing", "outdated", "unwanted", "edited", "taken", "added"]
Written = TypeVar("Written", WrittenCopy, WrittenEntry)


class Difference(NamedTuple):
    """One way in which an agent's files are not as the scope's packages would have them."""

    kind: Kind
    package: str
    path: Path
    entry: str = ""  # its name in that file
    is_wanted: bool = True


class CopyChange(NamedTuple):
    """A copy that is to hold these files, and those of the user's that it has now. With neither, it goes."""

    path: Path
    files: Mapping[str, Content]
    carried: Sequence[str] = ()


class FileChange(NamedTuple):
    """A file of settings that is to change from one content to another. None is no file."""

    path: Path
    old: bytes | None
    new: bytes | None


@dataclass
class Changes:
    """What is to be done for one scope's other agents, and the record before and after."""

    before: Record
    after: Record
    copies: list[CopyChange] = field(default_factory=list)
    files: list[FileChange] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def plan_changes(scope: ScopeFiles, wanted: Wanted) -> Changes:
    """Work out how to give a scope's other agents what is wanted."""
    every = [Target(id_, scope) for id_ in WRITTEN_FOR]
    folders = {folder for target in every for folder in target.folders}
    listings = {path: each for target in every for path, each in target.listings.items()}
    record = read_record(scope)
    if scope.name == "project":
        copies = [each for each in record.copies if each.path.parent in folders and each.path.name != ".."]
        entries = [each for each in record.entries if _is_listed(each, listings.get(each.path, ()))]
        record = record._replace(copies=copies, entries=entries)
    changes = Changes(record, Record([], [], list(record.kept), []), failures=list(wanted.failures))
    written_copies, written_entries = _by_path(record.copies), _by_path(record.entries)
    for path in {**wanted.copies, **written_copies}:
        written = written_copies.get(path, [])
        if path not in wanted.copies and _waits(written[0], wanted):
            changes.after.copies.extend(written)
        else:
            _plan_copy(changes, path, wanted.copies.get(path), written)
    for path in {**wanted.entries, **written_entries}:
        entries = written_entries.get(path, [])
        initial = listings[path][0].initial if path in listings else {}
        try:
            _FilePlan(Document(path, initial), wanted, entries, record.kept).add_to(changes)
        except PiError as error:
            changes.failures.append(error.message)
            changes.after.entries.extend(entries)
    _note_empty_folders(changes)
    return changes


def _is_listed(entry: WrittenEntry, listings: Sequence[Listing]) -> bool:
    return any(entry.keys[:-1] == listing.keys for listing in listings)


def _by_path(written: Sequence[Written]) -> dict[Path, list[Written]]:
    found: dict[Path, list[Written]] = {}
    for each in written:
        found.setdefault(each.path, []).append(each)
    return found


def _waits(written: WrittenCopy | WrittenEntry, wanted: Wanted) -> bool:
    """Whether it stays although its package does not load. A guard must, or its agent would go unguarded."""
    if written.package not in wanted.waiting:
        return False
    if isinstance(written, WrittenEntry):
        return any(written.path in target.listings for target in wanted.targets)
    is_refused = written.package in wanted.refused
    return any(
        written.path.parent in (target.folders - target.text_folders if is_refused else target.folders)
        for target in wanted.targets
    )


def _plan_copy(
    changes: Changes, path: Path, wanted: WantedCopy | None, written: Sequence[WrittenCopy]
) -> None:
    package = wanted.package if wanted else written[0].package
    files = wanted.files if wanted else {}
    hashes = {name: content.hash for name, content in files.items()}

    def differs(kind: Kind, name: str = WHOLE_FILE) -> None:
        changes.differences.append(Difference(kind, package, path / name, is_wanted=wanted is not None))

    ours: dict[str, set[str]] = {}
    for name, hash_ in (
        pair for each in (hashes, *(each.files for each in written)) for pair in each.items()
    ):
        ours.setdefault(name, set()).add(hash_.removesuffix("+x"))
    found = dict(files_in(path, ours))
    if found and not written:
        if found != hashes:
            differs("taken")
        return
    edited = [name for name in found if _is_edited(name, found[name], ours)]
    if edited:
        for name in edited:
            differs("edited", name)
        changes.after.copies.extend(written if wanted else ())
        return
    carried = [name for name in found if name not in ours]
    added = [name for name in carried if BY_PRODUCTS.isdisjoint(name.split("/"))]
    for name in added if wanted else ():
        differs("added", name)
    if wanted:
        changes.after.copies.append(WrittenCopy(path, package, hashes))
    present = {name: hash_ for name, hash_ in found.items() if name in ours}
    if present != hashes:
        differs("unwanted" if not wanted else "outdated" if present else "missing")
        changes.copies.append(CopyChange(path, files, carried if wanted or added else ()))


def _is_edited(name: str, hash_: str, ours: Mapping[str, set[str]]) -> bool:
    """Whether a file is not as it was written, or lies where a folder of ours goes, or the reverse."""
    if name in ours:
        return hash_.removesuffix("+x") not in ours[name]
    if WHOLE_FILE in (name, *ours):
        return True
    return any(own.startswith(f"{name}/") or name.startswith(f"{own}/") for own in ours)


def files_in(copy: Path, ours: Mapping[str, set[str]]) -> Iterator[tuple[str, str]]:
    """List a copy's files with their hashes. Only those in `ours` are read, and no link is followed."""
    pending = [WHOLE_FILE]
    while pending:
        name = pending.pop()
        path = f"{copy}/{name}" if name else str(copy)
        try:
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISDIR(mode):
            pending += [f"{name}/{child}" if name else child for child in os.listdir(path)]
        elif stat.S_ISREG(mode) and name in ours:
            yield name, _hash_but_for_line_ends(path, ours[name]) + ("+x" if mode & stat.S_IXUSR else "")
        else:
            yield name, "unread"


def _hash_but_for_line_ends(path: str, known: set[str]) -> str:
    """git may have changed the line ends of a committed copy, which is no edit."""
    hash_ = file_hash(path)
    if hash_ in known:
        return hash_
    with_lf = Path(path).read_bytes().replace(b"\r\n", b"\n")
    others = map(hash_of, (with_lf, with_lf.replace(b"\n", b"\r\n")))
    return next((each for each in others if each in known), hash_)


def _note_empty_folders(changes: Changes) -> None:
    """Remember the empty folders that are about to be filled, so that they outlast what fills them."""
    filled = [each.path for each in changes.copies if each.files] + [
        each.path for each in changes.files if each.new
    ]
    for folder in {path.parent for path in filled}:
        existing = next(each for each in (folder, *folder.parents) if os.path.exists(each))
        if existing.is_dir() and not any(existing.iterdir()):
            changes.after.kept.append(Kept(existing))


class _FilePlan:
    """Edits the entries of one file of settings."""

    def __init__(
        self, document: Document, wanted: Wanted, written: Sequence[WrittenEntry], kept: Sequence[Kept]
    ) -> None:
        self._document, self._path, self._wanted, self._written = document, document.path, wanted, written
        self._kept = [each for each in kept if each.path == document.path]
        self._after: list[WrittenEntry] = []
        self._differences: list[Difference] = []

    def add_to(self, changes: Changes) -> None:
        """Add the file's new text to a plan. If this raises, nothing was added."""
        document = self._document
        entries = {(each.keys, each.command): each for each in self._wanted.entries.get(self._path, ())}
        for place in {**entries, **{(each.keys, each.command): None for each in self._written}}:
            written = [each for each in self._written if (each.keys, each.command) == place]
            if place not in entries and _waits(written[0], self._wanted):
                self._after += written
            else:
                self._plan_entry(*place, entries.get(place), written)
        if document.is_edited:
            if document.original is not None and not os.access(self._path, os.W_OK):
                raise PiError(f"{self._path}: it is read-only")
            goes = document.is_blank and Kept(self._path) not in self._kept
            changes.files.append(FileChange(self._path, document.original, None if goes else document.data))
        changes.after.entries.extend(self._after)
        changes.after.kept.extend(self._kept)
        changes.differences += self._differences

    def _plan_entry(
        self, keys: tuple[str, ...], command: str, wanted: WantedEntry | None, written: Sequence[WrittenEntry]
    ) -> None:
        package = wanted.package if wanted else written[0].package

        def differs(kind: Kind) -> None:
            self._differences.append(
                Difference(kind, package, self._path, ".".join(keys), wanted is not None)
            )

        index, value = self._find(keys, command)
        found = None if value is None else _hash_of_value(value)
        hash_ = _hash_of_value(wanted.value) if wanted else None
        if found and not written:
            if found != hash_:
                differs("taken")
            return
        if found and found not in (hash_, *(each.hash for each in written)):
            differs("edited")
            self._after += written if wanted else ()
            return
        if hash_:
            self._after.append(WrittenEntry(self._path, package, keys, command, hash_))
        if found == hash_:
            return
        differs("unwanted" if not wanted else "outdated" if found else "missing")
        if found:
            self._delete(keys, index)
        if wanted:
            self._add(wanted)

    def _find(self, keys: tuple[str, ...], command: str) -> tuple[int | None, Any]:
        """Return an entry's position, if it is in a list, and its value. That is None if it is not there."""
        value = self._document.at(keys)
        if not command or value is None:
            return None, value
        if not isinstance(value, list):
            raise PiError(f"{self._path}: `{'.'.join(keys)}` must be a list")
        spelt = json.dumps(command)
        return next(((n, item) for n, item in enumerate(value) if spelt in json.dumps(item)), (None, None))

    def _delete(self, keys: tuple[str, ...], index: int | None) -> None:
        """Delete an entry, and then the tables and lists that were only there to hold it."""
        document = self._document
        if index is None:
            document.delete(keys[:-1], keys[-1])
        else:
            document.delete(keys, index)
        while keys:
            if document.at(keys) in ({}, []) and Kept(self._path, keys) not in self._kept:
                document.delete(keys[:-1], keys[-1])
            keys = keys[:-1]

    def _add(self, entry: WantedEntry) -> None:
        document = self._document
        holder = document.existing_part(entry.keys)
        if not holder and any(
            isinstance(each, dict) and "command" in each for each in document.values.values()
        ):
            raise PiError(
                f"{self._path}: its servers must be inside `{entry.keys[0]}`, for others to join them"
            )
        was_there = document.original is not None and not document.is_edited
        if (holder and not document.at(holder)) or (was_there and document.is_blank):
            self._kept.append(Kept(self._path, holder))
        document.add(entry.keys, entry.value, as_item=bool(entry.command))


def _hash_of_value(value: Any) -> str:
    return hash_of(json.dumps(value, sort_keys=True, default=str).encode())
