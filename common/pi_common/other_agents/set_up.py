"""What `pi import` can find in another agent's settings, and the steps that the agents have in common."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.other_agents.writing import PROGRAM, Table


class Search(NamedTuple):
    """Where to look: in the settings of the project at `cwd`, or else in the user's."""

    cwd: Path
    env: Mapping[str, str]
    in_project: bool

    def is_shared(self, file: Path) -> bool:
        """Say whether a file is part of the project. In the home folder, or behind a link, it is not."""
        project = self.cwd.resolve()
        return project != Path.home().resolve() and Path(os.path.realpath(file)).is_relative_to(project)


class FoundServers(NamedTuple):
    """MCP servers, as the other agent writes them."""

    entries: Table  # by name
    turned_off: Container[str] = ()
    shared: Container[str] = ()  # those that are written in a file of the project


class FoundPlugin(NamedTuple):
    """A plugin that is turned on, and the source from which it can be installed here."""

    name: str
    source: str


class NotImported(NamedTuple):
    """Something that the other agent has, and that cannot be brought in."""

    message: str
    plugin: str = ""  # its name, if it is a plugin that is turned on


Found = FoundServers | FoundPlugin | NotImported


def plugins_of(enabled: Iterable[str], markets: Mapping[str, str | None], home: Path) -> Iterator[Found]:
    """Find a source for each `NAME@MARKETPLACE`, given each marketplace's source.

    The marketplace is preferred, so that the plugin is locked. Failing that, the source is the newest copy
    that the other agent keeps in its `home`.
    """
    for plugin in enabled:
        name, _, market = plugin.partition("@")
        copies = sorted((home / "plugins/cache" / market / name).glob("*/"), key=os.path.getmtime)
        if markets.get(market):
            yield FoundPlugin(name, f"{markets[market]}#plugin={name}")
        elif copies:
            yield FoundPlugin(name, str(copies[-1]))
        else:
            yield NotImported(f"the plugin {name}: it is not known where {market} is", name)


def git_source(place: object, ref: object) -> str | None:
    """Return our source for a repository's URL or its `OWNER/NAME` on GitHub. A path or a file has none."""
    if not isinstance(place, str) or place.startswith(("/", ".", "~")) or place.endswith(".json"):
        return None
    url = place if ":" in place else f"github.com/{place}"
    return f"git:{url}@{ref}" if ref else f"git:{url}"


def table_at(value: Any, *keys: str) -> Table:
    """Return the table that these keys lead to, or an empty one if they lead to anything else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def words_at(table: Table, key: str) -> list[str]:
    """Return the list under a key as text, or an empty one if the key holds anything else."""
    value = table.get(key)
    return list(map(str, value)) if isinstance(value, list) else []


def has_own_hooks(settings: Table) -> bool:
    """Say whether an agent's settings have a hook besides those that were written for our packages."""
    groups = [
        each for listed in table_at(settings, "hooks").values() if isinstance(listed, list) for each in listed
    ]
    return any(f"{PROGRAM} hook run " not in str(group) for group in groups)
