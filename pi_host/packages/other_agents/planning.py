"""Comparing what other agents should have with what they have, and deciding what may be changed.

A thing is replaced or deleted only if the record lists it, and it is still as it was written.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from pi_common.other_agents.known import WRITTEN_FOR
from pi_common.other_agents.writing import Listing
from pi_host.packages.other_agents.changes import Changes
from pi_host.packages.other_agents.editors.document import Document
from pi_host.packages.other_agents.planning_copies import plan_copy
from pi_host.packages.other_agents.planning_entries import FilePlan
from pi_host.packages.other_agents.targets import Target
from pi_host.packages.other_agents.wanted import Wanted
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.security.copies.record import (
    Kept,
    Record,
    WrittenCopy,
    WrittenEntry,
    adopted_copies,
    read_record,
)
from pi_sdk.errors import PiError, what_failed

Written = TypeVar("Written", WrittenCopy, WrittenEntry)


def plan_changes(scope: ScopeFiles, wanted: Wanted) -> Changes:
    """Work out how to give a scope's other agents what is wanted."""
    every = [Target(id_, scope) for id_ in WRITTEN_FOR]
    folders = {folder for target in every for folder in target.folders}
    listings = {path: each for target in every for path, each in target.listings.items()}
    record = read_record(scope)
    if scope.name == "project":
        copies = [each for each in record.copies if each.path.parent in folders and each.path.name != ".."]
        adopted = adopted_copies(scope) - wanted.copies.keys()
        copies = [each for each in copies if each.path not in adopted]
        entries = [each for each in record.entries if _is_listed(each, listings.get(each.path, ()))]
        record = record._replace(copies=copies, entries=entries)
    changes = Changes(record, Record([], [], list(record.kept), []), failures=list(wanted.failures))
    written_copies, written_entries = _by_path(record.copies), _by_path(record.entries)
    for path in {**wanted.copies, **written_copies}:
        written = written_copies.get(path, [])
        if path not in wanted.copies and wanted.keeps(written[0]):
            changes.after.copies.extend(written)
            continue
        try:
            plan_copy(changes, path, wanted.copies.get(path), written)
        except (PiError, OSError) as error:
            changes.failures.append(what_failed(error))
            changes.after.copies.extend(written)
    for path in {**wanted.entries, **written_entries}:
        entries = written_entries.get(path, [])
        initial = listings[path][0].initial if path in listings else {}
        try:
            FilePlan(Document(path, initial), wanted, entries, record.kept).add_to(changes)
        except (PiError, OSError) as error:
            changes.failures.append(what_failed(error))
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


def _note_empty_folders(changes: Changes) -> None:
    """Remember the empty folders that are about to be filled, so that they outlast what fills them."""
    filled = [each.path for each in changes.copies if each.files] + [
        each.path for each in changes.files if each.new
    ]
    for folder in {path.parent for path in filled}:
        existing = next(each for each in (folder, *folder.parents) if os.path.exists(each))
        if existing.is_dir() and not any(existing.iterdir()):
            changes.after.kept.append(Kept(existing))
