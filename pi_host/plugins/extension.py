"""An extension before any of it has run, and the protocol of what runs one."""

import os
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pi_common.permissions import Permissions
from pi_host.config.owners import Owner
from pi_host.config.places import Places
from pi_host.security.gate.leeway import Leeway
from pi_sdk import PiError
from pi_sdk.context import Link

Declarations = dict[str, list[Any]]  # by the declaring hook's name without "pi_", and "hooks"
SessionFacts = dict[str, Any]  # the attributes of a Context, as JSON


class Broken(PiError):
    """An extension failed as a whole: it would not import, or it hung or crashed."""


class NoRuntime(Broken):
    """An extension cannot run because the runtime for its language, such as Node, is missing."""


@dataclass(frozen=True)
class Extension:
    """Where an extension's code is, whose it is and what it may do. None of it has run yet."""

    owner: Owner
    target: str  # the path of a file, or an entry point's `module` or `module:object`
    stamp: str  # changes when its code does
    import_paths: Mapping[str, str] = field(default_factory=dict)  # folder -> its digest
    root: str | None = None  # its package's folder
    permissions: Permissions | None = None  # enforced on it; None if it runs in the host's process
    runtime: str = "python"
    plugin: object = None  # already in memory, from a program that embeds the agent
    leeway: Leeway = Leeway()  # how far the user can widen its permissions
    source: str = ""  # of its package, as `pi install` takes it
    config: Mapping[str, Any] = field(default_factory=dict)  # below its `packageConfig`
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    identity: str = "file"  # what its data folder belongs to; one for all that are in no package
    key: str | None = None  # of its package's tree, if that is in the store

    @property
    def is_file(self) -> bool:
        """Whether `target` is the path of a file, and not the name of a module."""
        return os.path.isabs(self.target)

    def data_dir(self, places: Places) -> Path:
        """Return the extension's own folder, which lasts from session to session."""
        name = self.owner.name if self.owner.is_package else os.path.basename(self.owner.name)
        if self.owner.scope == "builtin" or self.plugin:  # it is a part of the program, and has no namesake
            return places.data_dir(name)
        from pi_host.packages.data_folders import data_folder

        return data_folder(places, name, self.identity)


class Runner(Protocol):
    """Runs one extension's code, here or in a worker. Everything that passes is JSON."""

    @property
    def times_forgotten(self) -> int:
        """How often its process has ended with state that a new process would not have."""

    async def load(self) -> Declarations:
        """Import the extension, and return what it declares."""

    async def call(self, kind: str, name: str, payload: Any, facts: SessionFacts, link: Link) -> Any:
        """Run one thing that the extension declared, and return its answer.

        `kind` is such as "tools", "hooks" or "commands". `link` carries its requests to the host meanwhile.
        """

    def stream(self, name: str, payload: Any, facts: SessionFacts, link: Link) -> AsyncIterator[Any]:
        """Call a method of the extension's provider `name`, and yield what it gives."""

    def wake(self) -> None:
        """Begin to get ready, in the background, for a call that is about to come."""

    async def close(self) -> None:
        """Stop whatever runs the extension."""
