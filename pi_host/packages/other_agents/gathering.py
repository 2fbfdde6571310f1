"""Reading a scope's packages and servers, through the gate, into what its other agents should have."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pi_common.other_agents.writing import Entry, GatedServer
from pi_host.packages.load.both_scopes import loadable
from pi_host.packages.load.installed import as_package
from pi_host.packages.load.package import InstalledPackage, servers_brought
from pi_host.packages.load.reader import ScopeReader
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.load.variable_names import variables_by_server
from pi_host.packages.lock import parse_both_sides, pins_for, reachable
from pi_host.packages.other_agents.local_folders import keep_out_of
from pi_host.packages.other_agents.skill_files import PackageFiles
from pi_host.packages.other_agents.spelling import Names, PackageSpeller
from pi_host.packages.other_agents.targets import Target
from pi_host.packages.other_agents.wanted import Wanted
from pi_host.packages.scopes.files import ScopeFiles, ScopeState
from pi_host.packages.scopes.servers import entries_of
from pi_host.packages.store.artefacts import PackageStore
from pi_host.packages.store.marks import Watch
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError


def wanted_for(
    scope: ScopeFiles, ids: Sequence[str], rules: Rules, state: ScopeState | None = None
) -> Wanted:
    """Spell what a scope has installed, or would have in `state`, for the agents with these ids."""
    wanted = Wanted([Target(id_, scope) for id_ in ids])
    if not ids:
        return wanted
    statuses = ScopeReader(scope, rules, Watch(), state).packages()
    loading = [status for status in statuses if status.installation and not status.problem]
    packages = list(map(as_package, loadable(loading)[0]))
    _note_waiting(wanted, scope, statuses, {package.name for package in packages})
    names = Names()
    folders = [(package, _files_of(status, scope)) for status, package in zip(loading, packages, strict=True)]
    for package, files in folders:
        PackageSpeller(wanted, names, package, files).add_all()
    for package_name, server in _servers(scope, packages):
        for target in wanted.targets:
            if target.writer.about_server and (advice := target.writer.about_server(server)):
                wanted.advice.append(f"For the server {server.name} in {target.name}: {advice}.")
            for listing in target.locations.servers:
                spell = listing.server or target.writer.server
                wanted.add_entry(target, [listing], package_name, Entry(server.name, spell(server)))
    for package, files in folders:
        if files.locked is None:
            keep_out_of(wanted, package.name, Path(files.top))
    return wanted


def _note_waiting(
    wanted: Wanted, scope: ScopeFiles, statuses: Sequence[PackageStatus], loading: set[str]
) -> None:
    pins = []
    with suppress(PiError):
        pins = pins_for(parse_both_sides(scope.lock_text(scope.state()), scope.lock_path))
    held = [status for status in statuses if status.problem]
    judged = [status for status in held if status.candidate]

    def with_members(some: Sequence[PackageStatus]) -> set[str]:
        ids = reachable(pins, filter(None, (status.id for status in some)))
        return ({status.name for status in some} | {pin.name for pin in pins if pin.id in ids}) - loading

    wanted.waiting, wanted.refused = with_members(held), with_members(judged)


def _files_of(status: PackageStatus, scope: ScopeFiles) -> PackageFiles:
    assert status.installation
    key = status.installation.tree or status.installation.key
    record = PackageStore(scope.places).record(key) if key else None
    return PackageFiles(os.path.realpath(status.top), record.files if record else None)


def _servers(scope: ScopeFiles, packages: Sequence[InstalledPackage]) -> Iterator[tuple[str, GatedServer]]:
    """List the servers that are switched on, each with the name of the package that brings it."""
    entries = entries_of(scope)
    own = [entry for entry in entries if entry.is_whole]
    switched_off = {entry.name for entry in entries if entry.fields.get("enabled") is False}
    owners = {name: package.name for name, (package, _) in servers_brought(packages).items()}
    owners |= {entry.name: "" for entry in own}
    variables = variables_by_server(own, packages)
    for name, owner in owners.items():
        if name not in switched_off:
            yield owner, GatedServer(name, variables[name])
