"""What other agents should have of one scope, as plain values."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.other_agents.writing import Entry, File, Listing
from pi_host.packages.other_agents.skill_files import Content
from pi_host.packages.other_agents.targets import Target
from pi_host.security.copies.record import WHOLE_FILE, WrittenCopy, WrittenEntry
from pi_sdk.errors import PiError

EVERY_AGENT = "Other agents"


class WantedCopy(NamedTuple):
    """A skill's folder, or a single file."""

    package: str
    files: dict[str, Content]  # by path inside it


class WantedEntry(NamedTuple):
    """A server or hook in a file of settings."""

    package: str
    keys: tuple[str, ...]
    command: str  # for an item of the list at those keys
    value: Any


@dataclass
class Wanted:
    """All that a scope's other agents should have, and what they cannot."""

    targets: Sequence[Target]
    copies: dict[Path, WantedCopy] = field(default_factory=dict)
    entries: dict[Path, list[WantedEntry]] = field(default_factory=dict)
    # The packages that are listed and do not load, so that what was written of them stays.
    waiting: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)  # those of them that the gate refuses: their texts go
    left_out: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # by package and agent
    advice: list[str] = field(default_factory=list)  # on what an agent's user must do
    failures: list[str] = field(default_factory=list)

    def add_entry(self, target: Target, listings: Sequence[Listing], package: str, entry: Entry) -> None:
        """Want a server or hook in each of an agent's listings that is written to."""
        for listing in (each for each in listings if each.is_written):
            with self.noting_failures():
                entries = self.entries.setdefault(target.file(listing), [])
                keys = (*listing.keys, entry.key)
                if not any((each.keys, each.command) == (keys, entry.command) for each in entries):
                    entries.append(WantedEntry(package, keys, entry.command, entry.value))

    def add_files(self, target: Target, folders: Sequence[str], package: str, files: Iterable[File]) -> None:
        """Want files in the one of an agent's folders that is written to."""
        for file in files:
            with self.noting_failures():
                top, _, inside = file.path.partition("/")
                copy = self.copies.setdefault(target.folder(folders) / top, WantedCopy(package, {}))
                copy.files.setdefault(inside or WHOLE_FILE, Content.of(file.text))

    @contextmanager
    def noting_failures(self) -> Iterator[None]:
        """Keep an error for later, so that it costs only the part in hand."""
        try:
            yield
        except PiError as error:
            self.failures.append(error.message)

    def keeps(self, written: WrittenCopy | WrittenEntry) -> bool:
        """Say whether a thing stays although its package does not load. A guard must, to go on blocking."""
        if written.package not in self.waiting:
            return False
        if isinstance(written, WrittenEntry):
            return any(written.path in target.listings for target in self.targets)
        is_refused = written.package in self.refused
        return any(
            written.path.parent in (target.folders - target.text_folders if is_refused else target.folders)
            for target in self.targets
        )
