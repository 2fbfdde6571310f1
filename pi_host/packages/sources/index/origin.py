"""Python indexes: their files, hashes and signatures. Choosing versions together is the solver's job."""

import shutil
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from pi_common.ranges import specifier
from pi_common.signatures import attestation_bundles
from pi_host.packages.lock import Pin
from pi_host.packages.sources.absence import Sightings
from pi_host.packages.sources.cooldowns import Cooldown, policy_cooldowns, strictest
from pi_host.packages.sources.index.configuration import DEFAULT, Index, Indexes
from pi_host.packages.sources.index.cooldown import PythonCooldowns
from pi_host.packages.sources.index.reservations import Reserved, read_reserved
from pi_host.packages.sources.interface import RuledOut, Source, Unpublished
from pi_host.packages.sources.ranges import is_exact
from pi_host.packages.sources.wheel.origin import best_file, wheel_key
from pi_host.packages.store.artefacts import PackageStore, file_hash
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.rules import Rules
from pi_host.security.signatures.verification import Evidence
from pi_host.web.network import MAX_SIGNATURE_BYTES, Network, WithFiles
from pi_host.web.urls import file_path
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from pi_host.packages.sources.index.page import IndexFile, Page
    from pi_host.security.audit.advisories import Advisory


class NotInAnyIndex(PiError):
    """Every index answered, and none has the name."""


class PythonIndexes:
    """The `Origin` of packages from Python indexes."""

    def __init__(
        self,
        indexes: Indexes,
        network: Network,
        store: PackageStore,
        policy: Rules,
        builds: Collection[str],
        cooldowns: PythonCooldowns,
        sightings: Sightings,
    ) -> None:
        self.indexes, self._network, self._store, self._policy = indexes, network, store, policy
        self.builds = builds  # the names whose source archives the user lets us build
        self._cooldowns, self._sightings = cooldowns, sightings
        self._pages: dict[tuple[str, str], Page] = {}
        self._served: dict[str, str] = {}
        self._reserved: dict[str, Reserved | PiError] = {}  # by index: its answer, or why it gave none
        self._asking = threading.Lock()

    def accepts(self, source: Source, pin: Pin) -> bool:
        """Say whether a pin's version is in the source's range."""
        if not source.want or source.want == pin.version:
            return True
        from packaging.specifiers import SpecifierSet

        return SpecifierSet(specifier(source.want)).contains(pin.version or "0", prereleases=True)

    def key(self, pin: Pin) -> str:
        """Return the key in the store of the file that suits this machine."""
        return wheel_key(pin)

    def choose(
        self, sources: Sequence[Source], locked: Collection[Pin] = (), preferred: str = ""
    ) -> Pin | None:
        """Pin, without files, the newest release in all the ranges that is not yanked or too young."""
        from packaging.specifiers import SpecifierSet

        name, wanted = sources[0].name, ",".join(filter(None, (specifier(s.want) for s in sources)))
        index = self.first_with(name)
        young = self.young_versions(index, name, is_exact=is_exact(wanted))
        left_out = young.keys() - {pin.version for pin in locked}
        files = [file for file in self.page(index, name).files if str(file.version) not in left_out]
        if not is_exact(wanted):
            files = [file for file in files if not file.yanked]
        version = max(SpecifierSet(wanted).filter({file.version for file in files}), default=None)
        return Pin(name, sources[0].id, str(version), index=index.name) if version else None

    def young_versions(self, index: Index, name: str, *, is_exact: bool) -> dict[str, Cooldown]:
        """Map each version that is too young to a rule that says so.

        Policy goes by a release's newest file. The user's rules leave out single files, as uv does.
        """
        own = self._cooldowns.of(name, index.url)
        policys = [] if is_exact else policy_cooldowns(self._policy)
        dates: dict[str, list[str | None]] = {}
        for file in self.page(index, name).files if own or policys else ():
            if self._is_usable(file, name):
                dates.setdefault(str(file.version), []).append(file.published)
        young = {}
        for version, published in dates.items():
            against = [rule for rule in own if all(map(rule.excludes, published))]
            against += [rule for rule in policys if any(map(rule.excludes, published))]
            if against:
                young[version] = strictest(against)
        return young

    def _is_usable(self, file: "IndexFile", name: str) -> bool:
        return file.name.endswith(".whl") or name in self.builds

    def first_with(self, name: str) -> Index:
        """Return the index that supplies a name: the one that reserves it, or else the first that has it."""
        owner = self.owner_of(name)
        for index in [owner] if owner else self.indexes.ordered:
            if self.page(index, name).files:
                return index
        asked = ", ".join(index.url for index in self.indexes.ordered)
        raise NotInAnyIndex(f"no index has {name}", f"Check the name, or pass --index URL. Asked: {asked}")

    def owner_of(self, name: str) -> Index | None:
        """Return the first index that reserves a name for an organisation, wherever it is in the order.

        Raises RuledOut if it has no release of that name for this user, or if an index does not say what it
        reserves. Folders that come first hold the user's own copies, so a name in one has no owner.
        """
        if len(self.indexes.ordered) < 2:
            return None
        folders = takewhile(lambda index: index.url.startswith("file:"), self.indexes.ordered)
        if any(self.page(folder, name).files for folder in folders):
            return None
        for index in self.indexes.ordered:
            if self._reserved_by(index).covers(name):
                if not self.page(index, name).files:
                    raise RuledOut(f"{name} is an organisation's name on {index.url}, which has no release")
                return index
        return None

    def _reserved_by(self, index: Index) -> Reserved:
        from pi_host.packages.sources.index.uv import public_index

        if index.url.startswith("file:") or index.url == public_index():
            return Reserved()
        with self._asking:
            if index.url not in self._reserved:
                try:
                    self._reserved[index.url] = read_reserved(self._network, index)
                except PiError as error:
                    self._reserved[index.url] = error
        answer = self._reserved[index.url]
        if isinstance(answer, PiError):
            raise RuledOut(
                f"the index {index.url} did not answer: {answer.message}",
                f"{answer.hint or 'Try again.'} It may own the name, so no other index is asked. "
                "If you no longer use it, stop listing it.",
            )
        return answer

    def _may_have_owners(self) -> bool:
        ordered = self.indexes.ordered
        if len(ordered) < 2 or self._network.offline:
            return False
        if ordered[0].url.startswith("file:"):  # it may hold all that is needed, and then nobody is asked
            return True
        try:
            return any(self._reserved_by(index) != Reserved() for index in ordered)
        except RuledOut:
            return True

    def pin(self, index: Index, name: str, version: str) -> Pin:
        """Pin one release, with the hash of each platform's file."""
        files = self.release(index, name, version)
        files = [file for file in files if self._is_usable(file, name)]
        rules = self._cooldowns.of(name, index.url)  # a file may be added to an old release
        files = [file for file in files if not any(rule.excludes(file.published) for rule in rules)] or files
        hashes = {
            file.name: file.hash
            or file_hash(self._via(index).download(file.url, index.headers(file.url), self._store.scratch()))
            for file in [file for file in files if not file.yanked] or files
        }
        if not hashes:
            raise PiError(f"{index.url} lists no wheel of {name} {version}")
        return Pin(name, f"pypi:{name}", version, index=index.name, files=hashes)

    def listing(self, pin: Pin, name: str) -> "tuple[Index, IndexFile]":
        """Return the index that lists one of a pin's files, and its entry there. Raises if none does."""
        return self._find(pin, [name])

    def download(self, source: Source, pin: Pin, into: Path) -> Path:
        """Download the file that suits this machine."""
        return self.download_file(pin, best_file(pin), into)

    def download_file(self, pin: Pin, name: str, into: Path) -> Path:
        """Download one of a pin's files, by name."""
        index, file = self._find(pin, [name])
        return self._via(index).download(file.url, index.headers(file.url), into)

    def evidence(self, source: Source, pin: Pin) -> list[Evidence]:
        """Fetch the signatures of the file that suits this machine."""
        return self.evidence_of_file(pin, best_file(pin))

    def evidence_of_file(self, pin: Pin, name: str) -> list[Evidence]:
        """Fetch one file's signatures, from each of the places where an index may keep them."""
        from pi_host.packages.sources.index.carriers import carried, is_carrier

        index, file = self._find(pin, [name])
        url, mark, query = file.url.partition("?")
        beside = self._via(index).signature(f"{url}.sigstore.json{mark}{query}", index.headers(url))
        bundles = [] if beside is None else [beside]
        if self._policy.keys:  # our registry keeps reviewers' signatures too
            more = self._via(index).signature(f"{url}.signatures.json{mark}{query}", index.headers(url))
            listed = more.get("signatures") if isinstance(more, dict) else None
            for each in listed[:50] if isinstance(listed, list) else ():
                if isinstance(each, dict) and each.get("bundle") not in (None, *bundles):
                    bundles.append(each["bundle"])
        carriers = self.page(index, pin.id.removeprefix("pypi:")).carriers
        for other in [each for each in carriers if is_carrier(each.name, pin.files[name])][:50]:
            path = self._via(index).download(other.url, index.headers(other.url), self._store.scratch())
            bundles.append(carried(path, other.name))
        if file.provenance:
            headers = index.headers(file.provenance)
            bundles += attestation_bundles(
                self._via(index).json(file.provenance, headers, MAX_SIGNATURE_BYTES)
            )
        return [{"bundle": bundle, "subject": file.name} for bundle in bundles]

    def latest(self, source: Source) -> str | None:
        """Return the newest version, whatever range the source asks for."""
        pin = self.choose([replace(source, want="")])
        return pin.version if pin else None

    def notices(self, source: Source, pin: Pin) -> list[Finding]:
        """Return the release's yank and its project's status, if it has either."""
        index, file = self._find(pin, pin.files)
        if index == self._own_index(pin):  # and not a mirror on the command line
            self._sightings.note(pin, index.url if index.headers(index.url) else "")
        said = [file.yanked and f"yanked: {file.yanked}", self.page(index, source.name).status]
        return [Finding("yanked", pin.name, text) for text in said if text]

    def advisories(self, source: Source, pin: Pin) -> "list[Advisory]":
        """Return the advisories that the index lists with the release."""
        index, file = self._find(pin, pin.files)
        if not file.advisories:
            return []
        from pi_host.security.audit.advisories import Query, parse_record, summarise

        query = Query("PyPI", source.name, pin.version)
        records = [parse_record(record, index.url) for record in file.advisories]
        return [summarise(record, query) for record in records if not record.withdrawn]

    def is_private(self, pin: Pin) -> bool:
        """Say yes, unless it is from the public index or an open mirror of it."""
        from pi_host.packages.sources.index.uv import public_index

        index, name = self._own_index(pin), pin.id.removeprefix("pypi:")
        if index is None:
            return True
        if index.url == public_index():
            return self._sightings.needed_login_elsewhere(pin, index.url)
        if index.name != DEFAULT or index.url.startswith("file:"):
            return True
        url = f"{index.url}/{name}/"
        if self._network.access(url, index.headers(url)) == "login":
            return True
        try:
            page = self.page(index, name)
        except RuledOut:
            return True
        if not page.files:
            raise PiError(f"{index.url} does not list it")
        return page.is_of_a_registry

    def page(self, index: Index, name: str) -> "Page":
        """Return a project's page on an index. Each is fetched once."""
        self._network.require(name)
        from pi_host.packages.sources.index.page import read_page

        if (index.url, name) not in self._pages:
            self._pages[index.url, name] = read_page(self._via(index), self.as_served(index), name)
        return self._pages[index.url, name]

    def release(self, index: Index, name: str, version: str) -> "list[IndexFile]":
        """List the files of one version on an index."""
        from packaging.version import Version

        wanted = Version(version)
        return [file for file in self.page(index, name).files if file.version == wanted]

    def build(self, pin: Pin, archive: Path) -> Path:
        """Build a wheel from a source archive. That runs its code, and so needs `--allow-build`."""
        if pin.name not in self.builds:
            raise PiError(
                f"{pin.name} {pin.version} has no wheel for this machine, and building one runs its code",
                f"To allow that, pass --allow-build {pin.name}",
            )
        from pi_host.packages.sources.index.uv import run_uv

        (folder := self._store.scratch()).mkdir()
        source = shutil.copyfile(archive, folder / best_file(pin))
        flags = self._cooldowns.uv_flags(policy_cooldowns(self._policy))  # for the tools that build it
        if self._network.offline:
            flags.append("--offline")
        with self.uv_environment() as env:
            run_uv("build", "--wheel", f"--out-dir={folder}", *flags, str(source), env=env)
        return next(folder.glob("*.whl"))

    @contextmanager
    def uv_environment(self) -> Iterator[dict[str, str]]:
        """Give uv the indexes, by environment, where other users' `ps` cannot read their credentials."""
        *first, last = (self.as_served(index).url_with_login for index in self.indexes.ordered)
        env = {"UV_DEFAULT_INDEX": last, "UV_CACHE_DIR": str(self._store.cache_dir / "uv")}
        with ExitStack() as stack:
            if self._may_have_owners():
                from pi_host.packages.sources.index.signpost import HOST, signpost

                first.insert(0, stack.enter_context(signpost(self.owner_of)))
                direct = ",".join(filter(None, [self._network.rules.no_proxy, HOST]))
                env |= {"NO_PROXY": direct, "no_proxy": direct}
            yield env | ({"UV_INDEX": " ".join(first)} if first else {})

    def as_served(self, index: Index) -> Index:
        """Return the index to read from, which for a flat folder is the pages that are written for it."""
        if index.url.startswith("file:") and index.url not in self._served:
            from pi_host.packages.sources.index.flat import write_pages

            is_flat = write_pages(Path(file_path(index.url)), pages := self._store.scratch())
            self._served.setdefault(index.url, pages.as_uri() if is_flat else index.url)
        return replace(index, url=self._served.get(index.url, index.url))

    def _via(self, index: Index) -> Network:
        return WithFiles(self._network) if index.url.startswith("file:") else self._network

    def _find(self, pin: Pin, names: Collection[str]) -> "tuple[Index, IndexFile]":
        name = min(names)
        self._network.require(name)
        for index in self.indexes.holding(pin.index):
            for file in self.page(index, pin.id.removeprefix("pypi:")).files:
                if file.name in names:
                    return index, file
        hint = f"Pass --index {pin.index}=URL if it is not configured here"
        if (own := self.indexes.named(pin.index)) and not own.login and own.url.startswith("http"):
            hint = f"If it is private, run `pi login {own.url}` or set PI_REGISTRY_URL and PI_REGISTRY_TOKEN"
        kind = Unpublished if self._is_gone(pin) else PiError
        raise kind(
            f"{name} was not found; it was locked from the index named {pin.index}",
            f"{hint}. If it is gone, run `pi update {pin.name}`.",
        )

    def _is_gone(self, pin: Pin) -> bool:
        """Whether a release that was not found is gone, and not just hidden for want of a login."""
        from pi_host.packages.sources.index.uv import public_index

        index = self._own_index(pin)
        if index is None:
            return False
        if index.url == public_index():
            return not self._sightings.needed_login_elsewhere(pin, index.url)
        if index.url.startswith("file:") or not self.page(index, pin.id.removeprefix("pypi:")).is_absent:
            return True
        return bool(index.headers(index.url)) or self._sightings.was_open(pin)

    def _own_index(self, pin: Pin) -> Index | None:
        named = self.indexes.named(pin.index)
        return self.indexes.ordered[-1] if not named and pin.index == DEFAULT else named
