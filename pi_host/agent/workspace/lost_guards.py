"""Finding the guards that a session should have and lacks, by no choice of the user's.

A guard is an extension that hears `tool_call`. One that does not load cannot say so, so this goes by a
record of the guards that were in force, and by reading code.
"""

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pi_host.agent.workspace.configuration import Configuration
from pi_host.agent.workspace.sources import Sources
from pi_host.config.places import Places, Scope
from pi_host.packages.load.installed import installed_packages
from pi_host.packages.load.package import EVERY_ENTRY
from pi_host.plugins.manager import Plugins
from pi_host.plugins.plugin import Plugin
from pi_host.security.trust.decisions import trusted_hashes
from pi_host.security.trust.restrictions import Restrictions

_MEND = "Mend what is said above, or remove it. To run without extensions, pass --no-extensions."


class Loss(NamedTuple):
    """One way for a guard to be lost, as the user is told of it."""

    message: str  # with {} for the names
    remedy: str
    question: str = "Run tools without a guard, for this session?"  # for the terminal


WAS_IN_FORCE = Loss("The guard {} was in force, and does not load now.", _MEND)
NEVER_LOADED = Loss("The guard {} does not load.", _MEND)
GIVEN_WITH_E = Loss("The guard {} does not load.", "Mend it, or leave out its -e.")
NEVER_READ = Loss(
    "A guard may be missing, as what the settings list has not been read: {}.",
    "Run `pi install`, or take it out of the settings. To run without extensions, pass --no-extensions.",
)
UNTRUSTED = Loss(
    "This project's guard {} does not load, as the project is no longer trusted.",
    "Review it with `pi trust --status` and run `pi trust`, or pass --no-approve to run without it.",
)
NOT_STARTED = Loss("The guard {} failed as the session began.", _MEND)
CEASED = Loss(
    "{} was a guard, and its code has changed so that it no longer hears of tool calls.",
    "Mend it or roll it back. If that is meant, run `pi install --drop-guard NAME`.",
)
RESTARTED = Loss(
    "The process of the guard {} ended, and what the guard had been told is lost.",
    "/reload starts it afresh, as do `switch_session` and `new_session` over RPC. Then set it up again.",
    "Go on with a guard that has started afresh?",
)


def lost_at_load(config: Configuration, sources: Sources, plugins: Plugins) -> dict[str, Loss]:
    """Return the guards that did not load, by name."""
    lost: dict[str, Loss] = {}
    wants_all = sources.wants("extensions")
    for scope in config.scopes if wants_all else ():
        lost |= dict.fromkeys(_recorded_and_gone(config.places, scope, sources, plugins), WAS_IN_FORCE)
    for plugin in plugins.unloaded:
        if is_written_as_guard(plugin, plugins):
            lost.setdefault(
                plugin.owner.name, GIVEN_WITH_E if plugin.owner.scope == "temporary" else NEVER_LOADED
            )
    for each in sources.held_back:
        if each.may_guard and (wants_all or each.name in sources.required):
            lost.setdefault(each.name, NEVER_LOADED if each.is_read else NEVER_READ)
    for plugin in plugins.all:
        if plugin.grant and plugin.grant.has_dropped_guard and plugin.owner.name in sources.required:
            lost.setdefault(plugin.owner.name, NEVER_LOADED)
    if wants_all and not config.trust.trusted and config.options.get("approve") is not False:
        for name in _of_untrusted_project(config):
            lost.setdefault(name, UNTRUSTED)
    return lost


def is_written_as_guard(plugin: Plugin, plugins: Plugins) -> bool:
    """Whether an extension's code, or a file that it may import, names the event of a tool call."""
    from pi_host.packages.guarding import mentions_guard, source_files

    extension = plugin.extension
    if extension.owner.scope == "builtin" or extension.plugin:
        return False
    entry = Path(extension.target)
    folder = extension.root or (entry.parent if entry.stem in ("index", "__init__") else None)
    files = {*source_files(Path(folder or entry)), *[entry] * extension.is_file}
    others = {Path(each.extension.target) for each in plugins.all if each is not plugin}
    return mentions_guard(files - others)


def ceased_guards(config: Configuration, sources: Sources, plugins: Plugins) -> dict[str, bool]:
    """Find those on record that still load and are no guards now. For each, say if its package has changed.

    With the same code, that is the doing of the user's own filters, flags or settings.
    """
    in_force = {plugin.owner.name for plugin in plugins.guards}
    ceased = {}
    for scope in config.scopes if sources.wants("extensions") else ():
        record = Restrictions.recalled(config.places, scope)
        digests = {package.name: package.digest for package in sources.packages if package.scope == scope}
        loose = {plugin.owner.name for plugin in plugins.all if not plugin.owner.is_package}
        for name in record.guards.keys() - in_force:
            if name in digests or name in loose:
                ceased[name] = name in digests and digests[name] != record.digests.get(name)
    return ceased


def record_guards(config: Configuration, sources: Sources, plugins: Plugins, lost: Collection[str]) -> None:
    """Bring the record of guards up to date. Those that are lost stay on it."""
    for scope in config.scopes if sources.wants("extensions") else ():
        if scope == "project" and config.options.get("approve") is not None:
            continue
        before = Restrictions.recalled(config.places, scope)
        packages = {package.name: package for package in sources.packages if package.scope == scope}
        hidden = {package.name for package in sources.packages} - packages.keys()  # by a nearer scope's own
        guards = {name: entry for name, entry in before.guards.items() if name in lost or name in hidden}
        digests = {name: digest for name, digest in before.digests.items() if name in guards}
        for name in (plugin.owner.name for plugin in plugins.guards if plugin.owner.scope == scope):
            guards[name] = packages[name].entry if name in packages else None
            if name in packages:
                digests[name] = packages[name].digest
        now = replace(before, guards=guards, digests=digests)
        if now != before:
            now.remember(config.places, scope)


def _recorded_and_gone(places: Places, scope: Scope, sources: Sources, plugins: Plugins) -> Iterator[str]:
    in_force = {plugin.owner.name for plugin in plugins.guards}
    failed = {plugin.owner.name for plugin in plugins.unloaded}
    failed |= {each.owner.name for each in plugins.all if each.grant and each.grant.has_dropped_guard}
    listed = {package.name for package in sources.packages}
    held = {each.entry for each in sources.held_back}
    for name, entry in Restrictions.recalled(places, scope).guards.items():
        if name in in_force:
            continue
        if entry is None:  # a loose file, which its user may simply have deleted
            is_gone = name in held or _is_out_of_reach(name)
        else:
            is_gone = name not in listed and bool({entry, EVERY_ENTRY} & held)
        if is_gone or name in failed:
            yield name


def _is_out_of_reach(path: str) -> bool:
    try:
        os.listdir(os.path.dirname(path))
        os.stat(path)
    except PermissionError:
        return True
    except OSError:
        return os.path.islink(path)
    return False


def _of_untrusted_project(config: Configuration) -> list[str]:
    """Those in force when it last ran. If it has not run since it was trusted, its code is read."""
    places = config.places
    recorded = list(Restrictions.recalled(places, "project").guards)
    if recorded or not config.trust.was_trusted:
        return recorded
    from pi_host.packages.guarding import mentions_guard

    loose = [name for name in trusted_hashes(places) or () if name.endswith((".py", ".ts", ".js"))]
    found = [name for name in loose if mentions_guard([places.cwd / name])]
    packages = installed_packages(places, config.rules._replace(project_loads=True)).packages
    return found + [each.name for each in packages if each.scope == "project" and each.may_guard()]
