"""The package manager's operations. Each returns a plan, which `changing` then carries out."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from pi_common.layouts.interface import canonical
from pi_common.layouts.resources import HOST_ONLY
from pi_common.modules import modules_of
from pi_common.permissions import Permissions
from pi_host.config.logins import variable_token
from pi_host.config.places import STORE, Places
from pi_host.packages.lock import Pin, format_lock, parse_both_sides, parse_lock, pins_for, reachable, without
from pi_host.packages.node.compiled import compiled_key
from pi_host.packages.node.runtime import runtime_key, runtime_modules
from pi_host.packages.notes import Note, warning
from pi_host.packages.report.outdated import held_back
from pi_host.packages.resolve.everything import plan_everything
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.plan import Plan, changes_between
from pi_host.packages.resolve.planner import Planner
from pi_host.packages.scopes.beside_pi import entries_beside_pi
from pi_host.packages.scopes.entries import (
    MEMBERS,
    Listed,
    entry_key,
    find_entries,
    matching_ids,
    read_entries,
    typed_source,
    with_source,
)
from pi_host.packages.scopes.files import ScopeFiles, ScopeState, Snapshot, all_states
from pi_host.packages.scopes.installation import Installation, all_installations, installations
from pi_host.packages.scopes.servers import servers_of
from pi_host.packages.signers_stamp import SignersStamp
from pi_host.packages.sources.git.source import is_page
from pi_host.packages.sources.index.configuration import Index, Indexes, settings_indexes
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.packages.sources.parsing import parse_source
from pi_host.packages.store.artefacts import PackageStore
from pi_host.packages.store.export import Export
from pi_host.packages.store.fence import fence_store
from pi_host.packages.store.leases import keys_in_use
from pi_host.packages.store.writable import require_writable, with_spare_store
from pi_host.security.gate.narrowing import narrowed
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.gate.rules import Rules
from pi_host.security.trust.decisions import is_path_trusted, is_project_trusted, standing_trust
from pi_host.web.network import Network, Progress, users_rules
from pi_sdk.errors import PiError


@dataclass(frozen=True)
class ManagerOptions:
    """How one command fetches packages, and where its remarks go."""

    offline: bool = False
    indexes: Sequence[str] = ()
    builds: Sequence[str] = ()
    approve: bool | None = None
    tell: Callable[[Note], None] = lambda note: None
    progress: Progress | None = None
    renews_policy: bool = False
    export: Path | None = None  # what is fetched comes from there
    hurry_seconds: float | None = None  # see `Network`


@contextmanager
def managing(places: Places, options: ManagerOptions) -> Iterator["Manager"]:
    """Hold the store, and finish whatever change an earlier command was stopped in."""
    places = replace(
        places, indexes=tuple(Index.parse(each, base=places.cwd).url for each in options.indexes)
    )
    if not PackageStore(places).is_writable:
        places = with_spare_store(places)
    with (
        PackageStore(places).held(lambda text: options.tell(Note(text))),
        Network(
            offline=options.offline,
            progress=options.progress,
            rules=users_rules(places),
            hurry_seconds=options.hurry_seconds,
        ) as network,
    ):
        manager = Manager(places, options, network)
        if options.renews_policy and not options.offline:
            for problem in manager.rulebook.renew_remote_policies():
                options.tell(warning(problem))
        for scope in [] if places.spare_dir else manager.scopes:
            scope.finish()
            if options.renews_policy:
                manager.follow_signers(scope)
        yield manager
        with suppress(PiError):  # for a store that will be read-only when it is used
            fence_store(places)


class Manager:
    """Plans changes to the user's and the project's packages. Get one from `managing`."""

    def __init__(self, places: Places, options: ManagerOptions, network: Network) -> None:
        self.places, self._options, self.network = places, options, network
        self.tell = options.tell
        self.user, self.project = ScopeFiles.of(places, "user"), ScopeFiles.of(places, "project")
        self.scopes = ScopeFiles.both(places)
        self.rulebook = Rulebook(places)
        self._only_looks = False

    def only_to_look(self) -> "Manager":
        """Return a manager whose plans policy does not refuse. They are to be read, and never carried out."""
        looking = copy(self)
        looking._only_looks = True
        return looking

    def scopes_for(self, local: bool) -> list[ScopeFiles]:
        """List the scopes that a command with no source works on. `local` is `-l`."""
        if local:
            return [self.project]
        return [self.user] if self._options.approve is False else self.scopes

    def follow_signers(self, scope: ScopeFiles, *, again: bool = False) -> None:
        """Look for a listed signer of each installed release whose own is not listed.

        That is done after each change of policy's `signers`, until every source has answered, and whenever
        it is asked for `again`.
        """
        with suppress(PiError, OSError):  # what is wrong with the scope is for the command in hand to say
            rules = self.rulebook.for_scope(scope.name)
            stamp = SignersStamp(self.places, scope.name, rules)
            if not (stamp.is_stale or (again and rules.signers_fingerprint)):
                return
            from pi_host.packages.new_signers import take_new_signers, with_dropped_signers

            if with_dropped_signers(scope, rules):
                fetcher = self.fetcher(scope)
                take_new_signers(scope, fetcher)
                if (self.network.offline or fetcher.unanswered) and with_dropped_signers(scope, rules):
                    return
            stamp.renew()

    def install(
        self,
        scope: ScopeFiles,
        specs: Sequence[str],
        *,
        confine: bool = False,
        full_access: bool = False,
        override: bool = False,
        new_servers: Mapping[str, Any] | None = None,
    ) -> Plan:
        """Plan to add sources, or to lock servers that are named as `mcp:NAME`.

        Other entries that were never installed are left for a plain `pi install`.
        """
        planner = replace(self.planner(scope), servers=new_servers or {})
        servers = {spec for spec in specs if spec.startswith("mcp:")}
        own = {e.name: e for e in servers_of(scope) if f"mcp:{e.name}" in servers} if servers else {}
        known = {pin.server for pin in planner.served} | own.keys()
        if unknown := sorted(spec[4:] for spec in servers if spec[4:] not in known):
            raise PiError(f"{scope.folder / 'mcp.json'} has no server {unknown[0]}", _other_scope(scope))
        if confine and servers:
            if others := sorted(spec[4:] for spec in servers if spec[4:] not in own):
                raise PiError(f"{others[0]} is not in {scope.folder / 'mcp.json'}", "Confine its package.")
            bound = {
                name: {**e.fields, "permissions": {}} for name, e in own.items() if e.permissions is None
            }
            planner = replace(planner, servers={**planner.servers, **bound})
        if full_access:
            freed = {name: dict(each.fields) for name, each in own.items() if each.permissions is not None}
            for fields in freed.values():
                del fields["permissions"]
            planner = replace(planner, servers={**planner.servers, **freed})
        specs = [spec for spec in specs if spec not in servers]
        sources = [typed_source(spec, scope) for spec in specs]
        sources = [
            typed_source(planner.fetcher.git.spelt_out(each), scope) if is_page(each) else each
            for each in sources
        ]
        servers |= {f"mcp:{name}" for name in planner.servers}
        if not sources:
            return planner.plan_servers(servers)
        listed = planner.listed
        for spec, source in zip(specs, sources, strict=True):
            listed = with_source(listed, source)
            if spec.startswith(HOST_ONLY):
                listed = [i.hidden_from_pi() if i.source and i.source.id == source.id else i for i in listed]
        named = {source.id for source in sources}
        listed = [
            item.confined_to(Permissions())
            if confine and item.source and item.source.id in named and item.permissions is None
            else item
            for item in listed
        ]
        if full_access:
            listed = [i.with_full_access() if i.source and i.source.id in named else i for i in listed]
        if override:
            listed = [i.with_keys(override=True) if i.source and i.source.id in named else i for i in listed]
        bare = {source.id for source in sources if source.has_releases and not source.want}
        ids = named | {pin.id for pin in planner.locked if pin.requested}
        renewed = bare | {source.id for source in sources if source.is_local and source.names_a_release}
        return planner.plan(
            listed,
            only=ids | servers,
            unlocked=renewed,
            save_versions=bare,
            about=reachable(planner.locked, named) | _slots_of(planner, servers),
        )

    def regrant(
        self,
        scope: ScopeFiles,
        target: str,
        change: Callable[[Permissions], Permissions],
        *,
        may_add_entry: bool = False,
    ) -> Plan:
        """Plan to change the permissions that a confined package or server has.

        With `may_add_entry`, one that only its own pi.toml or policy confines gets permissions in its entry.
        """
        planner = self.planner(scope)
        ids = set() if target.startswith("mcp:") else self.find(scope, target)
        entries = [i for i in planner.listed if i.source and reachable(planner.locked, [i.source.id]) & ids]
        name = target.removeprefix("mcp:")
        if not entries and (server := next((e for e in servers_of(scope) if e.name == name), None)):
            if server.permissions is None:
                raise PiError(
                    f"the MCP server {name} is not confined, so it has no permissions to change",
                    f"To confine it, run `pi confine{scope.flag} mcp:{name}`.",
                )
            new = change(server.permissions).as_written()
            return self.install(scope, [], new_servers={name: {**server.fields, "permissions": new}})
        if not entries:
            raise PiError(f"{target} is not in {scope.settings_path}", _other_scope(scope))
        changed, listed = {}, list(planner.listed)
        for member in (each for id_, each in installations(planner.state.now).items() if id_ in ids):
            limits = [
                Permissions.from_table(terms["permissions"])
                for terms in member.terms
                if "permissions" in terms
            ]
            own = next((i for i in listed if i.source and i.source.id == member.pin.id), None)
            if own is None or own.permissions is None:
                for item in (each for each in entries if member.pin.id in each.member_permissions):
                    new = {member.pin.id: change(item.member_permissions[member.pin.id])}
                    changed[item.spec] = item.with_members(item.member_permissions | new)
                if changed:
                    continue
            if may_add_entry and not limits and all(item.permissions is None for item in entries):
                limits = list(filter(None, [member.grant.enforced]))
            if limits and (own is None or own.permissions is None):  # its own entry then stands in for them
                if own is None:
                    spec = _spec_of_member(member)
                    source = typed_source(spec, scope)
                    listed.append(own := Listed(source.spec, source))
                    entries.append(own)
                changed[own.spec] = own.confined_to(change(reduce(narrowed, limits)))
        for item in entries:
            if (had := item.permissions) is not None:
                changed[item.spec] = changed.get(item.spec, item).confined_to(change(had))
        if not changed:
            raise PiError(
                f"the settings do not confine {target}, so it has no permissions there to change",
                f"To confine it, run `pi confine{scope.flag} {target}`.",
            )
        only = {pin.id for pin in planner.locked if pin.requested} | {
            i.source.id for i in entries if i.source
        }
        return planner.plan([changed.get(item.spec, item) for item in listed], only=only)

    def sync(self, scope: ScopeFiles, *, frozen: bool = False) -> Plan:
        """Plan to install all that a scope's settings list.

        If `frozen`, that must be just what its lock holds.
        """
        planner = self.planner(scope, frozen=frozen)
        return planner.plan(planner.listed) if frozen else plan_everything(planner)

    def update(
        self, scopes: Sequence[ScopeFiles], targets: Sequence[str], check: Callable[[Plan], None]
    ) -> list[Plan]:
        """Plan to move the named packages and what they bring or, with no name, everything.

        A release is held back if the gate refuses it, or if `check` refuses a plan for its sake.
        """
        from pi_host.packages.updating import Update

        found = {
            (scope, target): self.find(scope, target) | self.find_servers(scope, target)
            for scope in scopes
            for target in targets
        }
        for target in targets:
            if not any(found[scope, target] for scope in scopes):
                raise PiError(f"{target} is not installed", "`pi list` shows what is.")
        plans = []
        for scope in scopes:
            planner = self.planner(scope)
            pins, named = planner.locked, {id_ for target in targets for id_ in found[scope, target]}
            if any(pin.is_remote for pin in pins if pin.id in named or not targets):
                self.network.require("an update")
            if not targets:
                everything = {pin.id for pin in pins} | {f"mcp:{pin.server}" for pin in planner.served}
                plan = Update(planner, None, everything, (), check).plan()
            elif named:
                requested = {pin.id for pin in pins if pin.requested}
                brought = reachable(pins, named) - requested - {pin.id for pin in pins if pin.library}
                plan = Update(
                    planner, requested | named, named | brought, _slots_of(planner, named), check
                ).plan()
            else:
                continue
            behind = map(Note, held_back(plan, planner.fetcher, named or None))
            plans.append(replace(plan, notes=[*plan.notes, *plan.notes_on_held(), *behind]))
        return plans

    def find(self, scope: ScopeFiles, target: str) -> set[str]:
        """Return the ids of the packages in a scope that a name or a source means."""
        state = scope.state()
        pins = pins_for(parse_both_sides(scope.lock_text(state), scope.lock_path))
        return matching_ids(read_entries(scope.entries(state), scope), pins, target, self.places.cwd)

    def find_servers(self, scope: ScopeFiles, target: str) -> set[str]:
        """Return, as `mcp:NAME`, the locked servers that a name means: their own, or their package's."""
        pins = parse_both_sides(scope.lock_text(scope.state()), scope.lock_path)
        return {
            f"mcp:{pin.server}"
            for pin in pins
            if pin.server and pin.requested and target.removeprefix("mcp:") in (pin.server, pin.name, pin.id)
        }

    def spelt_out(self, text: str) -> str:
        """Return NAME@VERSION as a source, from wherever the locked NAME is."""
        from pi_host.packages.releases_by_name import other_release

        release = other_release(text, self.scopes)
        return release.spec if release else text

    def names_a_release(self, text: str) -> bool:
        """Whether this is a source with a version or ref, or a wheel, and not just a package's name."""
        with suppress(PiError):
            return parse_source(text, self.places.cwd).names_a_release
        return False

    def remove(self, scope: ScopeFiles, targets: Sequence[str]) -> Plan:
        """Plan to remove packages.

        No package is resolved, fetched or read, so none that is broken can stop it.
        """
        state = scope.state()
        listed, installed = read_entries(scope.entries(state), scope), all_installations(state.now)
        text, locked = "", None
        with suppress(PiError):  # a lock that cannot be read is left as it is
            locked = parse_lock(text := scope.lock_text(state), scope.lock_path)
        pins = pins_for([*(locked or ()), *(item.pin for item in installed.values())])
        gone = [item for target in targets for item in self._entries_to_remove(scope, listed, pins, target)]
        ids = {item.source.id for item in gone if item.source}
        entries = entries_beside_pi([item for item in listed if item not in gone], scope)
        staying = without([i.pin for i in installed.values()], ids)
        names, kept = {pin.name for pin in staying}, {}
        for pin in staying:
            terms = [each for each in installed[pin.slot].terms if each["bundle"] in names]
            kept[pin.slot] = replace(installed[pin.slot], pin=pin, terms=terms)
        lock = format_lock(without(locked, ids)) if locked else state.now.lock
        after = Snapshot(entries, lock, {id_: item.table() for id_, item in kept.items()})
        notes = [
            f"{kept[id_].pin.name} stays, because another package needs it." for id_ in ids & kept.keys()
        ]
        notes += [
            f"Removed {item.spec} from the settings."
            for item in gone
            if not item.source or item.source.id not in installed
        ]
        notes += [
            f"{item.pin.name} is no longer confined by {terms['bundle']}. `pi install` asks about that."
            for slot, item in kept.items()
            for terms in installed[slot].terms
            if "permissions" in terms and terms not in item.terms
        ]
        changes = changes_between(installed, kept)
        return Plan(
            scope,
            state,
            after,
            {"packages": entries},
            bool(locked) and lock != text,
            changes,
            notes=list(map(Note, notes)),
        )

    def rollback(self, scope: ScopeFiles) -> Plan:
        """Plan to go back to before the last change. That is itself a change, so doing it twice is a redo."""
        planner = self.planner(scope)
        before = planner.state.before
        if before is None:
            raise PiError(f"the {scope.name} scope has no earlier state to go back to", _other_scope(scope))
        written, earlier, current = (
            {entry_key(item): item for item in read_entries(entries, scope)}
            for entries in (planner.state.now.entries, before.entries, [i.entry for i in planner.listed])
        )
        # What was added, taken out or filtered by hand is no part of the change, and stays as it is.
        listed = [
            current.get(key, item).rolled_back(written.get(key, item), item)
            for key, item in earlier.items()
            if key in current or key not in written
        ]
        is_regranted = any(
            item.table.get(key) != current.get(entry_key(item), item).table.get(key)
            for item in listed
            for key in ("permissions", MEMBERS)
        )
        listed += [
            item
            for key, item in current.items()
            if key not in earlier and not (key in written and key in planner.state.now.packages)
        ]
        pins = parse_lock(before.lock, scope.lock_path)
        served, changed = [pin for pin in pins if pin.server], {}
        own = {entry.name: entry for entry in servers_of(scope)} if served or before.regranted else {}
        for entry in own.values():
            specs = [pin.requested for pin in pins_for(served, entry.key) if pin.requested]
            if entry.download and (words := entry.asking_for(specs)) != entry.words[1:]:
                changed[entry.name] = {**entry.fields, "args": words}
        for name, (replaced, given) in before.regranted.items():
            if name in own and own[name].fields.get("permissions") == given:
                fields = {**changed.get(name, own[name].fields), "permissions": replaced}
                changed[name] = {key: value for key, value in fields.items() if value is not None}
        was = all_installations(before)
        planner = replace(
            planner, locked=pins_for(pins), served=served, agreed={} if is_regranted else was, servers=changed
        )
        only = {pin.id for pin in planner.locked if pin.requested} | {f"mcp:{pin.server}" for pin in served}
        plan = planner.plan(listed, only=only)
        regranted = {
            item.pin.server
            for slot, item in all_installations(plan.after).items()
            if item.pin.server in own and slot in was and was[slot].grant != item.grant
        }
        file = scope.folder / "mcp.json"
        notes = [f"The MCP server {name} keeps its permissions. Edit them in {file}." for name in regranted]
        return replace(plan, notes=[*plan.notes, *map(Note, sorted(notes))])

    def prune(self, *, dry_run: bool) -> tuple[int, int]:
        """Delete what no scope that still exists uses now, or used before its last change."""
        require_writable(self.places)
        keep = {runtime_key(), *(module.key for module in runtime_modules())}  # loose files use it too
        for path, state in all_states(self.places).items():
            if os.path.isdir(state.folder):
                for item in (
                    *all_installations(state.now).values(),
                    *all_installations(state.before).values(),
                ):
                    keep |= {item.key or "", item.tree or "", *(m.key for m in modules_of(item.pin.modules))}
            elif not dry_run:
                path.unlink()
        keep |= keys_in_use(self.places.agent_dir / STORE)
        return PackageStore(self.places).prune({*keep, *map(compiled_key, keep)}, dry_run=dry_run)

    def fetcher(self, scope: ScopeFiles, rules: Rules | None = None) -> Fetcher:
        """Make what downloads for a scope: under these rules, or else those for a change to that scope."""
        is_project = scope.name == "project"
        users = settings_indexes(self.user.settings(ScopeState()), self.user.settings_path)
        projects = settings_indexes(scope.settings(ScopeState()), scope.settings_path) if is_project else []
        has_npmrc = is_project and (self.places.cwd / ".npmrc").exists()
        # A project's own index may use the user's secrets only once the project is trusted.
        is_trusted = bool(projects) and self.is_project_trusted
        projects = [index.with_users_login(self.places.env) if is_trusted else index for index in projects]
        rules = rules or self.rulebook.for_scope(scope.name)
        if self._only_looks:
            rules = rules.only_to_look()
        given, only = list(self._given_indexes), allowed_indexes(rules)
        named = [*given, *users, *(only or ()), *(projects if is_trusted else ())]
        urls, env = [index.url for index in named], self.places.env
        for each in (given, users, only or [], projects if is_trusted else []):
            each[:] = [i.with_users_login(env).with_token(variable_token(env, i.url, urls)) for i in each]
        return Fetcher(
            self.places,
            rules,
            self.network,
            Indexes(given, users, projects, self.places, only),
            NpmConfig(
                self.places,
                self.places.cwd if has_npmrc else None,
                trusted=has_npmrc and self._is_path_trusted,
            ),
            [canonical(name) for name in self._options.builds],
            Export(self._options.export) if self._options.export else None,
            self.places.cwd if is_project else None,
        )

    @property
    def is_project_trusted(self) -> bool:
        """Whether the project's resources would load, by `--approve` or by what was decided before."""
        return is_project_trusted(self.places, self._options.approve)

    @cached_property
    def session_rules(self) -> Rules:
        """The rules that an agent in this folder would start with."""
        return self.rulebook.for_session(standing_trust(self.places, self._options.approve))

    def rules_at_start(self, scope: ScopeFiles) -> Rules:
        """Return the rules that a scope's packages load under here, which is what a report must go by."""
        return self.rulebook.for_project if scope.name == "project" else self.session_rules

    @property
    def _is_path_trusted(self) -> bool:
        """Whether the whole folder is trusted.

        Trust in its resources does not cover `.npmrc` and the like.
        """
        return is_path_trusted(self.places) if self._options.approve is None else self._options.approve

    @cached_property
    def _given_indexes(self) -> list[Index]:
        """The indexes on the command line. A server's bare address means its `/simple`, if it has one."""
        indexes = [Index.parse(text, base=self.places.cwd) for text in self._options.indexes]
        for position, index in enumerate(indexes):
            if index.url.count("/") == 2 and self.network.exists(
                f"{index.url}/simple/", index.headers(index.url)
            ):
                indexes[position] = Index.parse(self._options.indexes[position].rstrip("/") + "/simple")
        return indexes

    def planner(self, scope: ScopeFiles, *, frozen: bool = False, rules: Rules | None = None) -> Planner:
        """Read a scope's files, ready to plan a change to it."""
        state = scope.state()
        listed, text = read_entries(scope.entries(state), scope), scope.lock_text(state)
        locked = (parse_lock if frozen else parse_both_sides)(text, scope.lock_path)
        served = [pin for pin in locked if pin.server]
        return Planner(
            scope, state, self.fetcher(scope, rules), listed, text, pins_for(locked), frozen, served=served
        )

    def _entries_to_remove(
        self, scope: ScopeFiles, listed: Sequence[Listed], pins: Sequence[Pin], target: str
    ) -> Collection[Listed]:
        hint = None
        if found := find_entries(listed, pins, target, self.places.cwd):
            return found
        if problem := next((item.problem for item in listed if item.problem), None):
            raise problem  # the entry that cannot be read may be the one that is meant
        if ids := matching_ids([], pins, target, self.places.cwd):
            if leftover := {pin.requested for pin in pins if pin.id in ids and pin.requested}:
                return read_entries(sorted(leftover), scope)  # already taken out of the settings by hand
            roots = sorted({pin.name for pin in pins if pin.requested and reachable(pins, [pin.id]) & ids})
            raise PiError(
                f"{target} is there because of {', '.join(roots)}",
                "Remove that instead, or switch its resources off with `pi config`.",
            )
        with suppress(PiError):
            if target in [entry.name for entry in servers_of(scope)]:
                hint = f"It is an MCP server: run `pi mcp remove{scope.flag} {target}`."
        raise PiError(
            f"{target} is not in {scope.settings_path}",
            hint or f"`pi list` shows what is. {_other_scope(scope)}",
        )


def _slots_of(planner: Planner, named: Collection[str]) -> set[str]:
    """Return the slots of some packages, named by id, and servers, named as `mcp:NAME`."""
    servers = {pin.slot for pin in planner.served if pin.requested and f"mcp:{pin.server}" in named}
    return servers | {pin.id for pin in planner.locked if pin.id in named}


def _spec_of_member(member: Installation) -> str:
    """Return the source with which a bundle's member can be listed by itself."""
    if member.origins[0].startswith("path:"):
        return member.location
    return member.pin.id if member.pin.version else member.spec


def allowed_indexes(rules: Rules) -> list[Index] | None:
    """Return the indexes that every policy file with `packageIndexes` lists, or None if no file has it."""
    lists = [settings_indexes(f.settings, f.path) for f in rules.files if "packageIndexes" in f.settings]
    if not lists:
        return None
    return [index for index in lists[0] if all(index.url in {i.url for i in each} for each in lists)]


def _other_scope(scope: ScopeFiles) -> str:
    return "Leave out -l for the user's packages." if scope.flag else "Pass -l for this project's packages."
