"""How one package stands: what it would load, or why it may not."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pi_common.layouts.interface import Contents
from pi_common.layouts.patterns import adjust, select
from pi_common.layouts.resources import KINDS, Kind
from pi_host.packages.scopes.entries import Listed, entry_key
from pi_host.packages.scopes.files import Entry
from pi_host.packages.scopes.installation import Installation
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.candidate import Candidate
from pi_host.security.gate.grants import Grant
from pi_host.security.gate.leeway import Leeway


@dataclass
class PackageStatus:
    """How one package, library or server stands. It may load if it has no `problem`."""

    name: str
    spec: str
    scope: str
    origin: str
    installation: Installation | None = None
    top: Path = Path()
    facts: Contents = field(default_factory=Contents)
    whole: Contents | None = None  # as it was read, before any part was held back; None if it was not read
    is_as_locked: bool = False  # what is installed is what the settings and the lock ask for
    digest: str = ""
    level: str = "untrusted"
    grant: Grant | None = None
    problem: str | None = None
    unrun: Sequence[str] = ()  # its TypeScript, where that was installed before it could run
    candidate: Candidate | None = None  # as the gate was shown it
    is_recalled: bool = False  # refused by `blockAdvisories`
    is_overridden: bool = False  # the project has its own
    is_switched_off: bool = False  # a server whose entry says so
    leeway: Leeway = Leeway()  # how far the user can widen its grant
    is_required: bool = False  # by policy, so no filter applies
    terms: Sequence[Mapping[str, Any]] = ()  # those of its bundles that hold
    remark: str | None = None  # worth a warning, though it loads
    heard: Sequence[Finding] = ()  # against it and its libraries
    notes: list[str] = field(default_factory=list)  # for `pi list` alone
    libraries: Sequence["PackageStatus"] = ()  # the Python distributions that it needs, however indirectly
    members: Sequence[str] = ()  # the names of the packages that it brings, however indirectly
    root: Listed | None = None  # the entry that it is there for
    resources: dict[Kind, list[Path]] = field(default_factory=dict)  # those that are switched on

    @property
    def version(self) -> str | None:
        """Its version in the lock, or else in its own manifest."""
        return (self.installation and self.installation.pin.version) or self.facts.version

    @property
    def is_server(self) -> bool:
        """Whether it is an MCP server, and not a package."""
        return self.origin.startswith("mcp:")

    @property
    def id(self) -> str | None:
        """Its id in the lock, or else that of the entry that asks for it."""
        if self.installation:
            return self.installation.pin.id
        return self.root.source.id if self.root and self.root.source else None

    @property
    def identity(self) -> str:
        """The identity that its data folder belongs to."""
        return self.installation.identity if self.installation else self.origin

    @property
    def is_read(self) -> bool:
        """Whether this machine has seen what it holds."""
        return self.whole is not None or self.is_as_locked

    @property
    def has_all_members(self) -> bool:
        """Whether all that it lists is installed. A local bundle may have been edited to list more."""
        if self.installation and self.installation.key:
            return True
        return len(self.facts.packages) <= len(self.installation.members if self.installation else ())

    @property
    def warning(self) -> str | None:
        """What to warn of although it loads, in one line."""
        heard = [f"{each.package}: {each}" for each in self.heard[:5]]
        return "; ".join(filter(None, [self.remark, *heard])) or None

    @property
    def entry(self) -> str:
        """The key of the entry in the settings that it is there for."""
        return entry_key(self.root) if self.root else self.origin

    @property
    def folder(self) -> Path:
        """The folder that its resources' paths and filters count from."""
        return self.path(self.facts.root)

    def offered(self, kind: Kind) -> list[Path]:
        """List its files of one kind, on or off.

        An entry-point module counts as an extension, by its file.
        """
        modules = self.facts.modules.values() if kind == "extensions" else ()
        return [self.path(file) for file in (*modules, *self.facts.resources.get(kind, ()))]

    def path(self, file: str) -> Path:
        """Return the whole path of one of its files."""
        return Path(os.path.normpath(f"{self.top}/{file}"))

    def filter(self, entry: Entry, *, as_delta: bool = False) -> None:
        """Switch its resources on and off as an entry and its bundles say.

        With `as_delta`, the entry is a project's adjustment of what the user's own entry has chosen.
        """
        filters = entry if isinstance(entry, dict) and not self.is_required else {}
        for kind in KINDS:
            files, patterns = self.offered(kind), filters.get(kind)
            if filters.get("autoload") is False:
                files = adjust(files, self.resources[kind] if as_delta else [], patterns or [], self.folder)
            elif patterns is not None:
                files = select(files, patterns, self.folder) if patterns else []
            if not as_delta:
                forced = adjust(files, [], [each for each in patterns or () if each[:1] == "+"], self.folder)
                for theirs in (terms[kind] for terms in self.terms if kind in terms):
                    kept = {*forced, *(select(files, theirs, self.folder) if theirs else ())}
                    files = [file for file in files if file in kept]
            self.resources[kind] = files
