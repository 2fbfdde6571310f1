"""Turning one scope's entries into a plan: resolve them, judge them, and compare with what is there."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from typing import Any

from pi_common.permissions import Permissions
from pi_host.packages.lock import Pin, format_lock, pins_for, reachable
from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.bystanders import Bystanders
from pi_host.packages.resolve.consent import left_out, servers_without_programs
from pi_host.packages.resolve.dropped_guards import dropped_guards
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.graph import GraphNode
from pi_host.packages.resolve.holds import Holds
from pi_host.packages.resolve.missing import missing_node, missing_parts
from pi_host.packages.resolve.plan import (
    ConsentRequest,
    Plan,
    changed_signers,
    changes_between,
    judge,
    signed_again,
)
from pi_host.packages.resolve.requests import needing_consent
from pi_host.packages.resolve.resolver import Resolution, Resolver, StaleLock, check_agreement
from pi_host.packages.resolve.scripts import notes_on_scripts, with_modules
from pi_host.packages.resolve.servers import ServersPlan
from pi_host.packages.scopes.behaviour import Scoped
from pi_host.packages.scopes.beside_pi import entries_beside_pi, lists_python
from pi_host.packages.scopes.entries import Listed, confinements, with_source
from pi_host.packages.scopes.files import ScopeFiles, ScopeState, Snapshot, all_states
from pi_host.packages.scopes.installation import Installation, all_installations, installations
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.packages.scopes.standing_limits import limits_by_id
from pi_host.packages.sources.example import examples
from pi_host.packages.sources.index.configuration import DEFAULT
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parsing import parse_source
from pi_host.packages.sources.pis_copies import PisCopies
from pi_host.security.gate.decision import Refused
from pi_sdk.errors import PiError
from pi_sdk.records import record


@record
class Planner:
    """One scope's files as they were read, from which plans are made."""

    scope: ScopeFiles
    state: ScopeState
    fetcher: Fetcher
    listed: Sequence[Listed]
    lock_text: str
    locked: Sequence[Pin]
    frozen: bool
    agreed: Mapping[str, Installation] = field(default_factory=dict)  # consents besides the current ones
    served: Sequence[Pin] = ()  # the pins of MCP servers, which `locked` leaves out
    servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # in place of those in mcp.json
    standing: Mapping[str, Permissions] = field(default_factory=dict)  # for `-e`: see `standing_limits`
    pis: PisCopies | None = None  # set if what is not locked yet should get the release that Pi has
    holds: Holds = field(default_factory=dict)  # how far an update may move what it has found refused
    refused: Mapping[str, Refused] = field(default_factory=dict)  # see `Bystanders.known`

    def plan(
        self,
        listed: Sequence[Listed],
        *,
        only: Collection[str] | None = None,
        unlocked: Collection[str] = (),
        save_versions: Collection[str] = (),
        about: Collection[str] | None = None,
    ) -> Plan:
        """Plan to have the scope hold these entries.

        `only` limits which are installed, and those in `unlocked` may move to newer releases. Both hold ids,
        where a server is `mcp:NAME`. The entries in `save_versions` are saved with the version that was
        chosen. `about` holds the slots that the command names, if it is not for the whole lock: any other
        locked release that is refused is then left as it is.
        """
        sources, skipped = _sources(listed, only)
        installed = installations(self.state.now)
        overrides = [
            item.source for item in listed if item.overrides and item.source and item.source in sources
        ]
        resolution = self._resolve(sources, overrides, installed, unlocked)
        pins = {(pin.id, pin.version): pin for pin in resolution.pins}
        for id_ in save_versions:
            node = resolution.nodes[id_]
            source = parse_source(f"{node.source.spec}@{node.pin.version}", self.scope.folder)
            listed, node.demand = with_source(listed, source), replace(node.demand, source=source)
            pins[id_, node.pin.version] = replace(pins[id_, node.pin.version], requested=source.spec)
        listed = [self._away_from_pi(item, resolution) for item in listed]
        after, judged, script_notes = {}, [], list[Note]()
        bystanders = self._bystanders(about)
        terms = {id_: node.terms for id_, node in resolution.nodes.items()}
        origins = {id_: node.source.origin for id_, node in resolution.nodes.items()}
        confined = confinements(listed, resolution.pins, terms, limits_by_id(self.standing, origins))
        for id_, node in resolution.nodes.items():
            node.pin = pins[id_, node.pin.version]
            earlier = [old[id_] for old in (installed, self.agreed) if id_ in old]
            try:
                bystanders.raise_if_known(node.pin)
                after[id_], level = judge(node, self.fetcher, confined.get(id_), earlier)
            except Refused as refusal:
                bystanders.leave_or_raise(node, refusal, list(pins.values()))
                continue
            if node.pin.has_tree:
                after[id_] = with_modules(node, after[id_], installed.get(id_), self.fetcher)
                if id_ not in installed:  # so that it is read while the next one is put together
                    self.fetcher.behaviours.prepare([after[id_].tree or ""])
            script_notes += notes_on_scripts(node, after[id_], installed.get(id_), self.fetcher)
            if not node.pin.library:
                judged.append(ConsentRequest(node, after[id_], level))
        servers = self._servers(only, unlocked, bystanders, list(pins.values()))
        for id_, node in resolution.nodes.items() if self.scope.name != "temporary" else ():
            is_left = only is not None and id_ in installed and node.is_locked
            for entry in (
                ServerEntry(name, fields, id_) for name, fields in node.facts.server_entries.items()
            ):
                if pins_for(self.served, entry.key) or not is_left:
                    servers.add(entry, unlocked)
        after, every = bystanders.settle(after | servers.after), [*pins.values(), *servers.pins]
        lock = self.lock_text if self.frozen or not (every or self.lock_text) else format_lock(every)
        entries, changes = entries_beside_pi(listed, self.scope), changes_between(servers.installed, after)
        if bystanders.refusals and about is None and not changes:  # it is about nothing else
            raise next(iter(bystanders.refusals.values()))
        resigned = [] if self.frozen else signed_again([*self.locked, *self.served], every)
        own = [resolution.nodes[change.pin.id] for change in changes if change.new and not change.pin.server]
        names = {item.pin.name for item in after.values()} | self._names_of_users()
        notes = [note for node in own for note in _notes(node, names, self.fetcher)] + servers.notes
        if any(node.pin.runtime for node in own) and (problem := missing_node()):
            notes.append(warning(problem))
        notes += script_notes + [
            warning(f"{item.pin.name} {item.pin.release}: {notice}")
            for item in after.values()
            for notice in self.fetcher.asked.get(item.key or "", ())
        ]
        notes += _stray_members(listed, resolution.pins) + bystanders.notes()
        notes += [
            Note(f"{new.name} {new.release} now has {new.signer}, which replaces {old.signer} in the lock.")
            for old, new in resigned
        ]
        if skipped:
            specs = ", ".join(item.spec for item in skipped)
            notes.append(Note(f"Listed but not installed: {specs}. Run `pi install`."))
        return Plan(
            scope=self.scope,
            state=self.state,
            after=Snapshot(entries, lock, {id_: item.table() for id_, item in after.items()}),
            settings={} if self.frozen else self._settings(entries, every),
            writes_lock=lock != self.lock_text,
            changes=changes,
            requests=self._requests(judged + servers.judged, after),
            new_signers=[
                *changed_signers(
                    resolution.nodes, [*self.locked, *(i.pin for i in installed.values())], self.fetcher
                ),
                *servers.new_signers,
            ],
            notes=notes + list(map(Note, self._repairs(servers.installed, after))),
            is_resolved=True,
            fetcher=self.fetcher,
            servers=self.servers,
            heard={
                i.pin.releases[0]: self.fetcher.asked[i.key]
                for i in after.values()
                if i.key in self.fetcher.asked
            },
            dropped_guards=dict(dropped_guards(installed, resolution.nodes, self.fetcher.store)),
            left_alone=bystanders.refusals,
            signed_again=resigned,
        )

    def plan_servers(self, only: Collection[str]) -> Plan:
        """Plan for these servers alone. No package is touched, so agreeing to this agrees to none."""
        named = [pin.slot for pin in self.served]
        servers, now = self._servers(only, (), self._bystanders(named), ()), self.state.now
        for key in {pin.server for pin in self.served if pin.server and "/" in pin.server}:
            servers.keep(key)
        after, every = installations(now) | servers.after, [*self.locked, *servers.pins]
        lock = (
            format_lock(every) if {*map(repr, servers.pins)} != {*map(repr, self.served)} else self.lock_text
        )
        entries = [item.entry for item in self.listed]
        return Plan(
            self.scope,
            self.state,
            Snapshot(now.entries, lock, {slot: item.table() for slot, item in after.items()}),
            self._settings(entries, every),
            lock != self.lock_text,
            changes_between(servers.installed, after),
            self._requests(servers.judged, after),
            servers.new_signers,
            servers.notes,
            is_resolved=not now.packages,
            fetcher=self.fetcher,
            servers=self.servers,
        )

    def _requests(self, judged: Sequence[ConsentRequest], after: Scoped) -> list[ConsentRequest]:
        agreed = [all_installations(self.state.now), self.agreed]
        judged = [request for request in judged if request.installation.pin.slot in after]
        return needing_consent(judged, after, agreed, self.fetcher.behaviours)

    def _bystanders(self, about: Collection[str] | None) -> Bystanders:
        return Bystanders(
            [*self.locked, *self.served], all_installations(self.state.now), about, self.refused
        )

    def _servers(
        self,
        only: Collection[str] | None,
        unlocked: Collection[str],
        bystanders: Bystanders,
        packages: Sequence[Pin],
    ) -> ServersPlan:
        """Plan for the servers of the scope's own `mcp.json`."""
        installed = all_installations(self.state.now)
        plan = ServersPlan(
            self.fetcher, self.served, installed, self.frozen, bystanders, self.holds, packages
        )
        if self.scope.name == "temporary":
            return plan
        try:
            entries = {entry.name: entry for entry in servers_of(self.scope)}
        except PiError as error:
            entries, only = {}, ()
            plan.notes.append(warning(f"the MCP servers were left as they are: {error.message}"))
        entries |= {name: ServerEntry(name, fields) for name, fields in self.servers.items()}
        for name in sorted(entries.keys() | {pin.server for pin in self.served if pin.server}):
            entry, is_asked = entries.get(name), only is None or f"mcp:{name}" in only
            if entry and is_asked and (entry.is_enabled or only):
                plan.add(entry, unlocked, is_named=only is not None and not self.agreed)
            elif "/" not in name and (entry or not is_asked):
                plan.keep(name)
        return plan

    def _resolve(
        self,
        sources: Sequence[Source],
        overrides: Sequence[Source],
        installed: Mapping[str, Installation],
        unlocked: Collection[str],
    ) -> Resolution:
        signers = {item.key: item.signer for item in installed.values() if item.key and item.signer}
        locked = list(self.locked)
        if self.fetcher.network.offline and not self.frozen:
            locked += self._installed_elsewhere()
            unlocked = [
                source.id for source in sources if source.id in unlocked and source.origin != source.id
            ]
        try:
            resolution = Resolver(
                self.fetcher,
                locked,
                signers,
                unlocked=unlocked,
                frozen=self.frozen,
                overrides=overrides,
                pis=self.pis,
                holds=self.holds,
            ).resolve(sources)
            if self.frozen:
                check_agreement(self.locked, resolution.pins)
        except StaleLock as error:
            raise PiError(
                f"{self.scope.lock_path} does not agree with the settings: {error.message}",
                "Run `pi install` without --frozen, and commit the lock.",
            ) from None
        return resolution

    def _away_from_pi(self, item: Listed, resolution: Resolution) -> Listed:
        """Hide a download from Pi if its content turns out to be what Pi would fail on."""
        node = resolution.nodes.get(item.source.id) if item.source else None
        if node and node.artefact and lists_python(self.fetcher.store.tree(node.artefact.record.key)):
            return item.hidden_from_pi()
        return item

    def _names_of_users(self) -> set[str]:
        """Return the names of the user's own packages, which load beside those of any other scope."""
        if self.scope.name != "user":
            with suppress(PiError):
                state = ScopeFiles.of(self.scope.places, "user").state()
                return {item.pin.name for item in installations(state.now).values()}
        return set()

    def _installed_elsewhere(self) -> list[Pin]:
        """List what any scope of this user has installed, which stands in for the sources when offline."""
        snapshots = [s for state in all_states(self.scope.places).values() for s in (state.now, state.before)]
        pins = [item.pin for snapshot in snapshots for item in installations(snapshot).values()]
        return [pin for pin in pins if pin.is_remote]

    def _settings(self, entries: Sequence[Any], pins: Sequence[Pin]) -> dict[str, Any]:
        """Return the keys to rewrite.

        An index that the scope lacks is saved, so that the lock's name for it holds.
        """
        settings: dict[str, Any] = (
            {} if entries == [item.entry for item in self.listed] else {"packages": entries}
        )
        used = {pin.index for pin in pins if pin.index}
        indexes, had = self.fetcher.python.indexes, self.scope.settings(self.state).get("packageIndexes", {})
        project = self.scope.folder if self.scope.name == "project" else None
        unknown = []
        if used:  # a colleague has none of this user's indexes, so a project saves those too
            unknown = [*indexes.new, *indexes.users] if project else indexes.new
        new = {i.name: i.as_written(project) for i in unknown if i.name in used and i.name not in had}
        if new:
            settings["packageIndexes"] = new | had
        return settings

    def _repairs(self, installed: Mapping[str, Installation], after: Collection[str]) -> Iterator[str]:
        store = self.fetcher.store
        for id_, item in installed.items():
            keys = [key for key in (item.key, item.tree) if key and key in store.added]
            if keys and id_ in after:
                yield f"Restored the files of {item.pin.name}."
                yield from (
                    f"What differed is kept in {store.aside(key)}."
                    for key in keys
                    if store.aside(key).exists()
                )


def _sources(listed: Sequence[Listed], only: Collection[str] | None) -> tuple[list[Source], list[Listed]]:
    """Return the sources to install, and the entries that are left out."""
    sources: dict[str, Source] = {}
    skipped = []
    for item in listed:
        if item.problem and only is None:
            raise item.problem
        if item.source is None or item.is_delta:
            continue
        if only is None or item.source.id in only:
            other = sources.setdefault(item.source.id, item.source)
            if other.spec != item.source.spec:
                raise PiError(f"the settings list both {other.spec} and {item.source.spec}", "Remove one.")
        elif not item.source.loads_in_place:
            skipped.append(item)
    return list(sources.values()), skipped


def _notes(node: GraphNode, installed: Collection[str], fetcher: Fetcher) -> list[Note]:
    name = node.pin.name
    notes = [
        warning(f"{name}: {link} was left out: it leads outside the package")
        for link in node.facts.lost_links
    ]
    notes += [warning(f"{name}: {part}") for part in missing_parts(node, fetcher)]
    if node.pin.requested and node.pin.index == DEFAULT and name in examples():
        notes.append(
            warning(f"this {name} is from the index. The one that comes with pi-host is example:{name}")
        )
    notes += [Note(f"{name}: {text}") for text in servers_without_programs(node.facts)]
    return notes + [Note(f"{name}: does not carry over: {part}") for part in left_out(node.facts, installed)]


def _stray_members(listed: Sequence[Listed], pins: Sequence[Pin]) -> list[Note]:
    """Warn of each key of `memberPermissions` that confines nothing, since it may be a slip."""
    notes, known = [], {pin.id for pin in pins}
    for item in listed:
        if item.source and item.source.id in known and (strays := item.member_permissions.keys() - known):
            ids = ", ".join(sorted(reachable(pins, [item.source.id])))
            names = ", ".join(sorted(strays))
            notes.append(warning(f"{item.spec} has permissions for {names}, which is none of its ids: {ids}"))
    return notes
