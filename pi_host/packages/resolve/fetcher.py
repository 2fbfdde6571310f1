"""Getting one pinned artefact into the store: download, check its hash, check its signature, unpack."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pi_common.layouts.interface import ENTRY_POINT_GROUP
from pi_common.signatures import BadSignature, Signer
from pi_host.config.logins import variable_token
from pi_host.config.places import Places
from pi_host.packages.lock import Pin
from pi_host.packages.node.chosen import Chosen
from pi_host.packages.node.trees import NodeTrees
from pi_host.packages.scopes.candidates import pinned_candidate
from pi_host.packages.sources.absence import Sightings
from pi_host.packages.sources.git.origin import GitRepositories
from pi_host.packages.sources.index.configuration import DEFAULT, Index, Indexes
from pi_host.packages.sources.index.cooldown import PythonCooldowns
from pi_host.packages.sources.index.origin import PythonIndexes
from pi_host.packages.sources.interface import Origin, RuledOut, Source, Unpublished, hash_like
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.packages.sources.npm.origin import NpmRegistries
from pi_host.packages.sources.wheel.origin import LocalWheels, best_file
from pi_host.packages.store.artefacts import ArtefactRecord, PackageStore, file_hash
from pi_host.packages.store.behaviours import Behaviours
from pi_host.packages.store.export import Export, exported_name
from pi_host.security.audit.findings import UNPUBLISHED, Finding
from pi_host.security.gate.candidate import Candidate, Subject
from pi_host.security.gate.decide import decide
from pi_host.security.gate.decision import LEVELS, Refused
from pi_host.security.gate.rules import Rules
from pi_host.security.signatures.reviews import FOLDER, approval_of
from pi_host.security.signatures.verification import Evidence, Verified, Verifier
from pi_host.web.network import Network
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.records import record

if TYPE_CHECKING:
    from pi_host.packages.sources.mirror.client import Mirror
    from pi_host.security.audit.advisory_answers import Answers

_MAX_KEPT_SIGNATURES = 8


@record
class Artefact:
    """A release that is in the store, with who is verified to have signed it or why that is in doubt."""

    record: ArtefactRecord
    signer: Signer | None = None
    doubt: str | None = None


class Fetcher:
    """Reaches every kind of source for one scope, under that scope's rules."""

    def __init__(
        self,
        places: Places,
        rules: Rules,
        network: Network,
        indexes: Indexes,
        npm: NpmConfig,
        builds: Collection[str],
        export: Export | None = None,
        project: Path | None = None,
    ) -> None:
        """`project` is the project's folder, if it fetches for that scope."""
        self.places, self.rules, self.network = places, rules, network
        self.store, self._export = PackageStore(places), export
        self.behaviours = Behaviours(places)
        self.asked: dict[str, list[Finding]] = {}  # by key: the notices of each whose source was asked
        self.npms_choices: dict[
            tuple[Path, bool], Chosen
        ] = {}  # by a package's folder, and if it is a server
        cooldowns = PythonCooldowns(places.env, project)
        sightings = Sightings(self.store.folder / "sightings")
        self.builds = builds
        self.unanswered: set[str] = set()  # the slots whose source could not be asked for more signatures
        self.verifier = Verifier(rules.keys, rules.trusted_root, offline=network.offline)
        self.mirror = _open_mirror(rules, indexes, network)
        if self.mirror and export:
            raise PiError(f"policy has `mirror`, so packages come from {self.mirror.url}, and from no export")
        for_python = (indexes, network, self.store, rules, builds, cooldowns, sightings)
        if self.mirror:
            from pi_host.packages.sources.mirror.git import MirroredGit
            from pi_host.packages.sources.mirror.index import MirroredIndexes
            from pi_host.packages.sources.mirror.npm import MirroredNpm

            self.python: PythonIndexes = MirroredIndexes(*for_python, self.mirror)
            self.npm: NpmRegistries = MirroredNpm(npm, network, rules, sightings, self.mirror)
            self.git: GitRepositories = MirroredGit(network, self.store, rules, self.mirror)
        else:
            self.python = PythonIndexes(*for_python)
            self.npm = NpmRegistries(npm, network, rules, sightings)
            self.git = GitRepositories(network, self.store, rules)
        self.trees = NodeTrees(self.store, self.npm, export)
        self.origins: Mapping[str, Origin] = {
            "index": self.python,
            "wheel": LocalWheels(),
            "git": self.git,
            "npm": self.npm,
        }

    def subject(self, source: Source, pin: Pin, signer: Signer | None = None) -> Subject:
        """Describe a release as policy's patterns see it, with each name of the index that serves it."""
        origins = [source.origin]
        if pin.index == DEFAULT:
            origins.append(f"index:{DEFAULT}")
        index = self.python.indexes.named(pin.index) if pin.index else None
        if index:
            origins.append(f"index:{index.url}")
        return Subject(pin.name, pin.version, origins, signer)

    def screen(self, name: str, version: str | None, origins: Sequence[str]) -> None:
        """Raise if the gate refuses something by its name or origin, so that it is never downloaded."""
        decide(Candidate.source(name, version, origins), self.rules).raise_if_refused()

    def lists_all(self, source: Source, pin: Pin, signers: Sequence[Signer | None]) -> bool:
        """Say whether policy lists all these signers for a package, so that it may move between them."""
        return all(self.rules.lists_signer_of(self.subject(source, pin, signer)) for signer in signers)

    def stored(self, source: Source, pin: Pin, known: Mapping[str, Signer]) -> Artefact | None:
        """Return a locked release if it needs no download.

        `known` holds the signers verified earlier, by key.
        """
        key = self.origins[source.kind].key(pin)
        record = self.store.intact(key)
        if record is None or pin.digest not in (None, record.digest):
            return None
        is_known = key in known and pin.signer in (None, known[key])
        if is_known and not self._is_passed_over(source, replace(pin, signer=known[key])):
            return Artefact(record, known[key])
        with suppress(BadSignature, FileNotFoundError):
            artefact = self.artefact(
                source, pin, record, self.verify(self.store.archive(key), record.evidence, pin)
            )
            if self._is_enough(source, pin, artefact) or not self._can_reach(source, pin):
                return artefact
        return None

    def fetch(self, source: Source, pin: Pin, *, is_locked: bool) -> Artefact:
        """Get a release into the store, with its hash and signatures checked."""
        origin = self.origins[source.kind]
        key = origin.key(pin)
        earlier = self.store.record(key)
        archive = self._kept_archive(pin, earlier)
        verified = at_hand = None
        if (
            archive and earlier and (is_locked or not self._can_reach(source, pin))
        ):  # a repair needs no network
            with suppress(BadSignature):
                verified = at_hand = self.verify(archive, earlier.evidence, pin)
                is_enough = self._is_enough(source, pin, self.artefact(source, pin, earlier, verified))
                verified = verified if is_enough or not self._can_reach(source, pin) else None
        if verified is None and self._export:  # which knows nothing against a release
            archive = archive or self._download(source, pin)
            verified = self.verify(archive, self._export.files.get(name_in_export(pin), ()), pin)
        elif verified is None:
            archive = archive or self._download(source, pin)
            verified = self._verify_afresh(source, pin, archive, at_hand)
            self.asked[key] = self.notices(source, pin)
        record = self.store.intact(key)
        if (
            record is None
            or pin.digest not in (None, record.digest)
            or verified.archive != self.store.archive(key)
        ):
            record = self._unpack(pin, key, verified)
        if kept := self._evidence_to_keep(pin, verified, earlier):
            record = self.store.save(replace(record, evidence=kept)) if kept != record.evidence else record
        return self.artefact(source, pin, record, verified)

    def verify(self, archive: Path, evidence: Sequence[Evidence], pin: Pin) -> Verified:
        """Check an archive's signatures, and add those of any reviewers who have approved it."""
        verified = self.verifier.verify(archive, evidence, pin.commit, pin.ref)
        folders = [
            self.places.project_dir,
            self.places.agent_dir,
            *(file.folder for file in self.rules.files),
        ]
        for folder in filter(Path.is_dir, dict.fromkeys(each / FOLDER for each in folders)):
            name, signed = approval_of(archive, pin.commit)
            if (folder / name).is_file():
                try:
                    reviewers = self.verifier.signers_of(signed, read_json(folder / name))
                except BadSignature as error:
                    remedy = "Delete that approval, or have it made again with `pi approve`."
                    raise BadSignature(f"{folder / name}: {error.message}", remedy) from None
                doubt = verified.doubt if reviewers else "it is approved with a key that is not known here"
                verified = replace(verified, signers=(*verified.signers, *reviewers), doubt=doubt)
        return verified

    def notices(self, source: Source, pin: Pin) -> list[Finding]:
        """List all that a release's source says against it."""
        from pi_host.security.audit.advisory_answers import Answers

        answers = Answers()
        found = self.consult(source, pin, answers)
        return found + [advisory.finding(pin.name) for advisory in answers.advisories()]

    def consult(self, source: Source, pin: Pin, answers: "Answers") -> list[Finding]:
        """Add the advisories of a release's source to `answers`, and return what else that source says."""
        if source.is_local:
            return []
        origin = self.origins[source.kind]
        try:
            answers.heard += [("source", advisory) for advisory in origin.advisories(source, pin)]
            return origin.notices(source, pin)
        except PiError as error:
            said = ". ".join(filter(None, [error.message, error.hint]))
            if isinstance(error, Unpublished):
                return [Finding("yanked", pin.name, f"gone from its source: {said}", id=UNPUBLISHED)]
            return [Finding("unchecked", pin.name, f"what its source says of it: {said}")]

    def _verify_afresh(self, source: Source, pin: Pin, archive: Path, at_hand: Verified | None) -> Verified:
        """Check the signatures that a release's source has now. If it cannot say, those `at_hand` stand."""
        try:
            wants_any = self._wants_signature(pin, archive)
            evidence = self.origins[source.kind].evidence(source, pin) if wants_any else []
        except PiError as error:
            if isinstance(error, BadSignature) or not (at_hand and self._is_passed_over(source, pin)):
                raise
            if not isinstance(error, Unpublished):
                self.unanswered.add(pin.slot)
            return replace(at_hand, doubt=f"its source could not be asked for signatures: {error.message}")
        return self.verify(archive, evidence, pin)

    def _is_passed_over(self, source: Source, pin: Pin) -> bool:
        """Whether policy lists only others than the pin's signer for its package."""
        return self.rules.passes_over_signer_of(self.subject(source, pin, pin.signer))

    def _download(self, source: Source, pin: Pin) -> Path:
        archive = self._export and self._export.take(name_in_export(pin), self.store.scratch())
        if archive and pin.commit:
            self.git.use_pack(source, pin, archive)
        if not archive or pin.commit:
            archive = self.origins[source.kind].download(source, pin, self.store.scratch())
        try:
            if pin.files:
                check_hash(pin, archive)
        except PiError as error:
            raise PiError(error.message, "Export it again.") if self._export else error from None
        return archive

    def _kept_archive(self, pin: Pin, record: ArtefactRecord | None) -> Path | None:
        if record and (archive := self.store.archive(record.key)).is_file():
            with suppress(PiError):
                if pin.files:
                    check_hash(pin, archive)
                elif file_hash(archive) != record.archive or pin.digest not in (None, record.digest):
                    return None
                return archive
        return None

    def _unpack(self, pin: Pin, key: str, verified: Verified) -> ArtefactRecord:
        is_wheel = pin.id.startswith("pypi:")
        content = verified
        if is_wheel and not best_file(pin).endswith(".whl"):
            content = replace(verified, archive=self.python.build(pin, verified.archive))
        draft, record = self.store.unpack(content, key, is_wheel=is_wheel)
        if pin.digest not in (None, record.digest):
            raise _mismatch(f"the content of {pin.release}", pin.digest, record.digest)
        _check_identity(pin, record)
        return self.store.add(draft, record, verified.archive)

    def _evidence_to_keep(
        self, pin: Pin, verified: Verified, earlier: ArtefactRecord | None
    ) -> list[Evidence]:
        """Add the older signatures that still verify, since another scope may rest on one."""
        older = [item for item in (earlier.evidence if earlier else ()) if item not in verified.evidence]
        try:
            if earlier:
                self.verify(self.store.archive(earlier.key), older, pin)
        except BadSignature:
            older = []
        return [*verified.evidence, *older][:_MAX_KEPT_SIGNATURES]

    def artefact(self, source: Source, pin: Pin, record: ArtefactRecord, verified: Verified) -> Artefact:
        """Choose the signer that counts: the locked one unless it alone is refused, or else the best."""
        name = record.facts.known_as(source.name, pin.name if pin.digest else None)
        pin = replace(pin, name=name if pin.kind == "git" else record.facts.name or pin.name)
        ranked = max(verified.signers, key=lambda signer: self._rank(source, pin, signer), default=None)
        if pin.signer in verified.signers and pin.signer != ranked:
            is_refused_alone = self._rank(source, pin, pin.signer) < 0 <= self._rank(source, pin, ranked)
            ranked = ranked if is_refused_alone else pin.signer
        return Artefact(record, ranked, verified.doubt)

    def _rank(self, source: Source, pin: Pin, signer: Signer | None) -> int:
        """Return the place of a signer's level in LEVELS, or -1 if the release is refused with it."""
        candidate = pinned_candidate(pin, self.subject(source, pin, signer), None, None)
        decision = decide(candidate._replace(needs=(), releases=()), self.rules).apart_from("sandbox")
        return -1 if decision.refusal else LEVELS.index(decision.level)

    def _is_enough(self, source: Source, pin: Pin, artefact: Artefact) -> bool:
        """Whether the stored signatures do, or the source should be asked for more."""
        if pin.signer not in (None, artefact.signer):
            if self._is_passed_over(source, pin):
                return self.lists_all(source, pin, [artefact.signer])
            if not artefact.doubt:
                return False
        return self.rules.are_empty or self._rank(source, pin, artefact.signer) >= 0

    def _wants_signature(self, pin: Pin, archive: Path) -> bool:
        if not pin.library or pin.signer or self.rules.wants_signed_libraries:
            return True
        from pi_common.archives import has_entry_point

        return has_entry_point(archive, ENTRY_POINT_GROUP)

    def _can_reach(self, source: Source, pin: Pin) -> bool:
        if self._export:
            return name_in_export(pin) in self._export.files
        if source.is_local:
            return Path(source.location).exists()
        return not self.network.offline or (source.location.startswith("file:") and not self.mirror)


def _open_mirror(rules: Rules, indexes: Indexes, network: Network) -> "Mirror | None":
    if not rules.mirror:
        return None
    from pi_host.packages.sources.mirror.client import Mirror

    registry = Index.parse(rules.mirror)
    named = [index.url for index in (registry, *indexes.given, *indexes.users)]
    token = variable_token(rules.places.env, registry.url, named)
    registry = indexes.signed_in(registry.with_token(token))
    return Mirror(registry, network, wants_added_signatures=bool(rules.keys))


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Make an error say which package it is about."""
    try:
        yield
    except Refused:
        raise
    except PiError as error:
        if source.is_local and error.message.startswith(source.location):
            raise
        kind = RuledOut if isinstance(error, RuledOut) else PiError
        raise kind(f"{source.spec}: {error.message}", error.hint) from None


def check_hash(pin: Pin, archive: Path) -> None:
    """Raise unless an archive is the file that the pin names for this machine."""
    check_file(name := _own_file(pin), pin.files[name], archive)


def check_file(name: str, expected: str, file: Path) -> None:
    """Raise unless a file has the expected hash."""
    if (actual := hash_like(expected, file)) != expected:
        raise _mismatch(name, expected, actual)


def name_in_export(pin: Pin) -> str:
    """Return the name that a release's file has in an export."""
    if pin.commit:
        submodules = "".join(f" {path}" for path in sorted(pin.submodules))
        return exported_name(f"{pin.commit}.pack", f"{pin.commit} {pin.ref}{submodules}")
    return exported_name(name := _own_file(pin), pin.files[name])


def _own_file(pin: Pin) -> str:
    return best_file(pin) if pin.id.startswith("pypi:") else next(iter(pin.files))


def _mismatch(what: str, expected: str | None, actual: str) -> PiError:
    return PiError(
        f"{what} does not match its pinned hash\n  expected {expected}\n  found    {actual}",
        "Nothing was installed. If you know why it changed, remove the package and install it again.",
    )


def _check_identity(pin: Pin, record: ArtefactRecord) -> None:
    """Raise unless an archive, signed or not, is the release that it was served as."""
    name, version = record.facts.name, record.facts.version
    if pin.id.startswith("pypi:"):
        from packaging.utils import canonicalize_version

        same_version = canonicalize_version(version or "") == canonicalize_version(pin.version or "")
    else:
        same_version = (version or "").lstrip("v").partition("+")[0] == (pin.version or "").partition("+")[0]
    if pin.version and not (name == pin.id.partition(":")[2] and same_version):
        raise PiError(f"it was served as {pin.name} {pin.version}, and holds {name} {version}")
