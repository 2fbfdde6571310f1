"""The servers' part of a plan. Each goes through the resolver and policy as a scope of its own would."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pi_host.packages.lock import Pin, pins_for
from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.bystanders import Bystanders
from pi_host.packages.resolve.fetcher import Fetcher, naming
from pi_host.packages.resolve.graph import Conflict, GraphNode
from pi_host.packages.resolve.holds import Holds, holds_for
from pi_host.packages.resolve.plan import ConsentRequest, changed_signers, judge
from pi_host.packages.resolve.refusals import ReleaseRefused, with_bringers
from pi_host.packages.resolve.resolver import Resolution, Resolver, StaleLock, check_agreement
from pi_host.packages.resolve.scripts import notes_on_scripts, with_modules
from pi_host.packages.scopes.behaviour import of_unlocked_server
from pi_host.packages.scopes.candidates import unlocked_server_candidate
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.scopes.programs import command_line
from pi_host.packages.scopes.servers import ServerEntry
from pi_host.packages.sources.interface import RuledOut
from pi_host.security.gate.decide import decide
from pi_host.security.gate.decision import Refused
from pi_sdk.errors import PiError


@dataclass
class ServersPlan:
    """Gathers the pins, installations and requests of a scope's MCP servers, one server at a time."""

    fetcher: Fetcher
    locked: Sequence[Pin]  # of all servers
    installed: Mapping[str, Installation]  # by slot
    frozen: bool
    bystanders: Bystanders
    holds: Holds
    owners: Sequence[Pin]  # the scope's packages, any of which may bring a server
    pins: list[Pin] = field(default_factory=list)
    after: dict[str, Installation] = field(default_factory=dict)
    judged: list[ConsentRequest] = field(default_factory=list)  # whether or not it was agreed to before
    new_signers: list[tuple[Pin, Pin]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def keep(self, key: str) -> None:
        """Leave a server as it is."""
        self.pins += (pins := pins_for(self.locked, key))
        self.after |= {pin.slot: self.installed[pin.slot] for pin in pins if pin.slot in self.installed}

    def add(self, entry: ServerEntry, unlocked: Collection[str], *, is_named: bool = False) -> None:
        """Lock and judge one server. One that was never locked, and cannot be, goes on as it was."""
        old = pins_for(self.locked, entry.key)
        if is_named and not entry.download:
            decide(unlocked_server_candidate(entry), self.fetcher.rules).raise_if_refused()
            for found in of_unlocked_server(entry, self.fetcher.places.cwd).suspicions:
                self.notes.append(warning(f"the MCP server {entry.name}: {found.reason}"))
        if not entry.download:
            return self._check_frozen(entry, old, [])
        try:
            if self.frozen and not old:
                raise PiError("the lock lacks it")
            resolution = self._resolve(
                entry, old, may_move=bool({f"mcp:{entry.key}", entry.owner} & {*unlocked})
            )
        except PiError as error:
            is_ruled_out = isinstance(error, Refused | RuledOut)
            kind = Conflict if isinstance(error, Conflict) else PiError
            named = kind(f"the MCP server {entry.name}: {error.message}", error.hint)
            if isinstance(error, ReleaseRefused):
                suspects = [replace(pin, server=entry.key) for pin in error.suspects]
                for owner in (pin for pin in self.owners if pin.id == entry.owner):
                    suspects += with_bringers(owner, self.owners)
                raise ReleaseRefused(named, suspects, is_of_release=False) from None
            if old or is_ruled_out or (not self.frozen and self._must_be_locked(entry)):
                raise named from None
            return self.notes.append(warning(f"the MCP server {entry.name} is not locked: {error.message}"))
        main = entry.download.sources[0].id
        pins = [self._of_server(pin, entry, main) for pin in resolution.pins]
        self._check_frozen(entry, old, pins)
        self.pins += pins
        for node in resolution.nodes.values():
            node.pin = next(pin for pin in pins if (pin.id, pin.version) == (node.pin.id, node.pin.version))
            self._install(node, entry)
        self.new_signers += changed_signers(resolution.nodes, old, self.fetcher)
        return None

    def _must_be_locked(self, entry: ServerEntry) -> bool:
        """Say whether policy has a rule on releases, which a server that downloads itself would get round."""
        decision = decide(unlocked_server_candidate(entry), self.fetcher.rules)
        return (
            decision.refusal_by("mirror", "minReleaseAgeDays", "blockAdvisories", "blockFindings") is not None
        )

    def _resolve(self, entry: ServerEntry, old: Sequence[Pin], *, may_move: bool) -> Resolution:
        assert entry.download
        signers = {item.key: item.signer for item in self.installed.values() if item.key and item.signer}
        if may_move and old:
            self.fetcher.network.require("an update")
        moving = {pin.id for pin in old if may_move}
        holds = holds_for(self.holds, entry.key)
        resolver = Resolver(
            self.fetcher, old, signers, unlocked=moving, frozen=self.frozen, alone=True, holds=holds
        )
        resolution = resolver.resolve(entry.download.sources)
        nodes = sorted(resolution.nodes.values(), key=lambda node: node.source != entry.download.sources[0])  # type: ignore[union-attr]
        trees = [self.fetcher.store.tree(node.artefact.record.key) for node in nodes if node.artefact]
        command_line(entry.download, trees, Path())  # so that one with no such program is not locked
        return resolution

    def _of_server(self, pin: Pin, entry: ServerEntry, main: str) -> Pin:
        """Mark a pin as a server's.

        A package's server counts as a library, as that package's consent covers it.
        """
        return replace(pin, server=entry.key, library=pin.id != main or bool(entry.owner), runtime=None)

    def _install(self, node: GraphNode, entry: ServerEntry) -> None:
        slot = node.pin.slot
        try:
            self.bystanders.raise_if_known(node.pin)
            with naming(node.source):
                item, level = judge(node, self.fetcher, None if node.pin.library else entry.permissions)
        except Refused as refusal:
            self.bystanders.leave_or_raise(node, refusal, [*self.pins, *self.owners])
            return
        if node.pin.kind == "npm":
            item = with_modules(node, item, self.installed.get(slot), self.fetcher)
            self.notes += notes_on_scripts(node, item, self.installed.get(slot), self.fetcher)
        self.after[slot] = item
        if not node.pin.library:
            self.judged.append(ConsentRequest(node, item, level))

    def _check_frozen(self, entry: ServerEntry, old: Sequence[Pin], new: Sequence[Pin]) -> None:
        try:
            if self.frozen:
                check_agreement(old, new)
        except StaleLock as error:
            raise PiError(
                f"the lock does not agree with the MCP server {entry.name}: {error.message}",
                "Run `pi install` without --frozen, and commit the lock.",
            ) from None
