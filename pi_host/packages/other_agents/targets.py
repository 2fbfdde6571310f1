"""The other agents of one scope, with the real paths at which they read its parts."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from pi_common.other_agents.known import WRITTEN_FOR
from pi_common.other_agents.writing import Listing
from pi_host.packages.scopes.files import ScopeFiles
from pi_sdk.errors import PiError


class Target:
    """One other agent, for one scope. Paths are real, since people link one folder of skills to another."""

    def __init__(self, id_: str, scope: ScopeFiles) -> None:
        self.name, self.writer = WRITTEN_FOR[id_]
        self.locations = self.writer.locations(scope.name)
        self._scope = scope
        self._base = scope.folder.parent if scope.name == "project" else Path.home()

    def folder(self, names: Sequence[str]) -> Path:
        """Return the folder that is written to, of those from which it reads one kind of part."""
        return self._real(names[0])

    def file(self, listing: Listing) -> Path:
        """Return the file of a listing that is written to."""
        existing = (name for name in listing.files if os.path.lexists(self._located(name)))
        return self._real(next(existing, listing.files[-1]))

    @cached_property
    def text_folders(self) -> set[Path]:
        """The folders to which its skills, commands and subagents are written."""
        places = self.locations
        return set(self._all_real([places.skills[0], places.commands[0], places.agents[0]]))

    @cached_property
    def folders(self) -> set[Path]:
        """All the folders to which copies are written."""
        return self.text_folders | set(self._all_real(self.locations.code[:1]))

    @cached_property
    def listings(self) -> dict[Path, list[Listing]]:
        """Map each file that entries may have been written to to its listings."""
        found: dict[Path, list[Listing]] = {}
        for listing in (*self.locations.servers, *self.locations.hooks):
            for path in self._all_real(listing.files if listing.is_written else ()):
                found.setdefault(path, []).append(listing)
        return found

    def _located(self, name: str) -> Path:
        return self.writer.locate(name, self._scope.name, self._base, self._scope.places.env)

    def _real(self, name: str) -> Path:
        """A repository may hold a link to anywhere, so a project's parts must stay among its plain files."""
        path = Path(os.path.realpath(self._located(name)))
        inside = path.parts[len(self._base.parts) :] if self._base in path.parents else ()
        if self._scope.name == "project" and (not inside or {".git", ".pi"} & set(map(str.lower, inside))):
            raise PiError(f"{name} leads out of the project's own files, to {path}")
        return path

    def _all_real(self, names: Sequence[str]) -> Iterator[Path]:
        for name in names:
            try:
                yield self._real(name)
            except PiError:  # which is reported if there is something to write there
                continue
