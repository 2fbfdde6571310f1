"""Going through every place where another agent looks, for what no lock holds."""

import glob
import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pi_common.other_agents.known import AGENTS, WRITTEN_FOR
from pi_common.other_agents.writing import Writer
from pi_host.packages.elsewhere.folders import pages_in, plugins_in, skills_in
from pi_host.packages.elsewhere.held import not_held
from pi_host.packages.elsewhere.items import MAX_ITEMS, Inventory, Item, Site, sites_of
from pi_host.packages.elsewhere.set_ups import enabled_plugins, personal_servers
from pi_host.packages.elsewhere.settings import SettingsFile
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError


class AtSite(NamedTuple):
    """What other agents have at one site that no lock holds, and the rules that it is judged by."""

    site: Site
    rules: Rules
    items: Sequence[Item]
    instructions: Sequence[Item]  # a project's own pages such as AGENTS.md, which are not for a lock to hold


class Elsewhere(NamedTuple):
    """What other agents have that no lock holds, and what could not be looked through."""

    sites: Sequence[AtSite]  # those that have any
    problems: Sequence[Finding]

    @property
    def items(self) -> list[Item]:
        """The items of all sites."""
        return [item for each in self.sites for item in each.items]


def find_elsewhere(
    scopes: Sequence[ScopeFiles], users_rules: Rules, instruction_names: Sequence[str] = ()
) -> Elsewhere:
    """List what other agents have in these scopes. A project is judged by its own rules, trusted or not."""
    sites = [site for scope in scopes for site in sites_of(scope)]
    inventory, found = _gather(sites), []
    for site in sites:
        items = [item for item in inventory.items if item.site is site]
        instructions = _instructions(site, instruction_names)
        if not items and not instructions:
            continue
        rules = users_rules
        if site.scope.name == "project":
            try:
                rules = Rulebook(site.scope.places).for_project
            except PiError as error:
                inventory.skip(site, site.scope.folder / "policy.json", error.message)
        found.append(AtSite(site, rules, not_held(items, site, rules), instructions))
    return Elsewhere(found, inventory.problems)


def _instructions(site: Site, names: Sequence[str]) -> list[Item]:
    """List a project's files of these names, and each agent's rules. A link to another counts once."""
    if site.scope.name == "user" or not names:
        return []
    patterns = [pattern for _, writer in WRITTEN_FOR.values() for pattern in writer.project.rules]
    rules = (name for each in patterns for name in _matching(site.base, each))
    found = [*names, *islice(rules, MAX_ITEMS)]
    files = {os.path.realpath(site.base / name): name for name in found if os.path.exists(site.base / name)}
    return [Item("instructions", name, site, site.base / name) for name in files.values()]


def _matching(base: Path, pattern: str) -> Iterator[str]:
    """Yield the paths that fit a glob. `Path.glob` follows no link below `**`, so it always ends."""
    return (str(path.relative_to(base)) for path in base.glob(pattern))


def _gather(sites: Sequence[Site]) -> Inventory:
    inventory = Inventory()
    home = next((site for site in sites if site.scope.name == "user"), None)
    for site in sites:
        for agent in AGENTS:
            if agent.writer is None:
                continue
            for item in _in_locations(agent.writer, site, inventory):
                inventory.add(item, agent.name)
            for item in enabled_plugins(agent, site, inventory):
                inventory.add(item, agent.name)
            for item in personal_servers(agent, site, home, inventory) if home and site != home else ():
                inventory.add(item, agent.name)
    return inventory


def _in_locations(writer: Writer, site: Site, inventory: Inventory) -> Iterator[Item]:
    """Yield what is in one agent's folders and files of settings."""

    def paths(names: Sequence[str]) -> Iterator[Path]:
        for name in names:
            path = writer.locate(name, site.scope.name, site.base, site.scope.places.env)
            if "*" in name:
                found = glob.glob(path.name, root_dir=path.parent, include_hidden=True)
                yield from (path.parent / each for each in sorted(found))
            else:
                yield path

    locations = writer.locations(site.scope.name)
    for folder in paths(locations.skills):
        yield from skills_in(folder, site, inventory)
    # For some agents, a skill stands in for a command.
    for folder in paths([name for name in locations.commands if name not in locations.skills]):
        yield from pages_in(folder, "command", site, inventory)
    for folder in paths(locations.agents):
        yield from pages_in(folder, "agent", site, inventory)
    for folder in paths(locations.code):
        yield from plugins_in(folder, site, inventory)
    opened = cache(lambda file: SettingsFile(file, site, inventory))
    readers = [
        (locations.servers, SettingsFile.servers),
        (locations.hooks, SettingsFile.hooks),
        (locations.programs, SettingsFile.programs),
        (locations.variables, SettingsFile.variables),
        (locations.packages, SettingsFile.packages),
    ]
    for listings, read in readers:
        for listing in listings:
            for file in paths(listing.files):
                yield from read(opened(file), listing)
