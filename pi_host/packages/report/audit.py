"""Auditing a scope from its lock. Packages are read, and never run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pi_common.analysis.behaviour import Behaviour
from pi_common.layouts.interface import Contents
from pi_common.layouts.reading import read_folder
from pi_common.layouts.resources import configured
from pi_common.permissions import Permissions, table_of
from pi_common.signatures import Signer
from pi_host.packages.load.servers import server_status
from pi_host.packages.lock import Pin, parse_lock
from pi_host.packages.report.pinned_files import artefact_of, key_with_modules
from pi_host.packages.report.suspicions import as_finding, in_loose_files
from pi_host.packages.resolve.consent import access_in_words
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.known_names import KnownNames
from pi_host.packages.resolve.locked_signer import LockedSigner, locked_signer
from pi_host.packages.scopes.behaviour import of_folder, of_unlocked_server
from pi_host.packages.scopes.candidates import pinned_candidate
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.scopes.locked import Locked
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.parsing import kind_of
from pi_host.packages.sources.wheel.origin import suitable_files
from pi_host.security.audit.advisories import Query
from pi_host.security.audit.advisory_answers import Answers, Service
from pi_host.security.audit.findings import Finding
from pi_host.security.audit.mcp_pins import downloads, unpinned, unpinned_downloads, unpinned_servers
from pi_host.security.gate.candidate import Inspection, Subject
from pi_host.security.gate.decide import decide
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError, with_hint


@dataclass
class Audited:
    """What an audit has learnt of one package or library."""

    pin: Pin
    scope: str
    source: Source | None
    top: Path | None = None
    facts: Contents | None = None
    signer: Signer | None = None  # verified now
    doubt: str | None = None  # why a signature that it has proves nothing
    level: str = "untrusted"
    access: str = ""
    is_withheld: bool = False  # its name is private or may be, so the default service was not asked
    key: str | None = None  # in the store, of its files together with its npm dependencies
    digest: str = ""  # of its own files
    behaviour: Behaviour = Behaviour()
    findings: list[Finding] = field(default_factory=list)

    def add(self, kind: str, message: str, **details: Any) -> None:
        """Record a finding about it."""
        self.findings.append(Finding(kind, self.pin.name, message, **details))

    def summary(self) -> dict[str, Any]:
        """Describe it for `pi audit --json`."""
        return {
            "name": self.pin.name,
            "version": self.pin.release,
            "source": self.source.spec if self.source else self.pin.id,
            "purl": kind_of(self.pin).package_url(self.pin),
            "scope": self.scope,
            "library": self.pin.library,
            "server": self.pin.server,
            "level": self.level,
            "signer": self.signer and str(self.signer),
            "permissions": table_of(self.facts.permissions if self.facts else self.pin.permissions),
            "access": self.access,
            "withheld": self.is_withheld,
            "digest": self.digest or None,
            **{key: value for key, value in self.behaviour.table().items() if key != "findings"},
        }


def audit_scope(
    locked: Locked, fetcher: Fetcher, rules: Rules, advisories: Sequence[Service], *, only_adds: bool
) -> tuple[list[Audited], list[Finding]]:
    """Read each package of a lock, ask what is known against it, and put it to the gate under `rules`.

    What is heard joins the record of recalls. With `only_adds`, it takes nothing off that record.
    """
    scope = locked.scope
    by_hand = [item.source for item in locked.listed if item.source and item.source.loads_in_place]
    ids = {pin.id for pin in locked.pins}
    pins = [*locked.pins, *(Pin(source.name, source.id) for source in by_hand if source.id not in ids)]
    audited = in_parallel(lambda pin: _audit(pin, locked, fetcher, advisories), pins)
    modules = locked.with_modules().pins[len(locked.pins) :]
    audited += in_parallel(lambda pin: audit_by_name(pin, scope.name, fetcher, advisories), modules)
    heard = {each.pin.releases[0]: each.findings for each in audited if each.pin.is_remote and each.findings}
    rules.recalls.learn(heard, only_adds=only_adds)
    _analyse(audited[: len(pins)], locked, fetcher, rules)
    confined = locked.confinements()
    for package in audited:
        _judge(package, fetcher, rules, confined.get(package.pin.id))
    findings = [finding for package in audited for finding in package.findings]
    findings = [finding if finding.file else replace(finding, file=scope.lock_path) for finding in findings]
    for item in locked.unlocked():
        message = "it is in the settings but not in the lock, so it could not be audited"
        findings.append(Finding("unpinned", item.spec, message, file=scope.settings_path))
    if locked.server:
        return audited, findings

    def unreadable(error: PiError) -> None:
        findings.append(Finding("unchecked", scope.name, error.message, file=scope.settings_path))

    settings = scope.settings(scope.state())
    loose = []
    for kind in ("skills", "prompts", "extensions"):
        entries = [entry for entry in settings.get(kind) or () if isinstance(entry, str)]
        loose += configured(scope.folder, kind, entries, unreadable)
    loose += filter(Path.is_file, [scope.folder / "SYSTEM.md", scope.folder / "APPEND_SYSTEM.md"])
    if scope.name == "project":
        shared = configured(scope.places.cwd / ".agents", "skills", [], lambda error: None)
        # The skills there that have a folder are read with the rest of what other agents load.
        loose += [file for file in shared if file.name != "SKILL.md"]
    findings += in_loose_files(scope.name, loose)
    servers = [
        ServerEntry(n, e, each.pin.id)
        for each in audited
        if each.facts
        for n, e in each.facts.server_entries.items()
    ]
    with suppress(PiError):  # which `unpinned_servers` reports
        servers += servers_of(scope)
    owners = {each.pin.id: each.pin.name for each in audited}
    return audited, findings + _audit_servers(scope, servers, owners, rules)


def _audit_servers(
    scope: ScopeFiles, entries: Sequence[ServerEntry], owners: Mapping[str, str], rules: Rules
) -> list[Finding]:
    """Audit the servers that the lock does not hold. The others are audited by their pins."""
    path = scope.folder / "mcp.json"
    keys = {pin.server or "" for pin in parse_lock(scope.lock_text(scope.state()), scope.lock_path)}
    findings = unpinned_servers(scope.name, path, [e.name for e in entries if e.download and e.key in keys])
    for entry in (each for each in entries if not (each.download and each.key in keys)):
        status, owner = server_status(scope, entry, rules), owners.get(entry.owner or "", scope.name)
        about = f"the MCP server {entry.name} "
        if not entry.owner:  # a package's is read with that package
            for found in of_unlocked_server(entry, scope.places.cwd).suspicions:
                findings.append(
                    as_finding(rules.with_acceptance(found, entry.digest), entry.name, scope.places.cwd)
                )
        if status.problem:
            findings.append(Finding("policy", owner, f"{about}does not start: {status.problem}", file=path))
        elif entry.owner or not unpinned_downloads(entry.fields):
            floating = ", ".join(unpinned(entry.words))
            severity = "medium" if floating or downloads(entry.words) else "low"
            message = f"runs unpinned code: {floating}" if floating else f"({entry.spec}) is {status.remark}"
            findings.append(
                Finding("unpinned", owner, about + message, severity, file=None if entry.owner else path)
            )
    return findings


def _audit(pin: Pin, locked: Locked, fetcher: Fetcher, advisories: Sequence[Service]) -> Audited:
    package = Audited(pin, locked.scope.name, locked.source(pin))
    item = locked.installed.get(pin.id)
    try:
        _read(package, fetcher, item)
    except PiError as error:
        # Such a library may need building, which an audit does not do.
        is_optional = pin.library and not pin.signer and not (item and pin.same_content(item.pin))
        package.add(
            "unchecked", f"its content and signature: {error.message}", severity="low" if is_optional else ""
        )
    if item and item.tree and not fetcher.store.intact(item.tree):
        package.add("tampered", "it or its npm dependencies have changed in the store; see `pi verify`")
    if how := kind_of(pin).unpinned(pin):
        package.add("unpinned", how, severity="low")
    _check_advisories(package, fetcher, advisories)
    if package.top and package.facts and not pin.server and package.facts.plugin is None:
        # It does not load here, and may in another agent.
        package.findings += unpinned_servers(pin.name, package.top / package.facts.root / ".mcp.json")
    return package


def audit_by_name(pin: Pin, scope: str, fetcher: Fetcher, advisories: Sequence[Service]) -> Audited:
    """Ask the services about a release whose files are not fetched, such as an npm dependency."""
    package = Audited(pin, scope, None)
    _check_advisories(package, fetcher, advisories)
    return package


def _read(package: Audited, fetcher: Fetcher, installed: Installation | None) -> None:
    """Get its files, from the store or else its source, and verify its signature afresh."""
    pin, source = package.pin, package.source
    if pin.library and pin.index and not pin.signer and not suitable_files(pin):  # for another platform
        return
    if source is None:
        raise PiError("the lock does not say where on this machine it is")
    if source.loads_in_place:
        package.top = Path(source.location)
        package.facts = read_folder(package.top)
        package.pin = replace(pin, name=package.facts.known_as(source.name, pin.name))
        return
    key = fetcher.origins[source.kind].key(pin)
    if fetcher.store.record(key) and not fetcher.store.intact(key):  # fetching would hide it by repairing it
        package.add("tampered", "its files in the store have changed; `pi verify` lists them")
        return
    artefact = artefact_of(pin, source, fetcher)
    package.top, package.facts, package.signer = (
        fetcher.store.tree(key),
        artefact.record.facts,
        artefact.signer,
    )
    package.doubt, package.key, package.digest = artefact.doubt, key, artefact.record.digest
    try:
        package.key = key_with_modules(pin, artefact, installed, fetcher)
    except PiError as error:
        package.add("unchecked", f"what its npm dependencies do: {error.message}")
    standing = locked_signer(source, pin, artefact, fetcher)
    if standing is LockedSigner.REPLACED:
        message = f"the lock names {pin.signer}, and it is now signed by {artefact.signer}; run `pi install`"
        package.add("unpinned", message, severity="low")
    if standing is LockedSigner.UNCHECKED:
        package.add("unchecked", f"the signature by {pin.signer}: {artefact.doubt}")
    elif standing is LockedSigner.WRONG or pin.permissions != package.facts.permissions:
        package.add("tampered", "the lock's signer or permissions are not the package's own")
    elif pin.library and package.facts.is_package and not pin.server:
        package.add("tampered", "the lock calls it a library, and it is a package")


def _analyse(packages: Sequence[Audited], locked: Locked, fetcher: Fetcher, rules: Rules) -> None:
    """Work out what each package does, and add what is suspected of it to its findings."""
    fetcher.behaviours.prepare([package.key for package in packages if package.key])
    names, earlier = KnownNames(fetcher), list[str]()
    if locked.scope.name == "project":
        earlier += names.installed_in(ScopeFiles.of(locked.scope.places, "user"))
    order = {item.source.id: position for position, item in enumerate(locked.listed) if item.source}
    for package in sorted(packages, key=lambda each: order.get(each.pin.id, len(order))):
        if package.key:
            package.behaviour = fetcher.behaviours.of(package.key)
        elif package.top and package.facts:
            package.behaviour = of_folder(package.top)
        if not package.pin.library:  # of two that look alike, the later is suspected
            package.behaviour = package.behaviour.with_suspicions(names.lookalike(package.pin, earlier))
            earlier.append(package.pin.name)
        top = fetcher.store.tree(package.key) if package.key else package.top
        for found in package.behaviour.suspicions:
            package.findings.append(
                as_finding(rules.with_acceptance(found, package.digest), package.pin.name, top)
            )
    for note in names.notes:  # of which there are none unless a package's name was compared
        packages[0].add("unchecked", note.text, severity="low")


def _judge(package: Audited, fetcher: Fetcher, rules: Rules, wanted: Permissions | None) -> None:
    pin = package.pin
    subject = Subject(pin.name, pin.version, [pin.id], package.signer)
    try:
        if package.source:
            subject = fetcher.subject(package.source, pin, package.signer)
    except PiError as error:
        package.add("policy", error.message)
    inspection = Inspection([each for each in package.behaviour.suspicions if each.file], package.digest)
    candidate = pinned_candidate(pin, subject, package.facts, wanted)._replace(
        inspect=lambda places: inspection
    )
    decision = decide(candidate._replace(needs=()), rules)  # each npm dependency is audited by itself
    package.level = decision.level
    package.access = "library" if pin.library else access_in_words(decision.grant, package.behaviour.scripts)
    if decision.refusal:
        is_passed_over = rules.passes_over_signer_of(subject._replace(signer=pin.signer))
        package.add("policy", with_hint(decision.refusal) if is_passed_over else decision.refusal.message)
    elif decision.grant.unenforced:
        package.add("unenforced", f"its permissions are {decision.grant}")
    if not (pin.library or pin.signer or package.signer):
        package.add(
            "unknown-signer" if package.doubt else "unsigned",
            package.doubt or "it has no signature by a known signer",
        )


def _check_advisories(package: Audited, fetcher: Fetcher, advisories: Sequence[Service]) -> None:
    pin, answers = package.pin, Answers()
    if package.source:
        package.findings += fetcher.consult(package.source, pin, answers)
    queries = [Query(*subject) for subject in kind_of(pin).advisory_subjects(pin, package.facts)]
    if queries and not _may_be_told(package, fetcher, advisories):
        advisories = [service for service in advisories if not service.is_default]
    answers.ask(advisories, queries)
    for advisory in answers.advisories():
        if advisory.doubt and not fetcher.rules.blocks_advisories:  # under which it is taken to apply
            package.add("unchecked", f"its vulnerabilities: {advisory.id} {advisory.doubt}")
        else:
            package.findings.append(advisory.finding(pin.name))
    for _, error in answers.failures:
        package.add("unchecked", f"its vulnerabilities: {error.message}")


def _may_be_told(package: Audited, fetcher: Fetcher, advisories: Sequence[Service]) -> bool:
    """Whether all of these services may hear of the package. In doubt, the default one may not."""
    if not any(service.is_default for service in advisories):
        return True
    try:
        package.is_withheld = fetcher.origins[package.pin.kind].is_private(package.pin)
    except PiError as error:
        package.add("unchecked", f"its vulnerabilities, as its name may be private: {error.message}")
        package.is_withheld = not fetcher.network.offline  # offline, no service is asked about any
        return False
    return not package.is_withheld
