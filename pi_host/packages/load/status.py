"""How each package of a scope stands right now: what it would load, or why it may not."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pi_common import code_kinds
from pi_common.layouts.interface import Contents, canonical
from pi_common.layouts.patterns import adjust, select
from pi_common.layouts.reading import UNREADABLE, read_folder
from pi_common.layouts.resources import KINDS, Kind
from pi_common.manifest import API
from pi_common.permissions import AGENT_PERMISSIONS, Permissions
from pi_host.packages.lock import Pin, parse_lock, pins_for
from pi_host.packages.modules import modules_of
from pi_host.packages.node.runtime import NAME, runtime_modules
from pi_host.packages.scopes.entries import Listed, confinements, entry_key, read_entries
from pi_host.packages.scopes.files import Entry, ScopeFiles, State
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.sources.host import PYTHON, applies, check_peer, check_python, parse_requirement
from pi_host.packages.sources.interface import Source
from pi_host.packages.store.artefacts import Store
from pi_host.packages.store.marks import Watch
from pi_host.security.audit.findings import Finding
from pi_host.security.audit.recall import Recalls, check_recall
from pi_host.security.gate.grants import NOT_ENFORCED, Grant, grant_of, wishes_in_words
from pi_host.security.policy.combined import Policy, Subject, Verdict, judge_modules
from pi_sdk.errors import PiError

_NOT_CONTENT = ("node_modules", "__pycache__", "venv")
_MANIFESTS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json")  # in hidden folders


@dataclass
class PackageStatus:
    """One package or library. It may load if it has no problem."""

    name: str
    spec: str
    scope: str
    origin: str
    installation: Installation | None = None
    top: Path = Path()
    facts: Contents = field(default_factory=Contents)
    whole: Contents | None = None  # as it was read, before any part was held back; None if it was not read
    is_as_locked: bool = False  # what is installed is what the settings and the lock ask for
    digest: str = ""
    level: str = "untrusted"
    grant: Grant | None = None
    problem: str | None = None
    unrun: Sequence[str] = ()  # its TypeScript, where that was installed before it could run
    verdict: Verdict | None = None
    is_grantable: bool = False  # the settings alone say what it may touch
    is_required: bool = False  # by policy, so no filter applies
    terms: Sequence[Mapping[str, Any]] = ()  # those of its bundles that hold
    remark: str | None = None  # worth a warning, though it loads
    heard: Sequence[Finding] = ()  # against it and its libraries
    notes: list[str] = field(default_factory=list)  # for `pi list` alone
    libraries: Sequence["PackageStatus"] = ()  # the Python distributions that it needs, however indirectly
    members: Sequence[str] = ()  # the names of the packages that it brings, however indirectly
    root: Listed | None = None  # the entry that it is there for
    resources: dict[Kind, list[Path]] = field(default_factory=dict)  # those that are switched on

    @property
    def version(self) -> str | None:
        return (self.installation and self.installation.pin.version) or self.facts.version

    @property
    def identity(self) -> str:
        """What its data folder belongs to."""
        return self.installation.identity if self.installation else self.origin

    @property
    def is_read(self) -> bool:
        return self.whole is not None or self.is_as_locked

    @property
    def has_all_members(self) -> bool:
        """False for a local bundle that has come to list packages which are not installed."""
        if self.installation and self.installation.key:
            return True
        return len(self.facts.packages) <= len(self.installation.members if self.installation else ())

    @property
    def warning(self) -> str | None:
        heard = [f"{each.package}: {each}" for each in self.heard[:5]]
        return "; ".join(filter(None, [self.remark, *heard])) or None

    @property
    def entry(self) -> str:
        return entry_key(self.root) if self.root else self.origin

    @property
    def folder(self) -> Path:
        return self.path(self.facts.root)

    def offered(self, kind: Kind) -> list[Path]:
        """An entry-point module is switched on and off like any extension, by its file."""
        modules = self.facts.modules.values() if kind == "extensions" else ()
        return [self.path(file) for file in (*modules, *self.facts.resources.get(kind, ()))]

    def path(self, file: str) -> Path:
        return Path(os.path.normpath(f"{self.top}/{file}"))

    def filter(self, entry: Entry, *, as_delta: bool = False) -> None:
        filters = entry if isinstance(entry, dict) and not self.is_required else {}
        for kind in KINDS:
            files, patterns = self.offered(kind), filters.get(kind)
            if filters.get("autoload") is False:
                files = adjust(files, self.resources[kind] if as_delta else [], patterns or [], self.folder)
            elif patterns is not None:
                files = select(files, patterns, self.folder) if patterns else []
            if not as_delta:
                forced = adjust(files, [], [each for each in patterns or () if each[:1] == "+"], self.folder)
                for theirs in (terms[kind] for terms in self.terms if kind in terms):
                    kept = {*forced, *(select(files, theirs, self.folder) if theirs else ())}
                    files = [file for file in files if file in kept]
            self.resources[kind] = files


class ScopeReader:
    def __init__(
        self,
        scope: ScopeFiles,
        policy: Policy,
        watch: Watch,
        state: State | None = None,
        *,
        server: str | None = None,
    ) -> None:
        watch.see([scope.state_path, scope.settings_path, scope.lock_path])
        self._scope, self._policy, self._watch = scope, policy, watch
        self._state = state or scope.state()
        self._installed = installations(self._state.now, server)
        self._store, self._recalls = Store(scope.places), Recalls(scope.places)
        watch.see([self._recalls.path])
        self._seen: dict[str, PackageStatus] = {}
        self._locked: dict[str, list[Pin]] = {}
        self._lock_problem = None
        self.listed = read_entries(state.now.entries if state else scope.entries(self._state), scope)
        self._confined = confinements(
            self.listed,
            [item.pin for item in self._installed.values()],
            {id_: item.terms for id_, item in self._installed.items()},
        )
        try:
            text = state.now.lock if state else scope.lock_text(self._state)
            for pin in pins_for(parse_lock(text, scope.lock_path), server):
                self._locked.setdefault(pin.id, []).append(pin)
        except PiError as error:
            self._lock_problem = error

    def packages(self) -> list[PackageStatus]:
        """The packages that the entries ask for, then those that they bring."""
        found: dict[str, PackageStatus] = {}
        for item in self.listed:
            if not item.is_delta and (status := self._requested(item)).origin not in found:
                status.root = item
                found[status.origin] = status
        pending = list(found.values())
        for status in pending:
            if status.installation and not (status.problem and not status.facts.is_package):
                for member in map(self._status, (*status.installation.members, *status.installation.needs)):
                    if member.origin not in found:
                        member.root = status.root
                        found[member.origin] = member
                        pending.append(member)
        packages = [s for s in pending if not (s.installation and s.installation.pin.library)]
        for status in packages:
            status.members = [each.name for each in self._reached(status, lambda item: item.members)]
        required = self._policy.required_with((each.name, each.members) for each in packages)
        for status in packages:
            status.is_required = status.name in required
            status.terms = status.installation.terms if status.installation else ()
            if status.is_required:
                self._keep_whole(status, required)
            status.filter(status.root.entry if status.root else "")
            status.libraries = self._reached(status, lambda item: item.needs)
            if broken := next((library for library in status.libraries if library.problem), None):
                status.problem = status.problem or f"its dependency {broken.name}: {broken.problem}"
            remarks = [each.remark for each in (status, *status.libraries) if each.remark]
            status.remark = "; ".join(remarks) or None
            status.heard = list(dict.fromkeys(f for each in (status, *status.libraries) for f in each.heard))
        return packages

    def folder(self, source: Source) -> PackageStatus:
        """A folder that was listed by hand, which needs no install."""
        status = PackageStatus(
            source.name, source.spec, self._scope.name, source.origin, top=Path(source.location)
        )
        try:
            self._read_folder(status)
            if self._scope.name != "temporary":
                _hold_back(status, frozenset())
            self._judge(
                status, Subject(status.name, status.version, [source.origin]), self._confined.get(source.id)
            )
            if status.grant and status.grant.unenforced:
                raise PiError(f"its permissions are {NOT_ENFORCED}", "Run `pi install` to agree to that.")
        except PiError as error:
            status.problem = _one_line(error)
        return status

    def _keep_whole(self, status: PackageStatus, required: Collection[str]) -> None:
        """Of what policy requires, only a bundle that it requires may leave a part or a hook out."""
        status.terms = [terms for terms in status.terms if terms["bundle"] in required]
        if status.name in self._policy.required:
            status.terms = [{"config": terms.get("config", {})} for terms in status.terms]
        if not (status.verdict and status.grant and status.grant.permissions and status.facts.has_code):
            return
        theirs = {
            id_: [terms for terms in item.terms if terms["bundle"] in required]
            for id_, item in self._installed.items()
        }
        confined = confinements([], [item.pin for item in self._installed.values()], theirs)
        wanted = confined.get(status.installation.pin.id) if status.installation else None
        meant = grant_of(status.name, status.facts, status.verdict, wanted).permissions
        if lost := {*(meant.agent if meant else AGENT_PERMISSIONS)} - {*status.grant.permissions.agent}:
            words = " ".join(f"agent={each}" for each in sorted(lost))
            status.problem = status.problem or (
                "policy requires it, and the settings or a bundle confine it to less of the agent. "
                f"Run `pi grant{self._scope.flag} {status.name} {words}`."
            )

    def _requested(self, item: Listed) -> PackageStatus:
        source = item.source
        if source is None:
            return PackageStatus(
                item.spec, item.spec, self._scope.name, item.spec, problem=_one_line(item.problem)
            )
        installed = self._installed.get(source.id)
        if installed and installed.pin.requested == source.portable:
            if source.loads_in_place:  # `~` may have moved since
                self._installed[source.id] = replace(installed, location=source.location)
            return self._status(source.id)
        if source.loads_in_place:
            return self.folder(source)
        problem = "it is not installed. Run `pi install`."
        return PackageStatus(source.name, source.spec, self._scope.name, source.origin, problem=problem)

    def _status(self, id_: str) -> PackageStatus:
        if id_ not in self._seen:
            item = self._installed[id_]
            status = PackageStatus(item.pin.name, item.spec, self._scope.name, item.origins[0], item)
            self._seen[id_] = status
            try:
                if item.key:
                    self.read_stored(status, item, item.key)
                else:
                    status.top, status.is_as_locked = Path(item.location), True
                    self._read_folder(status)
                if status.facts.scripts and code_kinds.TYPESCRIPT not in item.grant.code:
                    status.unrun, status.facts = status.facts.scripts, status.facts.without_scripts()
                    status.remark = "its TypeScript does not run until you agree to that. Run `pi install`."
                _hold_back(status, item.grant.commands)
                self._judge(status, item.subject._replace(name=status.name), self._confined.get(id_))
                judge_modules(self._policy, modules_of(item.pin.modules), "it")
                is_users_word = status.is_grantable and self._scope.name == "user" and item.grant.has_code
                if status.grant and not is_users_word and (more := status.grant.beyond(item.grant)):
                    raise PiError(
                        f"it now asks for {wishes_in_words(more)}", "Run `pi install` to review that."
                    )
            except PiError as error:
                status.problem = _one_line(error)
        return self._seen[id_]

    def read_stored(self, status: PackageStatus, item: Installation, key: str) -> None:
        if self._lock_problem:
            raise self._lock_problem
        if not any(
            pin.same_content(item.pin)
            and pin.digest == item.pin.digest
            and (pin.modules == item.pin.modules or not (item.pin.runtime or item.pin.server))
            for pin in self._locked.get(item.pin.id, ())
        ):
            raise PiError(f"what is installed is not what {self._scope.lock_path} holds", "Run `pi install`.")
        status.is_as_locked = True
        heard = self._recalls.against(item.pin.releases)
        check_recall(self._policy, item.pin.name, heard)
        status.heard = heard
        status.top = self._store.tree(item.tree or key)
        record = self._store.intact(item.tree or key)
        if record is None or (not item.tree and item.pin.digest not in (None, record.digest)):
            self._watch.is_reliable = False  # a repair made for another scope must be noticed
            if not status.top.exists():
                raise PiError("its files are missing", "Run `pi install`.")
            raise PiError(
                "its files have changed since install", "`pi verify` lists them; `pi install` restores them."
            )
        self._watch.marks.update(
            zip((f"{status.top}{path}" for path in record.paths), record.marks, strict=True)
        )
        status.facts, status.whole, status.digest = record.facts, record.facts, record.digest
        is_pure = len(item.pin.files) == 1 and next(iter(item.pin.files)).endswith("py3-none-any.whl")
        if self._state.python != PYTHON and item.pin.id.startswith("pypi:") and not is_pure:
            raise PiError("it was installed for another version of Python", "Run `pi install`.")

    def _read_folder(self, status: PackageStatus) -> None:
        marks = self._watch.see([*_paths(status.top), *(f"{status.top}/{name}" for name in _MANIFESTS)])
        status.facts = read_folder(status.top)
        marks += self._watch.see(
            path for kind in KINDS for file in status.offered(kind) for path in (file, file.parent)
        )
        status.name = status.facts.name or status.name
        status.digest = f"stat:{hashlib.sha256(repr((str(status.top), marks)).encode()).hexdigest()}"
        if not status.facts.is_package:
            raise PiError(f"{status.top} holds no extension, skill, prompt or theme")
        status.whole = status.facts
        if not status.has_all_members:
            status.remark = "some of the packages that it lists are not installed. Run `pi install`."

    def _judge(self, status: PackageStatus, subject: Subject, wanted: Permissions | None) -> None:
        facts = status.facts
        if facts.api > API:
            raise PiError(f"it is written for extension api {facts.api}", "Upgrade pi-host.")
        verdict = self._policy.judge(subject)
        if facts.has_code and (
            status.scope == "temporary" or not (status.installation and status.installation.key)
        ):
            self._policy.check_managed(status.name)
        status.level, status.verdict = verdict.level, verdict
        status.grant = grant_of(status.name, facts, verdict, wanted)
        status.is_grantable = wanted is not None and facts.permissions is None and not verdict.limits
        judge_modules(self._policy, runtime_modules() if facts.scripts else (), NAME)
        check_python(facts.requires_python, "it")
        needs = [self._installed[id_].pin for id_ in status.installation.needs] if status.installation else []
        versions = {pin.name: pin.version for pin in needs}
        for requirement in (
            parse_requirement(text, "it") for text in facts.requires if "extra ==" not in text
        ):
            name = canonical(requirement.name)
            if applies(requirement) and not check_peer(requirement, "it"):
                version = versions.get(name)
                if name not in versions or (
                    version and not requirement.specifier.contains(version, prereleases=True)
                ):
                    raise PiError(f"its dependency {requirement} is not installed", "Run `pi install`.")

    def _reached(
        self, status: PackageStatus, links: Callable[[Installation], Sequence[str]]
    ) -> list[PackageStatus]:
        """All that its links lead to, however indirectly."""
        ids = list(links(status.installation) if status.installation else ())
        for id_ in ids:
            ids += [each for each in links(self._installed[id_]) if each not in ids]
        return [each for each in map(self._status, ids) if each is not status]


def _hold_back(status: PackageStatus, agreed: frozenset[str]) -> None:
    """Hooks, servers and shell lines wait for consent. The rest of it loads as it did."""
    facts = status.facts
    if agreed and (broken := [part for part in facts.left_out if part.startswith(UNREADABLE)]):
        raise PiError(broken[0])
    if new := code_kinds.in_words(facts.runs - agreed):
        status.facts = facts.running_only(agreed)
        status.remark = f"its {', '.join(new)} do not run until you agree to that. Run `pi install`."


def _paths(top: Path) -> Iterable[str]:
    """What a folder's fingerprint covers: all but hidden folders and those that tools fill."""
    yield str(top)
    seen = set()
    for folder, folders, files in os.walk(top, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen
        seen.add(real)
        folders[:] = sorted(
            name for name in folders if is_new and name[0] != "." and name not in _NOT_CONTENT
        )
        yield from (f"{folder}/{name}" for name in (*folders, *sorted(files)))


def _one_line(error: PiError | None) -> str:
    return f"{error.message}. {error.hint}" if error and error.hint else str(error)
