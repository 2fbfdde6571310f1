"""The names that a package's could be mistaken for: those that are installed, and those in a registry."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from pi_common.analysis.behaviour import Suspicion
from pi_common.analysis.lookalikes import lookalike_of
from pi_common.indexes import RESERVATIONS
from pi_host.packages.lock import Pin
from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import all_installations
from pi_host.packages.sources.index.configuration import Index
from pi_sdk.errors import PiError


class KnownNames:
    """Compares names. A registry is asked for all of its own, so it learns none of the user's."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self.notes: list[Note] = []  # for each registry that did not answer

    def lookalike(self, pin: Pin, others: Collection[str] | None = None) -> list[Suspicion]:
        """Suspect a package's name, beside `others` or else beside all that is installed."""
        names = {*(self._installed if others is None else others)}
        if not pin.id.startswith("example:") and pin.kind != "folder":
            names.update(
                name for index, theirs in self._registries.items() if index != pin.index for name in theirs
            )
        found = lookalike_of(pin.name, names)
        return [found] if found else []

    def add(self, name: str) -> None:
        """Count a name as installed, as it will be before those that follow it."""
        self._installed.append(name)

    @staticmethod
    def installed_in(scope: ScopeFiles) -> list[str]:
        """List the names of a scope's packages and servers."""
        with suppress(PiError):  # which is reported where that scope is read
            return [
                item.pin.name
                for item in all_installations(scope.state().now).values()
                if not item.pin.library
            ]
        return []

    @cached_property
    def _installed(self) -> list[str]:
        return [name for scope in ScopeFiles.both(self._fetcher.places) for name in self.installed_in(scope)]

    @cached_property
    def _registries(self) -> dict[str, list[str]]:
        """Map the name of each of the user's indexes that is a registry of ours to its packages' names."""
        found = {}
        indexes, mirror = self._fetcher.python.indexes, self._fetcher.mirror
        for index in [] if self._fetcher.network.offline else [*indexes.given, *indexes.users]:
            if mirror and not mirror.serves(index):  # policy has no other index asked
                continue
            try:
                found[index.name] = self._names_in(index)
            except (PiError, LookupError, TypeError):
                self.notes.append(
                    warning(f"names were not compared with those of {index.url}, which gave no list")
                )
        return found

    def _names_in(self, index: Index) -> list[str]:
        network, url = self._fetcher.network, f"{index.url}/"
        # Another kind of index may mirror a public one, whose list is long and vouches for nothing.
        if not (url.startswith("http") and network.exists(url + RESERVATIONS, index.headers(url))):
            return []
        page = network.json(url, {"Accept": "application/vnd.pypi.simple.v1+json", **index.headers(url)})
        return [str(project["name"]) for project in page["projects"]]
