"""A change to one scope as a plain value: what moves, what policy says, and what needs the user's word."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any

from pi_common.analysis.behaviour import Behaviour
from pi_common.declared import faults
from pi_common.manifest import check_keys
from pi_common.permissions import Permissions
from pi_host.packages.lock import Pin
from pi_host.packages.notes import Note
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.scopes.candidates import pinned_candidate
from pi_host.packages.scopes.files import ScopeFiles, ScopeState, Snapshot
from pi_host.packages.scopes.installation import Installation
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.decide import decide
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.records import record


@record
class Change:
    """One package that is added, removed or replaced."""

    old: Installation | None
    new: Installation | None

    @property
    def pin(self) -> Pin:
        """The new pin or, for a removal, the old one."""
        either = self.new or self.old
        assert either
        return either.pin

    @property
    def kind(self) -> str:
        """`install`, `update` or `remove`."""
        if not self.new:
            return "remove"
        return "update" if self.old else "install"

    def event(self, scope: ScopeFiles) -> dict[str, Any]:
        """Describe the change as the log and `--json` give it."""
        old, new = self.old and self.old.pin, self.new and self.new.pin
        return {
            "event": self.kind,
            "scope": str(scope.folder),
            "package": self.pin.name,
            "source": self.pin.id,
            **({"server": self.pin.server} if self.pin.server else {}),
            "old": old and (old.commit or old.release),
            "new": new and (new.commit or new.release),
            "signer": str(self.new.signer) if self.new and self.new.signer else None,
        }

    def __str__(self) -> str:
        server = self.pin.server and self.pin.server.rpartition("/")[2]
        return f"{self._in_words()}, for the MCP server {server}" if server else self._in_words()

    def _in_words(self) -> str:
        if self.old and self.new:
            was, now = self.old.pin.release, self.new.pin.release
            return f"~ {self.pin.name} {was} → {now}" if was != now else f"~ {self.pin.name} {now} (changed)"
        return f"{'+' if self.new else '-'} {self.pin.name} {self.pin.release}"


@record
class ConsentRequest:
    """A package that may not run until its user agrees."""

    node: GraphNode
    installation: Installation
    level: str
    reasons: Sequence[str] = ()  # what an update asks for; none for a package that is new
    news: Behaviour = Behaviour()  # what an update is seen to do, and the earlier release was not


@record
class Plan:
    """Everything that one change to a scope would do. Making one changes nothing but the store."""

    scope: ScopeFiles
    state: ScopeState  # as it is now
    after: Snapshot
    settings: Mapping[str, Any]  # the keys to rewrite
    writes_lock: bool
    changes: Sequence[Change]
    requests: Sequence[ConsentRequest] = ()
    new_signers: Sequence[tuple[Pin, Pin]] = ()  # as locked, and as it would be
    notes: Sequence[Note] = ()
    is_resolved: bool = False  # for this Python; a removal resolves nothing
    fetcher: Fetcher | None = None  # what made it, with the rules that it was held to; a removal has none
    servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # the entries to write in mcp.json
    heard: Mapping[str, Sequence[Finding]] = field(default_factory=dict)  # from sources, by release
    dropped_guards: Mapping[str, str] = field(default_factory=dict)  # a name -> why it would not guard
    failures: Sequence[PiError] = ()  # one for each entry that could not be resolved, and stays as it is
    pis_folders: Mapping[str, Path] = field(
        default_factory=dict
    )  # Pi's copy of each that is taken over, by id

    def decisions(self) -> list[dict[str, Any]]:
        """List what the user agrees to by carrying it out, for the log."""
        consents: list[dict[str, Any]] = [
            {
                "event": "consent",
                "package": i.pin.name,
                "source": i.spec,
                "signer": i.signer,
                "grant": i.grant,
            }
            for i in (request.installation for request in self.requests)
        ]
        signers = [
            {"event": "signer accepted", "package": new.name, "old": old.signer, "new": new.signer}
            for old, new in self.new_signers
        ]
        guards = [{"event": "guard dropped", "package": name} for name in self.dropped_guards]
        return [{**decision, "scope": self.scope.folder} for decision in (*consents, *signers, *guards)]

    def check_signers(self, accepted: Collection[str]) -> None:
        """Refuse a change of signer, unless the user has named that package. `--yes` is not enough."""
        for old, new in self.new_signers:
            if not {new.name, old.name, new.id} & set(accepted):
                now = f"signed by {new.signer}" if new.signer else "no signature by a known signer"
                raise PiError(
                    f"the signer of {new.name} has changed\n  {old.release}: signed by {old.signer}\n"
                    f"  {new.release}: {now}",
                    f"Nothing was changed. If its publisher confirms this, pass --accept-signer {new.name}",
                )

    def check_guards(self, accepted: Collection[str]) -> None:
        """Refuse to take a guard away, unless the user has named it. `--yes` is not enough."""
        for name, why in self.dropped_guards.items():
            if name not in accepted:
                raise PiError(
                    f"{name} would no longer guard tool calls: {why}",
                    f"Nothing was changed. To go on without its guard, pass --drop-guard {name}",
                )


def judge(
    node: GraphNode, fetcher: Fetcher, wanted: Permissions | None, earlier: Sequence[Installation] = ()
) -> tuple[Installation, str]:
    """Put a resolved package to the gate, and return what would be installed and its signer's level.

    `wanted` is what entries and bundles confine it to. `earlier` are the scope's installations of it so far.
    """
    signer = node.artefact.signer if node.artefact else None
    subject = fetcher.subject(node.source, node.pin, signer)
    facts = node.facts if node.pin.runtime else node.facts.without_scripts()
    # `check_plan` applies blockAdvisories, once it has asked what is known of these releases today.
    decision = decide(pinned_candidate(node.pin, subject, facts, wanted), fetcher.rules)
    refusal = decision.apart_from("blockAdvisories").refusal
    if refusal:
        doubt = f" ({node.artefact.doubt})" if node.artefact and node.artefact.doubt and not signer else ""
        raise PiError(refusal.message + doubt, refusal.hint or f"It is asked for as {node.demand.chain}")
    for terms in node.terms:
        check_keys(
            config := terms.get("config", {}),
            facts.settings or config,
            about := f"{terms['bundle']}: `config` of {node.pin.name}",
        )
        if wrong := faults(facts.settings, config):
            raise PiError(f"{about}: {'; '.join(wrong)}")
    has_settings = bool(facts.settings) and not node.pin.server
    installation = Installation(
        pin=node.pin,
        spec=node.source.spec,
        key=node.artefact.record.key if node.artefact else None,
        location=node.source.location if node.source.is_local else "",
        origins=list(subject.origins),
        signer=signer,
        members=sorted(node.members),
        needs=sorted(node.needs),
        grant=decision.grant,
        has_unknown_signer=bool(node.artefact and node.artefact.doubt and not signer),
        terms=node.terms,
        has_settings=has_settings,
        served_by=_served_by(node.pin, fetcher) if has_settings else "",
        registry=_npm_registry(node.pin, fetcher, earlier),
    )
    return installation, decision.level


def _served_by(pin: Pin, fetcher: Fetcher) -> str:
    if pin.id.startswith("npm:"):
        return redact(fetcher.npm.config.registry(pin.id.removeprefix("npm:")))
    index = pin.index and fetcher.python.indexes.named(pin.index)
    return index.url if index else ""


def _npm_registry(pin: Pin, fetcher: Fetcher, earlier: Sequence[Installation]) -> str:
    """Name the registry that a package belongs to. One that has not really moved keeps the name it had."""
    if not pin.id.startswith("npm:") or pin.server:
        return ""
    known = [old for old in earlier if old.registry]
    for old in known:
        if pin.files and old.pin.files == pin.files:
            return old.registry
    config = fetcher.npm.config
    registry = _served_by(pin, fetcher) if config.is_redirected(pin.id.removeprefix("npm:")) else "default"
    for old in known:
        if old.registry != registry:
            names_of_the_usual = {"default", redact(config.usual_registry())}
            if {old.registry, registry} == names_of_the_usual:
                return old.registry
    return registry


def asks_for(new: Installation, old: Installation) -> list[str]:
    """List the reasons why an earlier consent does not cover a new installation."""
    reasons = new.grant.beyond(old.grant)
    if old.signer and not old.signer.is_same(new.signer):
        reasons.append("another signer")
    if (old.pin.kind, old.pin.index, old.pin.library) != (new.pin.kind, new.pin.index, new.pin.library):
        reasons.append("another source")
    # They can point its secrets and servers elsewhere, or switch a guard off.
    reasons += [f"the terms of {terms['bundle']}" for terms in new.terms if terms not in old.terms]
    return reasons


def changes_between(old: Mapping[str, Installation], new: Mapping[str, Installation]) -> list[Change]:
    """List what differs between two sets of installations, packages before libraries."""
    changes = [
        Change(old.get(id_), new.get(id_))
        for id_ in old.keys() | new.keys()
        if id_ not in old
        or id_ not in new
        or (old[id_].key, old[id_].tree, old[id_].grant) != (new[id_].key, new[id_].tree, new[id_].grant)
        or [*old[id_].terms] != [*new[id_].terms]
    ]
    return sorted(changes, key=lambda change: (change.pin.library, change.pin.name, change.pin.id))


def changed_signers(
    nodes: Mapping[str, GraphNode], earlier: Sequence[Pin], fetcher: Fetcher
) -> list[tuple[Pin, Pin]]:
    """List each package whose signer would change, as its old pin and its new one.

    `earlier` holds the lock's pins and then the installed ones, which speak where the lock is silent.
    """
    first = {pin.id: pin for pin in reversed(earlier)}
    exact = {(pin.id, pin.release, pin.signer) for pin in earlier}
    return [
        (old, node.pin)
        for id_, node in nodes.items()
        if (old := first.get(id_)) and old.signer and not old.signer.is_same(node.pin.signer)
        if not (node.is_locked and (id_, node.pin.release, node.pin.signer) in exact)
        if not fetcher.lists_all(node.source, node.pin, [old.signer, node.pin.signer])
    ]
