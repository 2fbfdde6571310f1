"""Git packages from a mirror, which keeps each commit's objects. No repository's server is asked."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from pi_common.mirrors import OfferedRelease
from pi_host.packages.lock import Pin
from pi_host.packages.sources.git.marketplace import read_marketplace
from pi_host.packages.sources.git.origin import Fetched, GitRepositories
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.mirror.client import Mirror, by_rank, on_offer
from pi_host.packages.store.artefacts import PackageStore
from pi_host.security.audit.advisories import Advisory
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.rules import Rules
from pi_host.security.signatures.verification import Evidence
from pi_host.web.network import Network


class MirroredGit(GitRepositories):
    """The `Origin` of git sources under a mirror. A branch is at its last commit that was approved."""

    def __init__(self, network: Network, store: PackageStore, rules: Rules, mirror: Mirror) -> None:
        super().__init__(network, store, rules)
        self._mirror = mirror

    def choose(
        self, sources: Sequence[Source], locked: Collection[Pin] = (), preferred: str = ""
    ) -> Pin | None:
        """Pin the last release that has the ref or commit, or return None if the sources disagree."""
        source = min(sources, key=lambda source: source.want)
        releases = [each for each in self._mirror.releases(source.id) if _follows(each, source.want)]
        releases = by_rank(releases, source.want)
        if releases and _follows(releases[-1], source.want) == "branch":  # a tag is as an exact version
            releases = on_offer(releases, list(locked))
        if not releases:
            raise self._mirror.lacks("it", source.spec)
        release = next((each for each in reversed(releases) if each.commit == preferred), releases[-1])
        pin = self._pin(source, _follows(release, source.want), release.commit or "")
        pin = replace(pin, submodules=release.submodules, siblings=tuple(release.siblings))
        return pin if all(self.accepts(other, pin) for other in sources) else None

    def completed(self, source: Source, pin: Pin) -> Pin:
        """Return the pin as it is. Only what was mirrored can be fetched."""
        return pin

    def catalogue(self, source: Source) -> dict[str, Any]:
        """Read a marketplace as it was when one of its plugins was last mirrored."""
        releases = [each for each in self._mirror.releases_in(source.id) if _follows(each, source.want)]
        if not releases:
            raise self._mirror.lacks(f"any plugin of {source.spec}", f"{source.spec}#plugin=NAME")
        fetched = self._objects_of(releases[-1], source)
        return read_marketplace(fetched.repository, fetched.commit)

    def evidence(self, source: Source, pin: Pin) -> list[Evidence]:
        """Fetch the signatures of the tag and the commit, and those of its reviewers."""
        release = self._copy_of(pin)
        tag = release.refs.get(pin.ref or "") if pin.follows == "tag" else None
        of_tag = [each.model_dump() for each in tag.signatures] if tag else []
        return [*of_tag, *self._mirror.signatures(release.archives[0].hash)]

    def notices(self, source: Source, pin: Pin) -> list[Finding]:
        """Return the release's yank. Raises Unpublished if it is not on offer."""
        return self._mirror.notices(pin)

    def advisories(self, source: Source, pin: Pin) -> list[Advisory]:
        """Return the registry's advisories about the commit."""
        return self._mirror.advisories(pin)

    def is_private(self, pin: Pin) -> bool:
        """Go by what was found when it was mirrored."""
        return self._mirror.is_private(pin)

    def _refs(self, source: Source) -> list[str]:
        return [ref for each in self._mirror.releases_in(source.id.partition("#")[0]) for ref in each.refs]

    def _tags(self, source: Source) -> list[str]:
        releases = on_offer(self._mirror.releases(source.id), [])
        return [name for each in releases for name, ref in each.refs.items() if ref.follows == "tag"]

    def _pinned(self, source: Source, pin: Pin) -> Fetched:
        key = (source.id, pin.commit or "")
        if key not in self._fetched:
            self._fetched[key] = self._objects_of(self._copy_of(pin), source)
        return self._fetched[key]

    def _copy_of(self, pin: Pin) -> OfferedRelease:
        copies = self._mirror.copies_of(pin)
        if not copies:
            raise self._mirror.lacks(f"{pin.name} {pin.release}", "--locked")
        return next((each for each in reversed(copies) if (pin.ref or "") in each.refs), copies[-1])

    def _objects_of(self, release: OfferedRelease, source: Source) -> Fetched:
        pack = self._mirror.download(release.pack or "", self._store.scratch(), source.name)
        return self._from_pack(pack, release.commit or "", "the mirror")


def _follows(release: OfferedRelease, want: str) -> str:
    """Say whether `want` names a release as a `tag`, `branch` or `commit`. If as none, return nothing."""
    if want in release.refs:
        return release.refs[want].follows
    is_commit = re.fullmatch(r"[0-9a-fA-F]{7,40}", want) and (release.commit or "").startswith(want.lower())
    return "commit" if is_commit else ""
