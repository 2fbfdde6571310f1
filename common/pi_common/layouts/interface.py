"""What every layout gives, whatever files it reads that from."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from pi_common import code_kinds
from pi_common.layouts.resources import Kind
from pi_common.manifest import API, read_manifest
from pi_common.permissions import Permissions

ENTRY_POINT_GROUP = "pi_host"
READING = 2  # raised when more of a plugin is understood, so that those in a store are read again


@dataclass(frozen=True)
class Contents:
    """Paths are relative to the package's top folder."""

    name: str | None = None
    version: str | None = None
    root: str = "."
    import_root: str | None = None  # set for a Python distribution
    modules: Mapping[str, str] = field(default_factory=dict)  # entry-point module -> its file
    resources: Mapping[Kind, Sequence[str]] = field(default_factory=dict)
    api: int = API
    packages: Sequence[str] = ()
    requires: Sequence[str] = ()
    requires_python: str = ""
    permissions: Permissions | None = None
    lost_links: Sequence[str] = ()  # left out when it was unpacked
    servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # as in `mcp.json`
    plugin: str | None = None  # set for another agent's plugin: what goes before its commands' names
    commands: Mapping[str, str] = field(default_factory=dict)  # a prompt or skill in its syntax -> its name
    shell_lines: Sequence[str] = ()  # those of them that have some
    agents: Sequence[str] = ()
    context: Sequence[str] = ()
    hooks: Sequence[Mapping[str, Any]] = ()
    left_out: Sequence[str] = ()  # what does not carry over, in words
    guards_left_out: int = 0  # how many hooks before a tool call are among that
    terms: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # a bundle's, by member's source
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # as pi.toml declares them
    reading: int = READING
    gained: Sequence[str] = ()  # keys of `code` that an earlier reading of the same files left out

    @property
    def code(self) -> dict[str, str]:
        """Map each server, file with shell lines and hook to its kind, which is an id in `code_kinds`."""
        kinds = {f"server {name}": code_kinds.SERVERS for name in self.servers}
        skills = set(self.resources.get("skills", ()))
        for file in self.shell_lines:
            kinds[file] = code_kinds.SHELL_LINES_IN_SKILLS if file in skills else code_kinds.SHELL_LINES
        for hook in sorted(self.hooks, key=lambda each: each["name"]):
            kinds[_hook_key(hook)] = (
                code_kinds.PROGRAMS if "kind" in hook else code_kinds.hooks_on(hook["name"])
            )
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
            servers={name: entry for name, entry in self.servers.items() if f"server {name}" in kept},
            shell_lines=[file for file in self.shell_lines if file in kept],
            hooks=[hook for hook in self.hooks if _hook_key(hook) in kept],
        )

    @property
    def scripts(self) -> list[str]:
        """The extensions in TypeScript or JavaScript."""
        return [file for file in self.resources.get("extensions", ()) if not file.endswith(".py")]

    def without_scripts(self) -> "Contents":
        kept = [file for file in self.resources.get("extensions", ()) if file.endswith(".py")]
        return replace(self, resources={**self.resources, "extensions": kept})

    @property
    def has_code(self) -> bool:
        return bool(self.modules or self.resources.get("extensions") or self.runs)

    @property
    def is_package(self) -> bool:
        return (
            bool(self.modules or self.packages or self.resources or self.servers) or self.plugin is not None
        )


def _hook_key(hook: Mapping[str, Any]) -> str:
    return repr([hook.get(key) for key in ("name", "matcher", "if", "command")])


class Layout(Protocol):
    def read(self, top: Path) -> Contents | None:
        """What the package holds, or None if it is not laid out this way."""

    def references(self, top: Path) -> list[str]:
        """The paths and globs that its manifests name, which may lie outside it. Never raises."""


def canonical(name: str) -> str:
    """A Python distribution's name, normalised as in PEP 503."""
    return re.sub(r"[-_.]+", "-", name).lower()


def with_manifest(top: Path, root: Path, facts: Contents, found: Mapping[Kind, Sequence[Path]]) -> Contents:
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
    return value if isinstance(value, str) and re.fullmatch(r"[\w@][\w./+-]{0,213}", value, re.A) else None
