"""Taking the sensitive places out of a grant, whether they exist, are missing or are reached by a link."""

import copy
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from pi_host.security.sandbox import placeholders
from pi_host.security.sandbox.interface import Access, access_to
from pi_host.security.sandbox.sensitive import Place, entries_of, is_private, linked_places
from pi_host.security.sandbox.survey import Survey
from pi_sdk import PiError

MAX_SEALED_ENTRIES = 2000  # each is a mount, and bubblewrap takes 3,000 at most


class Protection:
    """The paths of one sandbox, as they are narrowed from what was granted."""

    def __init__(self, granted: Mapping[str, Access], survey: Survey) -> None:
        self._granted, self._survey = granted, survey
        self._home = survey.real(Path.home())
        self.paths = dict(granted)
        self.sealed: list[str] = []
        self.links: list[str] = []
        self.pinned: list[str] = []
        self.absent: list[str] = []

    def copy(self) -> Self:
        """Return a protection whose `paths` can be changed without changing this one's."""
        other = copy.copy(self)
        other.paths = dict(self.paths)
        return other

    def access(self, path: str) -> Access:
        """Say what the process may do with a real path, as things stand."""
        return access_to(self.paths, path)

    def writable_folders(self) -> list[str]:
        """List the folders that have a rule of their own, and may be written."""
        return [path for path, access in self.paths.items() if access == "write" and os.path.isdir(path)]

    def let_read(self, paths: Iterable[str]) -> None:
        """Make those of these real paths readable that are out of reach."""
        for path in paths:
            if self.access(path) == "none":
                self.paths[path] = "read"

    def seal_home(self) -> None:
        """Leave a grant of the home folder only what is not hidden there. This must come first."""
        self._seal(self._home)
        for entry in entries_of(self._home):
            if is_private(entry.name) and entry.is_symlink():
                self._cover(Place(Path(entry), "read", is_firm=False))

    def protect(self, places: Iterable[Place]) -> None:
        """Keep these places, and what they link to, from being read or changed as each asks."""
        places = list(places)
        holders = [place for place in places if place.holds_settings]
        places += [link for place in holders for link in self._survey.once(linked_places, place)]
        places = list(filter(self._matters, places))
        # In this order, since sealing a folder gives each of its entries the access that the folder has.
        for place in places:
            self._cover(place)
        for place in places:
            if place.if_missing == "seal":
                self._seal_around(place)
        for place in places:
            if place.if_missing == "placeholder":
                self._hold_open(place)
        for place in places:
            real = self._survey.real(place.path)
            if self._is_too_open(real, place) and not os.path.lexists(real):
                self.absent.append(real)

    def _matters(self, place: Place) -> bool:
        """Say whether a place can need anything. Protecting only narrows, so one out of reach stays so."""
        if place.if_missing == "placeholder" or self.access(self._survey.real(place.path)) != "none":
            return True
        return "write" in self._granted.values() and bool(self._survey.links_to(place.path))

    def _cover(self, place: Place) -> None:
        real = self._survey.real(place.path)
        if self._is_too_open(real, place) and os.path.exists(real):
            self.paths[real] = place.access
        if "write" not in self._granted.values():
            return
        for link in self._survey.links_to(place.path):
            if self.access(link) == "write" and link not in self.pinned:
                self.pinned.append(link)

    def _is_too_open(self, real: str, place: Place) -> bool:
        if real in self._granted and not place.is_firm:
            return False
        return self.access(real) not in ("none", place.access)

    def _seal_around(self, place: Place) -> None:
        real = self._survey.real(place.path)
        if not self._is_too_open(real, place) or os.path.isdir(real):
            return
        holder = _nearest_folder(real)
        could_be_made = not os.path.exists(real) and self.access(holder) == "write"
        # The user may sign in, or a tool may replace its file, while the process runs.
        could_be_read_later = place.access == "none" and self._is_private(holder)
        if could_be_made or could_be_read_later:
            self._seal(holder)

    def _hold_open(self, place: Place) -> None:
        real = self._survey.real(place.path)
        # A placeholder that is there already is reserved again, so that no other session removes it.
        around = os.path.dirname(real)
        if self.access(around) != "write" or (real in self._granted and not place.is_firm):
            return
        top = max(
            (root for root in self._granted if f"{around}/".startswith(os.path.join(root, ""))), key=len
        )
        try:
            placeholders.reserve(Path(real), Path(top))
        except NotADirectoryError:  # a file is in the way, and must stay so
            file = next(step for step in Path(real).parents if os.path.lexists(step))
            self.paths[str(file)] = "read"
        except OSError:
            self._seal_around(place)
        self._cover(place)

    def _seal(self, folder: str) -> None:
        """Replace a folder's rule by one for each entry, so that it gains and loses none.

        Its files become read-only: once an editor had replaced one, writes would go to the old copy.
        """
        access = self.access(folder)
        if access == "none":
            return
        entries = entries_of(folder)
        if len(entries) > MAX_SEALED_ENTRIES:
            raise PiError(
                f"{folder} has places for keys, and over {MAX_SEALED_ENTRIES} entries to open one by one",
                "Work in a folder of its own, or grant only the folders that are needed.",
            )
        self.paths[folder] = "none"
        self.sealed.append(folder)
        for entry in entries:
            if folder == self._home and is_private(entry.name):
                continue
            if entry.is_symlink():
                self.links.append(entry.path)
            elif entry.is_dir():
                self.paths.setdefault(entry.path, access)
            elif entry.is_file():
                self.paths.setdefault(entry.path, "read")

    def _is_private(self, folder: str) -> bool:
        if folder == self._home or not Path(folder).is_relative_to(self._home):
            return False
        return is_private(Path(folder).relative_to(self._home).parts[0])


def _nearest_folder(path: str) -> str:
    return next(str(parent) for parent in Path(path).parents if os.path.isdir(parent))
