"""Python packages from a mirror, which serves a copy of each index. No other index is asked."""

from collections.abc import Collection
from dataclasses import replace

from pi_common.mirrors import ANY_INDEX, index_key
from pi_host.packages.lock import Pin
from pi_host.packages.sources.absence import Sightings
from pi_host.packages.sources.index.configuration import DEFAULT, Index, Indexes
from pi_host.packages.sources.index.cooldown import PythonCooldowns
from pi_host.packages.sources.index.origin import NotInAnyIndex, PythonIndexes
from pi_host.packages.sources.index.page import IndexFile
from pi_host.packages.sources.index.reservations import Reserved
from pi_host.packages.sources.interface import Source, Unpublished
from pi_host.packages.sources.mirror.client import Mirror, NotMirrored
from pi_host.packages.store.artefacts import PackageStore
from pi_host.security.audit.advisories import Advisory
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.rules import Rules
from pi_host.security.signatures.verification import Evidence
from pi_host.web.network import Network


class MirroredIndexes(PythonIndexes):
    """The `Origin` of index packages under a mirror. Each index keeps its name, so locks are unchanged.

    The registry's own index is read as it always is.
    """

    def __init__(
        self,
        indexes: Indexes,
        network: Network,
        store: PackageStore,
        policy: Rules,
        builds: Collection[str],
        cooldowns: PythonCooldowns,
        sightings: Sightings,
        mirror: Mirror,
    ) -> None:
        super().__init__(indexes, network, store, policy, builds, cooldowns, sightings)
        self._mirror = mirror

    def as_served(self, index: Index) -> Index:
        """Return the mirror's copy of an index."""
        if self._mirror.serves(index):
            return index
        key = ANY_INDEX if index.name == DEFAULT else index_key(index.url)
        return replace(self._mirror.registry, name=index.name, url=f"{self._mirror.url}/mirror/pypi/{key}")

    def _is_mirrored(self, pin: Pin) -> bool:
        return not self._mirror.serves(self.indexes.named(pin.index))

    def first_with(self, name: str) -> Index:
        """Return the first index of which the mirror has the name."""
        try:
            return super().first_with(name)
        except NotInAnyIndex:
            raise self._mirror.lacks(name, name) from None

    def evidence_of_file(self, pin: Pin, name: str) -> list[Evidence]:
        """Fetch the signatures that came with a file, and those of its reviewers."""
        if not self._is_mirrored(pin):
            return super().evidence_of_file(pin, name)
        self._find(pin, [name])
        return self._mirror.signatures(pin.files[name])

    def notices(self, source: Source, pin: Pin) -> list[Finding]:
        """Return the release's yank, if it has one. Raises Unpublished if it is not on offer."""
        try:
            return super().notices(source, pin)
        except NotMirrored:
            raise Unpublished(f"the mirror {self._mirror.url} does not offer {pin.version}") from None

    def advisories(self, source: Source, pin: Pin) -> list[Advisory]:
        """Return the registry's advisories about the release."""
        return self._mirror.advisories(pin) if self._is_mirrored(pin) else super().advisories(source, pin)

    def is_private(self, pin: Pin) -> bool:
        """Go by what was found when it was mirrored."""
        return not self._is_mirrored(pin) or self._mirror.is_private(pin)

    def _reserved_by(self, index: Index) -> Reserved:
        return super()._reserved_by(index) if self._mirror.serves(index) else Reserved()

    def _find(self, pin: Pin, names: Collection[str]) -> tuple[Index, IndexFile]:
        if not self._is_mirrored(pin):
            return super()._find(pin, names)
        index = self.as_served(Index(DEFAULT, ""))  # its hash is known, so a copy from any index will do
        for file in self.page(index, pin.id.removeprefix("pypi:")).files:
            if file.name in names:
                return index, file
        wanted = ["--locked"] if pin.library else [f"{pin.id}@{pin.version}"]
        raise self._mirror.lacks(f"{pin.name} {pin.version}", *wanted)
