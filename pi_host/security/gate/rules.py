"""The rules in force for one command or session: policy, the project's trust, and recalls."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pi_host.config.places import Places
from pi_host.security.policy.stack import LEVELS, Policy
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from pi_common.analysis.behaviour import Suspicion
    from pi_common.signatures import Signer
    from pi_host.security.audit.findings import Finding
    from pi_host.security.audit.recall import Recalls
    from pi_host.security.gate.candidate import Subject

ASK_FOR_DRAFTS = (
    "To run a package that you are writing, ask whoever keeps that policy to add `drafts` to it. "
    "`pi policy --refresh` then fetches a policy that is published."
)


class RuleFile(NamedTuple):
    """One policy file, for showing it and for the settings that it holds the agent to."""

    path: Path
    folder: Path  # from which its own paths count
    written: Mapping[str, Any]
    blocks_advisories: bool

    @property
    def settings(self) -> Mapping[str, Any]:
        """Its `settings` key, as written."""
        settings: Mapping[str, Any] = self.written.get("settings", {})
        return settings


class ReleaseAge(NamedTuple):
    """How old a release must be before it is chosen, and the policy file that says so."""

    days: float
    path: Path


class SharedRecalls:
    """The record of recalls, read when it is first needed. One command's rules all see the same one."""

    def __init__(self, places: Places) -> None:
        self.places = places

    @cached_property
    def record(self) -> "Recalls":
        """What this machine last heard against the releases that it has."""
        from pi_host.security.audit.recall import Recalls

        return Recalls(self.places)


class Rules(NamedTuple):
    """What `decide` goes by. A `Rulebook` makes these.

    The other members answer what is not a verdict on code, such as which keys signatures are checked with.
    """

    shared_recalls: SharedRecalls
    policy: Policy = Policy()  # for the gate alone
    project_loads: bool = False  # the project is trusted, or is being looked at as if it were
    mistake: PiError | None = None  # in a policy that is only about packages, so that none may load
    draft: str | None = None  # the origin of the folder or wheel that `-e` names, while that is being judged
    is_test: bool = False  # this is a package's test, for which a file has set its rules for the agent aside

    @property
    def places(self) -> Places:
        """The folders that these rules were read for."""
        return self.shared_recalls.places

    def only_to_look(self) -> "Rules":
        """Return rules under which anything may be downloaded to be read. Nothing may run under them."""
        return self._replace(policy=Policy(tuple(file.refusing_nothing() for file in self.policy.files)))

    def for_test(self) -> "Rules":
        """Return the rules for a package's test, in which a file with `drafts` asks nothing of the agent."""
        files = tuple(file.for_test() for file in self.policy.files)
        is_test = any(
            (file.require, file.settings) != (whole.require, whole.settings)
            for file, whole in zip(files, self.policy.files, strict=True)
        )
        return self._replace(policy=Policy(files), is_test=is_test)

    def is_draft(self, subject: "Subject") -> bool:
        """Say whether a package is the folder or wheel on this machine that `-e` names."""
        return self.draft in subject.origins

    def without_mirror(self) -> "Rules":
        """Return rules under which packages come from their own sources, as they must to be mirrored."""
        return self._replace(policy=Policy(tuple(file._replace(mirror=None) for file in self.policy.files)))

    def with_acceptance(self, found: "Suspicion", digest: str) -> "Suspicion":
        """Mark a finding as accepted for the files with this digest, unless a higher file still blocks it."""
        blocking = next((file for file in self.policy.files if file.blocks(found.severity)), None)
        policy = self.policy.down_to(blocking) if blocking else self.policy
        return found._replace(accepted=policy.acceptance_of(found.id, digest))

    @property
    def are_empty(self) -> bool:
        """Whether there is no policy at all."""
        return not self.policy.files and not self.mistake

    @property
    def fingerprint(self) -> str:
        """Text that differs whenever policy does, so that what was decided under it can be cached."""
        said = [[(str(file.path), file.table) for file in self.policy.files], self.keys, bool(self.mistake)]
        if any(file.block_findings for file in self.policy.files):
            from pi_common.analysis.behaviour import EDITION

            said.append(EDITION)
        return hashlib.sha256(repr(said).encode()).hexdigest()

    @property
    def files(self) -> list[RuleFile]:
        """The policy files, highest first."""
        return [RuleFile(f.path, f.folder, f.table, bool(f.block_advisories)) for f in self.policy.files]

    @property
    def recalls(self) -> "Recalls":
        """What this machine last heard against the releases that it has."""
        return self.shared_recalls.record

    def heard_against(self, releases: Sequence[str]) -> list["Finding"]:
        """List the advisories and yanks that are known of these releases."""
        return self.recalls.against(releases) if releases else []

    @property
    def blocks_advisories(self) -> bool:
        """Whether a file has `blockAdvisories`, so that what is known of releases must be kept fresh."""
        return any(file.block_advisories for file in self.policy.files)

    @property
    def remote_ages(self) -> list[float]:
        """The seconds since each remote policy was last fetched."""
        return [file.remote.age for file in self.policy.files if file.remote]

    @property
    def release_age(self) -> ReleaseAge | None:
        """The strictest `minReleaseAgeDays`, if a file has one."""
        ages = [ReleaseAge(file.min_age_days, file.path) for file in self.policy.files if file.min_age_days]
        return max(ages, key=lambda age: age.days, default=None)

    @property
    def required(self) -> dict[str, Path]:
        """The packages that `require` names, each with the highest file that names it."""
        return {name: file.path for file in reversed(self.policy.files) for name in file.require}

    def required_with(self, bundles: Iterable[tuple[str, Sequence[str]]]) -> dict[str, Path]:
        """Add to `required` the members of each required bundle. A bundle is its name and its members'."""
        named = self.required
        brought = {member: named[name] for name, members in bundles if name in named for member in members}
        return brought | named

    @property
    def keys(self) -> list[str]:
        """The public keys that `signers` lists."""
        return [rule.key for file in self.policy.files for rule in file.signers if rule.key]

    def lists_signer_of(self, subject: "Subject") -> bool:
        """Say whether `signers` lists, for this package, whoever signed it."""
        return self.policy.level_of(subject.names, subject.signer) is not None

    def passes_over_signer_of(self, subject: "Subject") -> bool:
        """Say whether a package is signed, and `signers` lists only others for it."""
        if subject.signer is None or not self.policy.has_signers_for(subject.names):
            return False
        return not self.lists_signer_of(subject)

    def can_check(self, signer: "Signer") -> bool:
        """Say whether a signer's signatures can be checked. A PEM or OpenPGP key must be listed for that."""
        is_listed = any(rule.signer == signer for file in self.policy.files for rule in file.signers)
        return is_listed or not signer.name.startswith(("key:", "pgp:"))

    @property
    def goes_by_signers(self) -> bool:
        """Whether who signed a package can decide whether it loads, or how."""
        return any(
            file.require_signature or file.require_signed_libraries or any(map(file.run.get, LEVELS))
            for file in self.policy.files
        )

    @property
    def signers_fingerprint(self) -> str:
        """Text that differs whenever `signers` does. It is empty if no file lists any."""
        listed = [(rule.packages, str(rule.signer)) for file in self.policy.files for rule in file.signers]
        return hashlib.sha256(repr(listed).encode()).hexdigest() if listed else ""

    @property
    def wants_signed_libraries(self) -> bool:
        """Whether a file has `requireSignedLibraries`, so that libraries' signatures must be fetched."""
        return any(file.require_signed_libraries for file in self.policy.files)

    @property
    def trusted_root(self) -> Path | None:
        """The Sigstore root for identities: that of the highest file to name a root or an identity."""
        for file in self.policy.files:
            if file.trusted_root or any(rule.signer.issuer for rule in file.signers):
                return file.trusted_root
        return None

    @property
    def report_to(self) -> list[str]:
        """Every file's `reportTo`, so that a lower file cannot turn a higher one's reports away."""
        return list(dict.fromkeys(file.report_to for file in self.policy.files if file.report_to))

    @property
    def mirror(self) -> str | None:
        """The registry that packages must come from: that of the highest file to name one."""
        url = next((file.mirror for file in self.policy.files if file.mirror), None)
        return url and url.rstrip("/").removesuffix("/simple")

    @property
    def asks_on_changed_tools(self) -> bool:
        """Whether a server whose tools have changed is held back until the user accepts them."""
        return any(file.changed_mcp_tools == "ask" for file in self.policy.files)
