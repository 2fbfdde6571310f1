"""Finding the skills, commands, agents and plugins in another agent's folders.

Ignore files count for nothing here, since the other agent may load what they name.
"""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from pi_common.analysis.file_kinds import kind_by_name
from pi_common.other_agents.known import agent_id
from pi_host.packages.elsewhere.items import Inventory, Item, Kind, Site

MAX_NAMES = 50_000  # of files and folders, below one folder
SKILL_FILE = "skill.md"  # in lower case, since some file systems take any
_NOT_ENTERED = (".git", "node_modules", "__pycache__")
_PAGE_SUFFIXES = (".md", ".toml")


def skills_in(folder: Path, site: Site, inventory: Inventory) -> Iterator[Item]:
    """Yield the skills at any depth of a folder."""
    for parent, children in _walk(folder, site, inventory):
        file = next((child for child in children if child.name.lower() == SKILL_FILE), None)
        if file:
            yield Item("skill", parent.name, site, file, found_in=folder)
        if file and parent != folder:  # all that is below it is read as a part of it
            children.clear()


def pages_in(folder: Path, kind: Kind, site: Site, inventory: Inventory) -> Iterator[Item]:
    """Yield the commands or agents at any depth of a folder, which are one file each."""
    for _, children in _walk(folder, site, inventory):
        for file in children:
            if file.suffix.lower() in _PAGE_SUFFIXES and not os.path.isdir(file):
                yield Item(kind, agent_id(file).removesuffix(".prompt"), site, file, found_in=folder)


def plugins_in(folder: Path, site: Site, inventory: Inventory) -> Iterator[Item]:
    """Yield the plugins in a folder: each file of code, and each folder."""
    if not inventory.can_open(site, folder):
        return
    for child in _children(folder, site, inventory):
        if os.path.isdir(child) or kind_by_name(child.name) not in (None, "instructions"):
            yield Item("plugin", child.name, site, child, found_in=folder)


def _walk(top: Path, site: Site, inventory: Inventory) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each folder once, with what it holds. To empty that list is to go no deeper there."""
    waiting, seen, count = deque([top]), set[str](), 0
    while waiting:
        folder = waiting.popleft()
        real = os.path.realpath(folder)
        if real in seen or not inventory.can_open(site, folder):
            continue
        seen.add(real)
        children = _children(folder, site, inventory)
        count += len(children)
        if count > MAX_NAMES:
            inventory.skip(site, top, f"{top} has over {MAX_NAMES:,} files, and the rest were not read")
            return
        yield folder, children
        waiting += (child for child in children if os.path.isdir(child) or _is_broken_link(child))


def _children(folder: Path, site: Site, inventory: Inventory) -> list[Path]:
    try:
        os.stat(f"{folder}/.")  # one that can be listed and not entered would seem to hold nothing
        return [folder / name for name in sorted(os.listdir(folder)) if name not in _NOT_ENTERED]
    except NotADirectoryError:
        return []
    except OSError as error:
        inventory.skip(site, folder, f"{folder}: {error.strerror}")
        return []


def _is_broken_link(path: Path) -> bool:
    """Whether a link may be meant for a folder that is not there. A page's is reported with that page."""
    return not os.path.exists(path) and path.suffix.lower() not in _PAGE_SUFFIXES
