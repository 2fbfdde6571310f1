"""The things that other agents load, and the folders in which they are looked for."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pi_host.config.places import Places, repository_top
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.security.audit.findings import Finding

Kind = Literal["skill", "command", "agent", "server", "hook", "plugin", "setting", "instructions"]
MAX_ITEMS = 5000  # of one scope


class Site(NamedTuple):
    """A folder below which other agents look for their parts: a project's, or the home folder."""

    scope: ScopeFiles
    base: Path
    top: Path  # of the repository that `base` is in, or else `base` itself

    def may_read(self, path: Path) -> bool:
        """Say whether a path may be opened. A project's links must not bring private files into a report."""
        return self.scope.name == "user" or Path(os.path.realpath(path)).is_relative_to(self.top)

    def shown(self, path: Path) -> str:
        """Spell a path from the project's top, or from `~`."""
        if not path.is_relative_to(self.top):
            return str(path)
        return str(Path("~" if self.scope.name == "user" else "", path.relative_to(self.top)))


def sites_of(scope: ScopeFiles) -> list[Site]:
    """List a scope's sites. A project's are the working folder and those above it in the same repository."""
    home, cwd = Path.home().resolve(), scope.places.cwd
    if scope.name == "user":
        return [Site(scope, home, home)]
    top = repository_top(cwd)
    if top is None or home.is_relative_to(top):  # a repository of dotfiles is no project
        top = cwd
    folders = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(top)]
    return [Site(_project_at(folder, scope.places), folder, top) for folder in folders]


def _project_at(folder: Path, places: Places) -> ScopeFiles:
    return ScopeFiles.of(replace(places, cwd=folder), "project")


@dataclass
class Item:
    """One thing that another agent loads."""

    kind: Kind
    name: str
    site: Site
    path: Path  # a skill's `SKILL.md`, a plugin's folder, or the file that it is or is listed in
    line: int | None = None  # of its entry
    entry: Mapping[str, Any] | None = None  # of a server or hook. It may hold secrets, so it is never shown.
    source: str | None = None  # set for a plugin that the agent fetches itself; empty if that is not known
    found_in: Path | None = None  # the agent's folder, for one that is no entry in a file
    is_claimed: bool = False  # the scope's record of copies names it, which proves nothing
    stray: str = ""  # in a locked copy of a skill, a file that was added or changed
    agents: list[str] = field(default_factory=list)  # those in whose folders it was found

    @property
    def label(self) -> str:
        """Its kind, as a message names it."""
        return "MCP server" if self.kind == "server" else self.kind

    @property
    def described(self) -> str:
        """Its kind in a sentence, such as "a skill"."""
        return f"an {self.label}" if self.kind in ("agent", "server") else f"a {self.label}"

    @property
    def place(self) -> str:
        """Where it is, from the project's top or from `~`."""
        return self.site.shown(self.path.parent if self.kind == "skill" else self.path)

    def finding(self, kind: str, message: str, severity: str = "") -> Finding:
        """Make a finding about it, at its place."""
        return Finding(kind, self.name, message, severity, file=self.path, line=self.line)


class Inventory:
    """Gathers items, each once however many agents read it, and what could not be looked through."""

    def __init__(self) -> None:
        self._items: dict[object, Item] = {}
        self._counts: dict[str, int] = {}  # by scope
        self._problems: dict[str, Finding] = {}  # by real path

    @property
    def items(self) -> list[Item]:
        """All that was found, in that order."""
        return list(self._items.values())

    @property
    def problems(self) -> list[Finding]:
        """An `unchecked` finding for each file or folder that could not be looked through."""
        return list(self._problems.values())

    def add(self, item: Item, agent: str) -> None:
        """Note that an agent reads an item."""
        scope, key = item.site.scope.name, _identity(item)
        if key not in self._items:
            if self._counts.get(scope) == MAX_ITEMS:
                message = f"other agents have over {MAX_ITEMS:,} things here, and the rest were not read"
                self.skip(item.site, item.site.top, message)
                return
            self._counts[scope] = self._counts.get(scope, 0) + 1
        known = self._items.setdefault(key, item)
        if agent not in known.agents:
            known.agents.append(agent)

    def skip(self, site: Site, path: Path, why: str, severity: str = "") -> None:
        """Note that a file or folder was not looked through. `why` names it."""
        finding = Finding("unchecked", site.scope.name, why.replace(str(path), site.shown(path)), severity)
        self._problems.setdefault(os.path.realpath(path), replace(finding, file=path))

    def can_open(self, site: Site, path: Path) -> bool:
        """Say whether there is something to read at a path. A link that cannot be followed is noted."""
        try:
            os.stat(path)
        except PermissionError as error:  # so there may be something
            closed = next(each for each in (path, *path.parents) if os.path.lexists(each))
            self.skip(site, closed, f"{closed}: {error.strerror}")
            return False
        except OSError:
            if os.path.islink(path):
                self.skip(site, path, f"{path} is a link that leads nowhere", "low")
            return False
        if not site.may_read(path):
            self.skip(site, path, f"{path} leads out of the project, so it was not read")
            return False
        return True


def _identity(item: Item) -> Sequence[object]:
    if item.kind == "skill":  # two may share their text by a link, and carry different scripts
        return item.kind, os.path.realpath(item.path.parent)
    if item.entry is None and item.source is None:
        return item.kind, os.path.realpath(item.path)
    return item.kind, os.path.realpath(item.path), item.name, repr(item.entry), item.source
