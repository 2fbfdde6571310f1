"""What one agent's manifest gives, as it is being gathered."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pi_common.left_out import LeftOut, Omission
from pi_common.runnable import CommandHook, PackagedServer
from pi_sdk.errors import PiError


@dataclass
class Parts:
    """The parts of a plugin for one agent. Every path is absolute, also in a hook or a server."""

    top: Path
    agent: str
    manifest: dict[str, Any]
    manifest_file: Path
    separators: tuple[str, ...]  # the placeholders that stand for `/` in a path
    usual_skills: tuple[str, ...] = ("skills",)  # where skills are, besides where the manifest says
    is_listed: bool = False  # it came from a marketplace's entry, which names it and chooses its skills
    skills: list[Path] = field(default_factory=list)
    commands: dict[str, Path] = field(default_factory=dict)  # by name
    agents: list[Path] = field(default_factory=list)
    context: list[Path] = field(default_factory=list)
    servers: dict[str, PackagedServer] = field(default_factory=dict)  # by name
    hooks: list[CommandHook] = field(default_factory=list)
    programs: CommandHook | None = None  # the hook that puts its bin/ on PATH
    left_out: list[LeftOut] = field(default_factory=list)
    hooks_left_out: list[LeftOut] = field(default_factory=list)

    def values(self, key: str) -> list[Any]:
        """List what the manifest has under a key, which may hold one value or a list of them."""
        given = self.manifest.get(key) or []
        return given if isinstance(given, list) else [given]

    def paths(self, key: str, *usual: str) -> list[Path]:
        """List the `usual` places that exist, and then those that the manifest names under `key`."""
        found = [self.top / name for name in usual if (self.top / name).exists()]
        for name in self.values(key):
            if not isinstance(name, str):
                continue
            path = Path(os.path.normpath(self.top / self._with_slashes(name)))
            if not path.is_relative_to(self.top):
                raise PiError(f"its manifest names {name}, which is outside the package")
            if os.path.exists(path):
                found.append(path)
            else:
                self.leave_out(Omission.MISSING_FILE, name, key)
        return list(dict.fromkeys(found))

    def has(self, key: str, *usual: str) -> bool:
        """Say whether the manifest has a value under `key`, or the plugin has one of the `usual` paths."""
        return bool(self.manifest.get(key)) or any((self.top / name).exists() for name in usual)

    def leave_out(self, why: Omission, *details: str) -> None:
        """Note a part that does not load."""
        self.left_out.append(LeftOut.of(why, *details))

    def _with_slashes(self, name: str) -> str:
        return re.sub(r"\$\{(\w+|/)\}", lambda use: "/" if use[1] in self.separators else use[0], name)
