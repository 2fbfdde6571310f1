"""npm packages from a mirror. No npm registry is asked, and npm is not run."""

from collections.abc import Collection, Sequence
from pathlib import Path

from pi_common.mirrors import OfferedRelease
from pi_common.modules import Module
from pi_host.packages.lock import Pin
from pi_host.packages.sources.absence import Sightings
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.mirror.client import Mirror, by_rank, on_offer
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.packages.sources.npm.origin import NpmRegistries
from pi_host.packages.sources.npm.page import Dist, Packument, Release
from pi_host.packages.sources.ranges import is_npm_tag, npm_exact, npm_newest_first
from pi_host.security.audit.advisories import Advisory
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.rules import Rules
from pi_host.security.signatures.verification import Evidence
from pi_host.web.network import Network


class MirroredNpm(NpmRegistries):
    """The `Origin` of npm packages under a mirror. A release is chosen as npm would, among those there."""

    def __init__(
        self, config: NpmConfig, network: Network, policy: Rules, sightings: Sightings, mirror: Mirror
    ) -> None:
        super().__init__(config, network, policy, sightings)
        self._mirror = mirror

    def download(self, source: Source, pin: Pin, into: Path) -> Path:
        """Download a release's tarball."""
        release = self._copy_of(pin)
        return self._mirror.download(release.archives[0].hash, into, f"{pin.name}@{pin.version}")

    def tarball(self, module: Module, into: Path) -> Path:
        """Download a dependency."""
        return self._mirror.download(module.hash, into, module.label)

    def evidence(self, source: Source, pin: Pin) -> list[Evidence]:
        """Fetch the signatures that came with a release, and those of its reviewers."""
        return self._mirror.signatures(self._copy_of(pin).archives[0].hash)

    def notices(self, source: Source, pin: Pin) -> list[Finding]:
        """Return the release's yank or deprecation. Raises Unpublished if it is not on offer."""
        return self._mirror.notices(pin)

    def advisories(self, source: Source, pin: Pin) -> list[Advisory]:
        """Return the registry's advisories about the release."""
        return self._mirror.advisories(pin)

    def is_private(self, pin: Pin) -> bool:
        """Go by what was found when it was mirrored."""
        return self._mirror.is_private(pin)

    def _copy_of(self, pin: Pin) -> OfferedRelease:
        copies = self._mirror.copies_of(pin)
        if not copies:
            raise self._mirror.lacks(f"{pin.name} {pin.version}", f"{pin.id}@{pin.version}")
        return copies[-1]

    def _on_offer(self, sources: Sequence[Source], locked: Collection[Pin]) -> Packument:
        releases = self._mirror.releases(sources[0].id)
        is_exact = any(npm_exact(source.want) for source in sources)
        page = _page_of(releases if is_exact else on_offer(releases, list(locked)))
        for source in sources:
            if not self._fitting(page, source.want):
                raise self._mirror.lacks("it", source.spec)
        return page

    def _page(self, name: str) -> Packument:
        return _page_of(on_offer(self._mirror.releases(f"npm:{name}"), []))


def _page_of(releases: Sequence[OfferedRelease]) -> Packument:
    """Write the page that an npm registry would have, if it had only these releases."""
    page = Packument.model_validate({})
    for release in releases:
        version, [archive] = release.version or "", release.archives
        dist = Dist.of_hash(archive.hash)
        page.versions[version] = Release.model_validate({"dist": dist, "deprecated": release.deprecated})
        page.time[version] = archive.published
    for tag in {tag for release in releases for tag in release.refs if is_npm_tag(tag)}:
        tagged = [release for release in releases if tag in release.refs]
        page.tags[tag] = by_rank(tagged, tag)[-1].version or ""
    newest_first = npm_newest_first(page.versions)
    finals = [version for version in newest_first if "-" not in version]
    if newest_first:
        page.tags["latest"] = (finals or newest_first)[0]
    return page
