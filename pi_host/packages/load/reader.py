"""Reading what one scope has installed, and putting each of its packages to the gate."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pi_common import code_kinds
from pi_common.layouts.interface import canonical
from pi_common.layouts.reading import read_folder
from pi_common.layouts.resources import KINDS
from pi_common.manifest import API
from pi_common.other_agents.known import MANIFESTS
from pi_common.permissions import AGENT_PERMISSIONS, Permissions
from pi_host.packages.load.server_pins import pins_of_server
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.lock import Pin, parse_lock, pins_for
from pi_host.packages.scopes.behaviour import inspector_of, inspector_of_folder
from pi_host.packages.scopes.candidates import pinned_candidate
from pi_host.packages.scopes.entries import Listed, confinements, read_entries
from pi_host.packages.scopes.files import ScopeFiles, ScopeState
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.scopes.standing_limits import limits_by_id, origins_of
from pi_host.packages.sources.host import PYTHON, applies, check_peer, check_python, parse_requirement
from pi_host.packages.sources.interface import Source
from pi_host.packages.store.artefacts import PackageStore
from pi_host.packages.store.marks import Watch
from pi_host.security.gate.candidate import Subject
from pi_host.security.gate.decide import decide
from pi_host.security.gate.decision import Decision
from pi_host.security.gate.grants import NOT_ENFORCED, Grant, wishes_in_words
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError, with_hint

_NOT_CONTENT = ("node_modules", "__pycache__", "venv")
_MANIFESTS = [file for file in MANIFESTS if file.startswith(".")]  # those in hidden folders
# To list a folder in the settings is to agree to its extensions. Its other code needs an install.
_AGREED_BY_LISTING = Grant(True, None, "in-process", code=frozenset([code_kinds.TYPESCRIPT]))


class ScopeReader:
    """Reads one scope's settings, lock and state, and puts each of its packages to the gate.

    With `server`, it reads that MCP server's pins in place of the packages'. `standing` is for `-e`: see
    `standing_limits`.
    """

    def __init__(
        self,
        scope: ScopeFiles,
        rules: Rules,
        watch: Watch,
        state: ScopeState | None = None,
        *,
        server: str | None = None,
        standing: Mapping[str, Permissions] | None = None,
    ) -> None:
        watch.see([scope.state_path, scope.settings_path, scope.lock_path])
        self._scope, self._rules, self._watch = scope, rules, watch
        self._state = state or scope.state()
        self._installed = installations(self._state.now, server)
        self._store = PackageStore(scope.places)
        self._seen: dict[str, PackageStatus] = {}
        self._locked: dict[str, list[Pin]] = {}
        self._lock_problem = None
        self.listed = read_entries(state.now.entries if state else scope.entries(self._state), scope)
        self._confined = confinements(
            self.listed,
            [item.pin for item in self._installed.values()],
            {id_: item.terms for id_, item in self._installed.items()},
            limits_by_id(standing or {}, origins_of(self.listed, self._installed)),
        )
        try:
            text = state.now.lock if state else scope.lock_text(self._state)
            pins = (
                pins_of_server(scope, text, server) if server else pins_for(parse_lock(text, scope.lock_path))
            )
            for pin in pins:
                self._locked.setdefault(pin.id, []).append(pin)
        except PiError as error:
            self._lock_problem = error

    def packages(self) -> list[PackageStatus]:
        """List the packages that the entries ask for, and then those that they bring."""
        found: dict[str, PackageStatus] = {}
        for item in self.listed:
            if not item.is_delta and (status := self._requested(item)).origin not in found:
                status.root = item
                found[status.origin] = status
        pending = list(found.values())
        for status in pending:
            is_unread = status.problem and not status.facts.is_package
            if status.installation and not is_unread and not status.is_recalled:
                for member in map(self._status, (*status.installation.members, *status.installation.needs)):
                    if member.origin not in found:
                        member.root = status.root
                        found[member.origin] = member
                        pending.append(member)
        packages = [s for s in pending if not (s.installation and s.installation.pin.library)]
        for status in packages:
            status.members = [each.name for each in self._reached(status, lambda item: item.members)]
        required = self._rules.required_with((each.name, each.members) for each in packages)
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
        """Read a folder that was listed by hand, which needs no install."""
        status = PackageStatus(
            source.name, source.spec, self._scope.name, source.origin, top=Path(source.location)
        )
        try:
            self._read_folder(status)
            agreed = None if self._scope.name == "temporary" else _AGREED_BY_LISTING
            subject = Subject(status.name, status.version, [source.origin])
            self._judge(status, Pin(status.name, source.id), subject, agreed)
            if status.grant and status.grant.unenforced:
                raise PiError(f"its permissions are {NOT_ENFORCED}", "Run `pi install` to agree to that.")
        except PiError as error:
            status.problem = with_hint(error)
        return status

    def _keep_whole(self, status: PackageStatus, required: Collection[str]) -> None:
        """Undo the filters and limits on a required package, except those of a required bundle."""
        status.terms = [terms for terms in status.terms if terms["bundle"] in required]
        if status.name in self._rules.required:
            status.terms = [{"config": terms.get("config", {})} for terms in status.terms]
        if not (status.candidate and status.grant and status.grant.permissions and status.facts.has_code):
            return
        theirs = {
            id_: [terms for terms in item.terms if terms["bundle"] in required]
            for id_, item in self._installed.items()
        }
        confined = confinements([], [item.pin for item in self._installed.values()], theirs)
        wanted = confined.get(status.installation.pin.id) if status.installation else None
        meant = decide(status.candidate._replace(confined_to=wanted), self._rules).grant.permissions
        if (
            lost := {*(meant.agent if meant else AGENT_PERMISSIONS)}
            - status.grant.permissions.agent_in_effect
        ):
            words = " ".join(f"agent={each}" for each in sorted(lost))
            status.problem = status.problem or (
                "policy requires it, and the settings or a bundle confine it to less of the agent. "
                f"Run `pi grant{self._scope.flag} {status.name} {words}`."
            )

    def _requested(self, item: Listed) -> PackageStatus:
        source = item.source
        if source is None:
            assert item.problem
            return PackageStatus(
                item.spec, item.spec, self._scope.name, item.spec, problem=with_hint(item.problem)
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
                self._judge(status, item.pin, item.subject._replace(name=status.name), item.grant)
            except PiError as error:
                status.problem = with_hint(error)
        return self._seen[id_]

    def read_stored(self, status: PackageStatus, item: Installation, key: str) -> None:
        """Fill in a status from the store. Raises unless the files there are those that the lock names."""
        if self._lock_problem:
            raise self._lock_problem
        if not any(
            pin.same_content(item.pin)
            and pin.digest == item.pin.digest
            and (pin.same_tree(item.pin) or not item.pin.has_tree)
            for pin in self._locked.get(item.pin.id, ())
        ):
            raise PiError(f"what is installed is not what {self._scope.lock_path} holds", "Run `pi install`.")
        status.is_as_locked = True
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
        source_name = status.top.name if status.installation and status.facts.plugin else status.name
        status.name = status.facts.known_as(source_name, status.name if status.installation else None)
        status.digest = f"stat:{hashlib.sha256(repr((str(status.top), marks)).encode()).hexdigest()}"
        if not status.facts.is_package:
            raise PiError(f"{status.top} holds no extension, skill, prompt or theme")
        status.whole = status.facts
        if not status.has_all_members:
            status.remark = "some of the packages that it lists are not installed. Run `pi install`."

    def _judge(self, status: PackageStatus, pin: Pin, subject: Subject, agreed: Grant | None) -> None:
        """Put a package that has been read to the gate, and raise if it may not load."""
        unreadable = status.facts.unreadable
        if unreadable and agreed and agreed.commands:  # a guard may be among what it had
            raise PiError(str(unreadable))
        if status.facts.api > API:
            raise PiError(f"it is written for extension api {status.facts.api}", "Upgrade pi-host.")

        item = status.installation
        candidate = pinned_candidate(pin, subject, status.facts, self._confined.get(pin.id))
        status.candidate = candidate._replace(
            is_locked=candidate.is_locked and self._scope.name != "temporary",
            is_users_own=self._scope.name == "user",
            inspect=inspector_of(item) if item and item.key else inspector_of_folder(status.top),
        )
        decision = decide(status.candidate, self._rules, agreed)
        _leave_out(status, decision.withheld)
        status.is_recalled = decision.refusal_by("blockAdvisories") is not None
        if not decision.refusal:
            status.level, status.grant, status.heard = decision.level, decision.grant, decision.heard
            status.leeway = decision.leeway
        raise_unless_allowed(decision)
        self._check_dependencies(status)

    def _check_dependencies(self, status: PackageStatus) -> None:
        """Raise unless this Python, and the libraries that are installed for it, are those that it needs."""
        facts = status.facts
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
        """List all that a package's links lead to, however indirectly."""
        ids = list(links(status.installation) if status.installation else ())
        for id_ in ids:
            ids += [each for each in links(self._installed[id_]) if each not in ids]
        return [each for each in map(self._status, ids) if each is not status]


def raise_unless_allowed(decision: Decision) -> None:
    """Raise if the gate refuses something, or wants a consent for which nobody can be asked now."""
    decision.raise_if_refused()
    if decision.asks:
        raise PiError(f"it now asks for {wishes_in_words(decision.asks)}", "Run `pi install` to review that.")


def _leave_out(status: PackageStatus, withheld: frozenset[str]) -> None:
    """Take out of a package the kinds of code that wait for consent. The rest of it loads as it did."""
    if code_kinds.TYPESCRIPT in withheld:
        status.unrun, status.facts = status.facts.scripts, status.facts.without_scripts()
        status.remark = "its TypeScript does not run until you agree to that. Run `pi install`."
    commands = withheld - {code_kinds.TYPESCRIPT}
    if commands:
        status.facts = status.facts.running_only(status.facts.runs - commands)
        words = ", ".join(code_kinds.in_words(commands))
        status.remark = f"its {words} do not run until you agree to that. Run `pi install`."


def _paths(top: Path) -> Iterable[str]:
    """List the paths that a folder's fingerprint covers: all but hidden folders and those that tools fill."""
    yield str(top)
    seen = set()
    for folder, folders, files in os.walk(top, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen
        seen.add(real)
        folders[:] = sorted(
            name for name in folders if is_new and name[0] != "." and name not in _NOT_CONTENT
        )
        yield from (f"{folder}/{name}" for name in (*folders, *sorted(files)))
