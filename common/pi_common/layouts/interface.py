"""What every layout gives, whatever files it reads that from."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Any, Protocol

from pi_common import code_kinds
from pi_common.layouts.resources import Kind
from pi_common.left_out import LeftOut, Omission
from pi_common.manifest import API, read_manifest
from pi_common.permissions import Permissions, permissions_of, table_of
from pi_common.runnable import CommandHook, PackagedServer
from pi_sdk.records import record

ENTRY_POINT_GROUP = "pi_host"
READING = 4  # raised when more of a plugin is understood, so that those in a store are read again


@record
class Contents:
    """All that a package holds and asks for. Paths are relative to its top folder."""

    name: str | None = None
    version: str | None = None
    root: str = "."  # the folder of its pi.toml and its resources
    import_root: str | None = None  # set for a Python distribution
    modules: Mapping[str, str] = field(default_factory=dict)  # entry-point module -> its file
    resources: Mapping[Kind, Sequence[str]] = field(default_factory=dict)
    api: int = API
    packages: Sequence[str] = ()
    requires: Sequence[str] = ()
    requires_python: str = ""
    permissions: Permissions | None = None
    lost_links: Sequence[str] = ()  # left out when it was unpacked
    servers: Sequence[PackagedServer] = ()
    plugin: str | None = None  # set for another agent's plugin: what goes before its commands' names
    laid_out_for: Sequence[str] = ()  # the names of the other agents that it is a plugin of
    commands: Mapping[str, str] = field(default_factory=dict)  # a prompt or skill in its syntax -> its name
    shell_lines: Sequence[str] = ()  # those of `commands` that run a shell line
    agents: Sequence[str] = ()  # files that each describe a subagent
    context: Sequence[str] = ()  # files that join the system prompt
    hooks: Sequence[CommandHook] = ()
    left_out: Sequence[LeftOut] = ()
    terms: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # a bundle's, by member's source
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # as pi.toml declares them
    reading: int = READING
    gained: Sequence[str] = ()  # keys of `code` that an earlier reading of the same files left out

    def table(self) -> dict[str, Any]:
        """Return the JSON form, in which the store keeps it."""
        return vars(self) | {
            "permissions": table_of(self.permissions),
            "servers": self.server_entries,
            "hooks": [hook.table() for hook in self.hooks],
            "left_out": [part.table() for part in self.left_out],
        }

    @classmethod
    def from_table(cls, saved: Mapping[str, Any]) -> "Contents":
        """Undo `table`, also as an earlier release wrote it."""
        fields = {key: value for key, value in saved.items() if key != "guards_left_out"}
        fields["permissions"] = permissions_of(saved.get("permissions"))
        fields["servers"] = [PackagedServer(name, entry) for name, entry in saved.get("servers", {}).items()]
        fields["hooks"] = [CommandHook.from_table(hook) for hook in saved.get("hooks", ())]
        fields["left_out"] = [LeftOut.from_table(part) for part in saved.get("left_out", ())]
        return cls(**fields)

    @property
    def server_entries(self) -> dict[str, Mapping[str, Any]]:
        """Its servers as `mcp.json` would list them: each name, with its entry."""
        return {server.name: server.entry for server in self.servers}

    def known_as(self, source_name: str, locked_name: str | None) -> str:
        """Return its name when it comes from git or a folder, where a plugin goes by its manifest.

        One that was locked under the name of its `package.json` or its source keeps that, since settings,
        policy and its data folder go by it.
        """
        if self.plugin is None or self.import_root:
            return self.name or source_name
        if locked_name and locked_name in (self.name, source_name):
            return locked_name
        return self.plugin or source_name

    @property
    def unreadable(self) -> LeftOut | None:
        """Why nothing of what it has for other agents could be read, if that is so."""
        return next((part for part in self.left_out if part.why is Omission.UNREADABLE), None)

    @property
    def guards_left_out(self) -> int:
        """How many of its hooks before a tool call cannot run here."""
        return len([part for part in self.left_out if part.is_guard])

    @property
    def code(self) -> dict[str, str]:
        """Map a key for each server, file with shell lines and hook to its kind, an id in `code_kinds`."""
        kinds = {server.key: code_kinds.SERVERS for server in self.servers}
        skills = set(self.resources.get("skills", ()))
        for file in self.shell_lines:
            kinds[file] = code_kinds.SHELL_LINES_IN_SKILLS if file in skills else code_kinds.SHELL_LINES
        kinds |= {hook.key: hook.kind for hook in self.hooks}
        return kinds | {key: code_kinds.newly_supported(kinds[key]) for key in self.gained if key in kinds}

    @property
    def runs(self) -> frozenset[str]:
        """The kinds of code that it has besides extensions."""
        return frozenset(self.code.values())

    def running_only(self, agreed: Collection[str]) -> "Contents":
        """Leave out the servers, shell lines and hooks that are of none of these kinds."""
        kept = {key for key, kind in self.code.items() if kind in agreed}
        return replace(
            self,
            servers=[server for server in self.servers if server.key in kept],
            shell_lines=[file for file in self.shell_lines if file in kept],
            hooks=[hook for hook in self.hooks if hook.key in kept],
        )

    @property
    def scripts(self) -> list[str]:
        """The extensions in TypeScript or JavaScript."""
        return [file for file in self.resources.get("extensions", ()) if not file.endswith(".py")]

    def without_scripts(self) -> "Contents":
        """Leave out the extensions in TypeScript or JavaScript."""
        kept = [file for file in self.resources.get("extensions", ()) if file.endswith(".py")]
        return replace(self, resources={**self.resources, "extensions": kept})

    @property
    def has_code(self) -> bool:
        """Whether loading it may run anything: an extension, a server, a hook or a shell line."""
        return bool(self.modules or self.resources.get("extensions") or self.runs)

    @property
    def is_package(self) -> bool:
        """Whether it has anything for the agent. A wheel that has not is a library."""
        return (
            bool(self.modules or self.packages or self.resources or self.servers) or self.plugin is not None
        )


class Layout(Protocol):
    """One way in which a folder may be laid out as a package."""

    def read(self, top: Path) -> Contents | None:
        """Return what the package holds, or None if it is not laid out this way."""

    def references(self, top: Path) -> list[str]:
        """List the paths and globs that its manifests name, which may lie outside it. Never raises."""


def canonical(name: str) -> str:
    """Normalise a Python distribution's name as in PEP 503."""
    return re.sub(r"[-_.]+", "-", name).lower()


def with_manifest(top: Path, root: Path, facts: Contents, found: Mapping[Kind, Sequence[Path]]) -> Contents:
    """Add to `facts` the resources that were `found`, and what the `pi.toml` in `root` says."""
    manifest = read_manifest(root)
    return replace(
        facts,
        root=os.path.relpath(root, top),
        resources={kind: [os.path.relpath(f, top) for f in files] for kind, files in found.items() if files},
        api=manifest.api,
        packages=manifest.packages,
        requires=[*facts.requires, *manifest.requires],
        permissions=manifest.permissions,
        terms=manifest.terms,
        settings={**facts.settings, **manifest.settings},
    )


def as_word(value: object) -> str | None:
    """Return a manifest's name or version if it is safe to show and to store, and otherwise None."""
    return value if isinstance(value, str) and re.fullmatch(r"[\w@][\w./+-]{0,213}", value, re.A) else None
