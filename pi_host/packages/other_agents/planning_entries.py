"""Deciding what may become of the servers and hooks in one file of settings."""

import json
from collections.abc import Sequence
from typing import Any

from pi_host.packages.other_agents.changes import Changes, Difference, FileChange, Kind
from pi_host.packages.other_agents.editors.document import Document
from pi_host.packages.other_agents.placing import check_can_place
from pi_host.packages.other_agents.skill_files import hash_of
from pi_host.packages.other_agents.wanted import Wanted, WantedEntry
from pi_host.security.copies.record import Kept, WrittenEntry
from pi_sdk.errors import PiError


class FilePlan:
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
            if place not in entries and self._wanted.keeps(written[0]):
                self._after += written
            else:
                self._plan_entry(*place, entries.get(place), written)
        if document.is_edited:
            goes = document.is_blank and Kept(self._path) not in self._kept
            change = FileChange(self._path, document.original, None if goes else document.data)
            check_can_place(change)
            changes.files.append(change)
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
