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
from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.resolve.locked_signer import is_signed_again
from pi_host.packages.resolve.refusals import ReleaseRefused, with_bringers
from pi_host.packages.scopes.candidates import pinned_candidate
from pi_host.packages.scopes.files import ScopeFiles, ScopeState, Snapshot
from pi_host.packages.scopes.installation import Installation, all_installations, installations
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.decide import decide
from pi_host.security.gate.decision import Decision, Refused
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
class HeldRelease:
    """A release that an update passes over, and the refusal that is the reason."""

    pin: Pin
    why: str
    remedy: str | None

    def event(self, scope: ScopeFiles) -> dict[str, Any]:
        """Describe it as `--json` gives it."""
        return {
            "scope": str(scope.folder),
            "package": self.pin.name,
            "source": self.pin.id,
            "server": self.pin.server,
            "release": self.pin.commit or self.pin.release,
            "reason": self.why,
            "remedy": self.remedy,
        }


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
    held: Sequence[HeldRelease] = ()
    left_alone: Mapping[str, PiError] = field(default_factory=dict)  # by slot: see `Bystanders`
    signed_again: Sequence[tuple[Pin, Pin]] = ()  # as for `new_signers`, but the bytes are the same

    def notes_on_held(self) -> list[Note]:
        """Word one warning for each refusal, naming the releases that it holds back."""
        by_refusal: dict[tuple[str, str | None], list[str]] = {}
        for each in self.held:
            by_refusal.setdefault((each.why, each.remedy), []).append(f"{each.pin.name} {each.pin.release}")
        return [
            warning(f"held back {', '.join(dict.fromkeys(releases))}: {PiError(*refusal)}")
            for refusal, releases in by_refusal.items()
        ]

    def refusing(self, pin: Pin, cause: PiError) -> ReleaseRefused:
        """Make the error for one of its releases that is refused."""
        pins = [item.pin for item in all_installations(self.after).values()]
        return ReleaseRefused(cause, with_bringers(pin, pins))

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
        signers += [
            {"event": "signed again", "package": new.name, "old": old.signer, "new": new.signer}
            for old, new in self.signed_again
        ]
        guards = [{"event": "guard dropped", "package": name} for name in self.dropped_guards]
        return [{**decision, "scope": self.scope.folder} for decision in (*consents, *signers, *guards)]

    def check_signers(self, accepted: Collection[str]) -> None:
        """Refuse a change of signer, unless the user has named that package. `--yes` is not enough."""
        for old, new in self.new_signers:
            if not {new.name, old.name, new.id} & set(accepted):
                now = f"signed by {new.signer}" if new.signer else "no signature by a known signer"
                cause = PiError(
                    f"the signer of {new.name} has changed\n  {old.release}: signed by {old.signer}\n"
                    f"  {new.release}: {now}",
                    f"If its publisher confirms this, pass --accept-signer {new.name}",
                )
                raise self.refusing(new, cause)

    def check_guards(self, accepted: Collection[str]) -> None:
        """Refuse to take a guard away, unless the user has named it. `--yes` is not enough."""
        for name, why in self.dropped_guards.items():
            if name not in accepted:
                cause = PiError(
                    f"{name} would no longer guard tool calls: {why}",
                    f"To go on without its guard, pass --drop-guard {name}",
                )
                was, now = installations(self.state.now), installations(self.after)
                guards = [item.pin for item in was.values() if item.pin.name == name]
                earlier = [
                    pin for each in guards for pin in with_bringers(each, (i.pin for i in was.values()))
                ]
                suspects = [now[pin.id].pin for pin in earlier if pin.id in now]
                raise ReleaseRefused(cause, suspects, is_of_release=False)


def judge(
    node: GraphNode, fetcher: Fetcher, wanted: Permissions | None, earlier: Sequence[Installation] = ()
) -> tuple[Installation, str]:
    """Put a resolved package to the gate, and return what would be installed and its signer's level.

    `wanted` is what entries and bundles confine it to. `earlier` are the scope's installations of it so far.
    """
    installation, decision = assess(node, fetcher, wanted, earlier)
    # `check_plan` applies blockAdvisories, once it has asked what is known of these releases today.
    if refusal := decision.apart_from("blockAdvisories").refusal:
        raise _explained(refusal, node, installation, fetcher)
    facts = node.facts
    for terms in node.terms:
        check_keys(
            config := terms.get("config", {}),
            facts.settings or config,
            about := f"{terms['bundle']}: `config` of {node.pin.name}",
        )
        if wrong := faults(facts.settings, config):
            raise PiError(f"{about}: {'; '.join(wrong)}")
    return installation, decision.level


def _explained(refusal: Refused, node: GraphNode, item: Installation, fetcher: Fetcher) -> Refused:
    """Add to a refusal what the gate does not know: how the package is asked for, and its locked signer."""
    doubt = f" ({node.artefact.doubt})" if node.artefact and item.has_unknown_signer else ""
    hints = [refusal.hint] if refusal.hint else []
    if node.is_locked and fetcher.rules.passes_over_signer_of(item.subject._replace(signer=node.pin.signer)):
        name = node.pin.name
        hints.append(
            f"The lock names {node.pin.signer}, which policy does not list for it, so moving on to another "
            f"signer takes `pi update {name} --accept-signer {name}`."
        )
    if node.demand.parent or not hints:
        hints.append(f"It is asked for as {node.demand.chain}")
    return Refused(refusal.rule, refusal.message + doubt, " ".join(hints))


def assess(
    node: GraphNode, fetcher: Fetcher, wanted: Permissions | None, earlier: Sequence[Installation] = ()
) -> tuple[Installation, Decision]:
    """Return what a resolved package would be installed as, and the gate's decision, which may refuse it."""
    signer = node.artefact.signer if node.artefact else None
    subject = fetcher.subject(node.source, node.pin, signer)
    facts = node.facts if node.pin.runtime else node.facts.without_scripts()
    decision = decide(pinned_candidate(node.pin, subject, facts, wanted), fetcher.rules)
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
    return installation, decision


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
    has_same_files = new.key is not None and new.key == old.key
    if old.signer and not old.signer.is_same(new.signer) and not has_same_files:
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
        if not _is_listed_move(old, node, fetcher)
    ]


def _is_listed_move(old: Pin, node: GraphNode, fetcher: Fetcher) -> bool:
    """Say whether policy lists both a package's new signer and a signer of the release that it had."""
    if not fetcher.lists_all(node.source, node.pin, [node.pin.signer]):
        return False
    if fetcher.lists_all(node.source, node.pin, [old.signer]) or old.same_content(node.pin):
        return True
    return old.kind == node.pin.kind and is_signed_again(node.source, old, fetcher)


def signed_again(locked: Sequence[Pin], pins: Sequence[Pin]) -> list[tuple[Pin, Pin]]:
    """List each release that keeps its bytes and gets another signer, as its old pin and its new."""
    signed = {pin.slot: pin for pin in locked if pin.signer}
    pairs = [(signed[pin.slot], pin) for pin in pins if pin.slot in signed and pin.signer]
    return [(old, new) for old, new in pairs if old.same_content(new) and old.signer != new.signer]
