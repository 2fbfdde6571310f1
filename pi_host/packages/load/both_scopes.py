"""Which packages load, from both scopes together. `installed` keeps the answer until a file changes."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pi_common.layouts.resources import KINDS
from pi_common.permissions import table_of
from pi_host.config.places import Places
from pi_host.packages.load.held_back import held_back
from pi_host.packages.load.package import EVERY_ENTRY, HeldBack
from pi_host.packages.load.reader import ScopeReader
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.scopes.entries import Listed
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import config_in
from pi_host.packages.sources.host import site_folders
from pi_host.packages.store.artefacts import PackageStore
from pi_host.packages.store.marks import Watch
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError


def statuses_of_scopes(places: Places, rules: Rules, watch: Watch) -> list[PackageStatus]:
    """List the user's packages and, if the project loads, its own. Those that it replaces have a problem."""
    if rules.mistake:
        raise rules.mistake
    watch.see([*site_folders(), rules.recalls.path])
    rules.recalls.read()  # after it is marked, so that no answer is cached for a newer file than it rests on
    users = ScopeReader(ScopeFiles.of(places, "user"), rules, watch).packages()
    if not rules.project_loads or places.project_dir == places.agent_dir:
        return users
    reader = ScopeReader(ScopeFiles.of(places, "project"), rules, watch)
    projects = reader.packages()
    for item in reader.listed:
        if item.is_delta and item.source:
            projects += _apply_delta(reader, item, [*users, *projects])
    taken = {key for status in projects for key in _identities(status)}
    for status in users:
        if taken & _identities(status):
            status.problem, status.is_overridden = "the project has its own", True
    return users + projects


def loadable(statuses: Sequence[PackageStatus]) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the fields of each `InstalledPackage` as JSON, and a warning for each package that has one."""
    by_problem: dict[str, list[str]] = {}
    for status in statuses:
        if status.problem and not status.is_overridden:
            by_problem.setdefault(status.problem, []).append(status.spec)
    warnings = [_not_loaded(specs, problem) for problem, specs in by_problem.items()]
    warnings += [f"{s.spec}: {s.warning}" for s in statuses if s.warning and not s.problem]
    return [_fields(status) for status in statuses if not status.problem], warnings


def _not_loaded(specs: Sequence[str], problem: str) -> str:
    """Word one warning for all the packages that have the same problem."""
    if len(specs) == 1:
        return f"{specs[0]} was not loaded: {problem}"
    return f"{len(specs)} packages were not loaded ({', '.join(specs)}). For each, {problem}"


def not_loadable(statuses: Sequence[PackageStatus], places: Places) -> list[HeldBack]:
    """List the packages that do not load, and those that load without a guard of theirs."""
    found = (held_back(status, PackageStore(places)) for status in statuses if not status.is_overridden)
    return [each for each in found if each]


def all_held_back(places: Places, rules: Rules) -> list[HeldBack]:
    """List what is held back when a policy or a scope's files cannot be read, so that no package loads."""
    found = [HeldBack("its packages", EVERY_ENTRY, may_guard=False)]
    for scope in ScopeFiles.both(places) if rules.project_loads else [ScopeFiles.of(places, "user")]:
        try:
            statuses = ScopeReader(scope, Rules(rules.shared_recalls), Watch()).packages()
        except PiError:
            found.append(HeldBack(f"What {scope.settings_path} names", EVERY_ENTRY, True, is_read=False))
        else:
            found += not_loadable([replace(each, problem="no package loads") for each in statuses], places)
    return found


def _fields(status: PackageStatus) -> dict[str, Any]:
    assert status.grant
    importable = [s for s in (status, *status.libraries) if s.facts.import_root]
    modules = {status.path(file): name for name, file in status.facts.modules.items()}
    # What a package declares may depend on its libraries, so they are part of its digest.
    digests = [status.digest, *(library.digest for library in status.libraries)]
    return {
        "name": status.name,
        "version": status.version,
        "source": status.spec,
        "scope": status.scope,
        "root": str(status.folder),
        "digest": hashlib.sha256(" ".join(digests).encode()).hexdigest(),
        "modules": [name for file, name in modules.items() if file in status.resources["extensions"]],
        "import_paths": [os.path.normpath(s.top / (s.facts.import_root or "")) for s in importable],
        "resources": {kind: [str(f) for f in status.resources[kind] if f not in modules] for kind in KINDS},
        "permissions": table_of(status.grant.permissions),
        "run": status.grant.run,
        "import_digests": [s.digest for s in importable],
        "keys": [
            key
            for s in (status, *status.libraries)
            if s.installation and (key := s.installation.tree or s.installation.key)
        ],
        "leeway": status.leeway.table(),
        "entry": status.entry,
        "members": status.members,
        "id": status.installation.pin.id if status.installation else status.origin,
        "parts": _parts(status),
        "origin": status.origin,
        "identity": status.identity,
        "served_by": status.installation.served_by if status.installation else "",
        "settings": status.facts.settings,
        "config": config_in(status.terms),
    }


def _parts(status: PackageStatus) -> dict[str, Any]:
    facts = status.facts
    if facts.plugin is None and not facts.servers:
        return {}
    files = {kind: getattr(facts, kind) for kind in ("shell_lines", "agents", "context")}
    return {kind: [str(status.path(file)) for file in names] for kind, names in files.items()} | {
        "plugin": None if facts.plugin is None else facts.plugin or status.name,
        "laid_out_for": list(facts.laid_out_for),
        "commands": {str(status.path(file)): name for file, name in facts.commands.items()},
        "servers": facts.server_entries,
        "hooks": [hook.table() for hook in facts.hooks],
    }


def _apply_delta(reader: ScopeReader, item: Listed, statuses: Sequence[PackageStatus]) -> list[PackageStatus]:
    """Switch resources of the package that the entry names. A folder needs no other entry."""
    assert item.source
    named = [
        s
        for s in statuses
        if item.source.origin in (s.origin, s.root and s.root.source and s.root.source.origin)
    ]
    for status in named:
        status.filter(item.entry, as_delta=True)
    if named:
        return []
    if item.source.loads_in_place:
        status = reader.folder(item.source)
    else:
        problem = f"it only filters a package of yours, which you lack. Run `pi install {item.spec}`."
        status = PackageStatus(item.source.name, item.spec, "project", item.source.origin, problem=problem)
    status.root = item
    status.filter(item.entry)
    return [status]


def _identities(status: PackageStatus) -> set[str]:
    """List what makes two packages the same: one origin, or one Python distribution."""
    return {status.origin, f"pypi:{status.name}"} if status.facts.import_root else {status.origin}
