"""Finding what an agent's own set-up adds to its folders: plugins, and a user's servers for one project."""

import os
from collections.abc import Iterator
from pathlib import Path

from pi_common.layouts.plugins.pages import text_of
from pi_common.other_agents.interface import OtherAgent
from pi_common.other_agents.set_up import Found, FoundPlugin, FoundServers, NotImported, Search
from pi_host.packages.elsewhere.items import Inventory, Item, Site
from pi_host.packages.elsewhere.settings import server_entry
from pi_host.web.urls import redact
from pi_sdk.errors import PiError, what_failed


def enabled_plugins(agent: OtherAgent, site: Site, inventory: Inventory) -> Iterator[Item]:
    """Yield the plugins that an agent's settings turn on, unless they were found in its folders."""
    known = {item.name for item in inventory.items if item.kind == "plugin" and item.site == site}
    files = _settings_files(agent, site)
    for found in _set_up(agent, site, inventory):
        if isinstance(found, NotImported) and found.plugin:
            found = FoundPlugin(found.plugin, "")
        if not isinstance(found, FoundPlugin) or found.name in known:
            continue
        if os.path.isabs(found.source) and os.path.isdir(found.source) and site.may_read(Path(found.source)):
            yield Item("plugin", found.name, site, Path(found.source))
        else:
            file = next((each for each in files if found.name in text_of(each)), site.base)
            yield Item("plugin", found.name, site, file, source=redact(found.source))


def personal_servers(agent: OtherAgent, project: Site, home: Site, inventory: Inventory) -> Iterator[Item]:
    """Yield the servers that the user has given an agent for one project, in the home folder's settings."""
    known = [(item.name, item.entry) for item in inventory.items if item.kind == "server"]
    assert agent.writer
    name = agent.writer.home.servers[0].files[0]
    file = agent.writer.locate(name, "user", home.base, home.scope.places.env)
    if not os.path.isfile(file):
        return
    for found in _set_up(agent, project, inventory):
        if not isinstance(found, FoundServers):
            continue
        for name, written in found.entries.items():
            if name in found.shared or not isinstance(written, dict):
                continue
            entry = server_entry(written)
            if entry and (name, entry) not in known:
                yield Item("server", name, home, file, entry=entry)


def _set_up(agent: OtherAgent, site: Site, inventory: Inventory) -> Iterator[Found]:
    """Ask an agent's record what it has. Where its files are known to be unreadable, that has been said."""
    if agent.find_set_up is None or not all(map(site.may_read, _settings_files(agent, site))):
        return
    try:
        yield from agent.find_set_up(Search(site.base, site.scope.places.env, site.scope.name == "project"))
    except (PiError, OSError, ValueError) as error:
        why = what_failed(error)
        if not any(why.startswith((f"{each.file}:", f"{each.file}/")) for each in inventory.problems):
            file = _settings_files(agent, site)[0]
            inventory.skip(site, file, f"the plugins of {agent.name} were not listed: {why}", "low")


def _settings_files(agent: OtherAgent, site: Site) -> list[Path]:
    assert agent.writer
    scope = site.scope
    locations = agent.writer.locations(scope.name)
    names = [name for listing in (*locations.hooks, *locations.servers) for name in listing.files]
    return [agent.writer.locate(name, scope.name, site.base, scope.places.env) for name in names]
