"""npm registries. Tarballs are fetched and checked here, never by npm, and no script is run."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_common.modules import Module
from pi_host.packages.lock import Pin
from pi_host.packages.sources.absence import Sightings
from pi_host.packages.sources.cooldowns import policy_cooldowns
from pi_host.packages.sources.interface import Source, Unpublished, key_of
from pi_host.packages.sources.npm.cooldown import applies_to
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.packages.sources.ranges import is_npm_tag, npm_exact, npm_newest_first, npm_satisfies
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.candidate import Candidate
from pi_host.security.gate.decide import decide
from pi_host.security.gate.rules import Rules
from pi_host.security.signatures.verification import Evidence
from pi_host.web.network import HttpError, Network
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.network import NetworkRules

if TYPE_CHECKING:
    from pi_host.packages.sources.npm.page import Packument, Release
    from pi_host.security.audit.advisories import Advisory


class _Absent(PiError):
    """A registry shows no page for a name. It may have one for those with a login."""


class NpmRegistries:
    """The `Origin` of packages from npm."""

    def __init__(self, config: NpmConfig, network: Network, policy: Rules, sightings: Sightings) -> None:
        self.config, self._usual_network, self._policy = config, network, policy
        self._sightings = sightings
        self._pages: dict[str, Packument] = {}

    @cached_property
    def _network(self) -> Network:
        """The network with the proxy and authorities of `.npmrc`, which is read only for an npm source."""
        return self._usual_network.under(self.rules)

    @cached_property
    def rules(self) -> NetworkRules:
        """The proxies and authorities for npm's registries."""
        return self.config.rules(self._usual_network.rules)

    def accepts(self, source: Source, pin: Pin) -> bool:
        """Say whether a pin is in the source's range, or came from its dist-tag."""
        if is_npm_tag(source.want):
            return pin.ref == source.want
        return not source.want or npm_satisfies(pin.version or "", source.want)

    def key(self, pin: Pin) -> str:
        """Return a release's key in the store."""
        return key_of(pin.id, pin.version, *pin.files.values())

    def choose(
        self, sources: Sequence[Source], locked: Collection[Pin] = (), preferred: str = ""
    ) -> Pin | None:
        """Pin the release that npm would choose, less those that are denied or too young."""
        name, wants = sources[0].name, {source.want for source in sources}
        page = self._on_offer(sources, locked)
        versions = npm_newest_first(page.versions)
        for want in sorted(wants):
            fitting = self._fitting(page, want)
            if is_npm_tag(want) and fitting:  # which has moved on since the preferred release had it
                fitting.add(preferred)
            if not fitting:
                tags = ", ".join(f"{tag} is {version}" for tag, version in page.tags.items())
                raise PiError(
                    f"no version of {name} matches {want or 'latest'}", f"Its tags: {tags or 'none'}."
                )
            versions = [version for version in versions if version in fitting or not want]
        if wants == {""}:
            usual = self._fitting(page, "") | {preferred}
            versions = [version for version in versions if version in usual]
        if not versions:
            return None
        kept, is_exact = {pin.version for pin in locked}, any(map(npm_exact, wants))
        for rule in (*policy_cooldowns(self._policy), *self.config.cooldowns):
            if applies_to(rule, name) and not (is_exact and rule.spares_exact):
                versions = [v for v in versions if v in kept or not rule.excludes(page.time.get(v))]
                if not versions:
                    raise rule.refusal(name)
        # As npm does: the latest tag if it fits, and a deprecated version only for want of another.
        versions.sort(key=lambda v: (bool(page.versions[v].deprecated), v != page.tags.get("latest")))
        versions.sort(key=lambda v: v != preferred)
        allowed = (v for v in versions if not self._is_denied(sources[0], v))
        version = next(allowed, versions[0])  # if all are denied, the resolver refuses the best by name
        files = {f"{name.rpartition('/')[2]}-{version}.tgz": page.versions[version].dist.hash}
        return Pin(
            name, sources[0].id, version, ref=min(filter(is_npm_tag, wants), default=None), files=files
        )

    def _on_offer(self, sources: Sequence[Source], locked: Collection[Pin]) -> "Packument":
        """Return the page from which a release is chosen for these sources."""
        return self._page(sources[0].name)

    def _is_denied(self, source: Source, version: str) -> bool:
        decision = decide(Candidate.source(source.name, version, [source.id]), self._policy)
        return decision.refusal_by("deny") is not None

    def download(self, source: Source, pin: Pin, into: Path) -> Path:
        """Download a release's tarball from the address that its page gives."""
        url = self._release(source, pin).dist.tarball
        return self._network.download(url, self.config.headers(url, source.name), into)

    def tarball(self, module: Module, into: Path) -> Path:
        """Download a dependency from where most registries keep it, which saves reading its page."""
        name, version = module.name, module.version
        self._network.require(f"npm:{name}@{version}")
        url = f"{self.config.registry(name)}/{name}/-/{module.file}"
        pin = Pin(name, f"npm:{name}", version)
        try:
            self._network.download(url, self.config.headers(url, name), into)
        except HttpError:
            self.download(Source(name, pin.id, name), pin, into)
        if name.startswith("@"):  # which the public registry may hide too
            self._note_served(pin)
        return into

    def evidence(self, source: Source, pin: Pin) -> list[Evidence]:
        """Fetch a release's provenance or, where policy lists keys, the signature beside its tarball."""
        dist = self._release(source, pin).dist
        bundles = []
        if dist.attestations:
            registry = self.config.registry(source.name)  # not the URL given, since this may be a mirror
            url = f"{registry}/-/npm/v1/attestations/{_path(source.name)}@{pin.version}"
            answer = self._network.signature(url, self.config.headers(url, source.name)) or {
                "attestations": []
            }
            try:
                bundles = [a["bundle"] for a in answer["attestations"] if "slsa.dev" in a["predicateType"]]
            except (KeyError, TypeError):
                raise PiError(f"{redact(url)} did not answer with attestations") from None
        elif self._policy.keys:
            url = f"{dist.tarball}.sigstore.json"
            bundles = list(
                filter(None, [self._network.signature(url, self.config.headers(url, source.name))])
            )
        subject = f"pkg:npm/{source.name.replace('@', '%40')}@{pin.version}"
        return [{"bundle": bundle, "subject": subject} for bundle in bundles]

    def latest(self, source: Source) -> str | None:
        """Return the version that is tagged `latest`."""
        return self._page(source.name).tags.get("latest")

    def published(self, name: str, version: str) -> str | None:
        """Return the date of a release, or None if the registry gives none or no longer has it."""
        if self.manifest(name, version) is None:
            return None
        date = self._page(name).time.get(version)
        return date if isinstance(date, str) else None

    def hash_of(self, name: str, version: str) -> str:
        """Return the hash that a release's page gives for it."""
        pin = Pin(name, f"npm:{name}", version)
        return self._release(Source(name, pin.id, name), pin).dist.hash

    def manifest(self, name: str, version: str) -> dict[str, Any] | None:
        """Return the dependencies of a release, as `package.json` has them, or None if it is not listed."""
        try:
            release = self._page(name).versions.get(version)
        except _Absent:
            return None
        if release is None:
            return None
        return release.model_dump(by_alias=True, exclude_none=True, exclude={"dist", "deprecated"})

    def notices(self, source: Source, pin: Pin) -> list[Finding]:
        """Return the release's deprecation, if it has one. Raises Unpublished if it is gone."""
        try:
            reason = self._release(source, pin).deprecated
        except _Absent as error:
            if self._is_gone(pin):
                raise Unpublished(error.message, error.hint) from None
            raise
        self._note_served(pin)
        return [Finding("yanked", pin.name, f"deprecated: {reason}")] if reason else []

    def advisories(self, source: Source, pin: Pin) -> "list[Advisory]":
        """Return nothing, as a release's page on npm lists no advisories."""
        return []

    def is_private(self, pin: Pin) -> bool:
        """If its scope has a registry of its own, or the usual registry serves it only with a login."""
        name = pin.id.removeprefix("npm:")
        if self.config.has_own_registry(name):
            return True
        url = self._page_url(name)
        access = self._network.access(url, self.config.headers(url, name))
        if access == "open":
            self._sightings.note(pin, "")
        elif access == "absent" and not self._was_public(pin):
            raise PiError(f"{redact(self.config.registry(name))} does not list it")
        return access == "login"

    def needs_no_login(self, name: str) -> bool:
        """Say whether a name is fetched from the usual registry with no login, so that anyone could."""
        return not self.config.has_own_registry(name) and not self._has_login(name)

    def _is_gone(self, pin: Pin) -> bool:
        """Whether a package that has no page is gone, and not just hidden for want of a login."""
        has_login = self._has_login(pin.id.removeprefix("npm:"))
        return has_login or self._sightings.was_open(pin) or self._was_public(pin)

    def _was_public(self, pin: Pin) -> bool:
        """Whether it was open to all on npm's own registry, where only a name with a scope can be private."""
        name = pin.id.removeprefix("npm:")
        registry = redact(self.config.registry(name))
        if registry != self.config.public_registry:
            return False
        if name.startswith("@"):
            return self._sightings.was_open(pin)
        return not self._sightings.needed_login_elsewhere(pin, registry)

    def _note_served(self, pin: Pin) -> None:
        name = pin.id.removeprefix("npm:")
        self._sightings.note(pin, redact(self.config.registry(name)) if self._has_login(name) else "")

    def _has_login(self, name: str) -> bool:
        return bool(self.config.headers(self._page_url(name), name))

    def _page_url(self, name: str) -> str:
        return f"{self.config.registry(name)}/{_path(name)}"

    def _fitting(self, page: "Packument", want: str) -> set[str]:
        if want in ("", "latest"):  # earlier releases stand in while the latest is too young
            latest = page.tags.get("latest", "")
            below = f"<={latest}" if latest else "*"
            return {v for v in page.versions if v == latest or npm_satisfies(v, below)}
        if is_npm_tag(want):
            return {page.tags[want]} & page.versions.keys() if want in page.tags else set()
        return {version for version in page.versions if npm_satisfies(version, want)}

    def _release(self, source: Source, pin: Pin) -> "Release":
        release = self._page(source.name).versions.get(pin.version or "")
        if release is None:
            raise Unpublished(f"the registry no longer has {pin.version}", f"Run `pi update {source.name}`.")
        return release

    def _page(self, name: str) -> "Packument":
        self._network.require(f"npm:{name}")
        from pi_host.packages.sources.npm.page import parse_packument

        if name not in self._pages:
            url = self._page_url(name)
            try:
                document = self._network.json(
                    url, {"Accept": "application/json", **self.config.headers(url, name)}
                )
            except HttpError as error:
                hint = (
                    "Check the name, and .npmrc for its scope's registry and token. "
                    "A project's .npmrc may use ${VARIABLES} only with --approve or `pi trust --always`."
                )
                kind = _Absent if error.status in (404, 410) else PiError
                raise kind(error.message, hint) from None
            self._pages[name] = parse_packument(document, name)
        return self._pages[name]


def _path(name: str) -> str:
    return name.replace("/", "%2f")
