"""What one agent's manifest gives, as it is being gathered."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pi_common.declared import MAX_SETTINGS, Setting, parse_setting
from pi_common.left_out import LeftOut, Omission
from pi_common.runnable import CommandHook, PackagedServer
from pi_sdk.errors import PiError
from pi_sdk.text import first_few

_MAX_NAMED = 5


@dataclass
class Parts:
    """The parts of a plugin for one agent. Every path is absolute, also in a hook or a server."""

    top: Path
    agent: str
    manifest: dict[str, Any]
    manifest_file: Path
    separators: tuple[str, ...]  # the placeholders that stand for `/` in a path
    is_first: bool  # the folder is laid out for no agent that comes before this one
    dialect: str  # of its hooks
    usual: dict[str, tuple[str, ...]] = field(default_factory=dict)  # as in `PluginFormat`, for this plugin
    lists_its_skills: bool = False  # a marketplace's entry chooses them from a folder that several share
    owns_mcp_json: bool = False  # that file is in this agent's format, and not in Pi's
    skills: list[Path] = field(default_factory=list)
    commands: dict[str, Path] = field(default_factory=dict)  # by name
    agents: list[Path] = field(default_factory=list)
    context: list[Path] = field(default_factory=list)
    servers: dict[str, PackagedServer] = field(default_factory=dict)  # by name
    hooks: list[CommandHook] = field(default_factory=list)
    skill_hooks: list[CommandHook] = field(default_factory=list)
    settings: dict[str, Setting] = field(default_factory=dict)  # by name
    passed_over: set[Path] = field(default_factory=set)  # in a usual place that the manifest replaces
    too_deep: list[Path] = field(default_factory=list)  # skills that lie where the agent does not look
    unusable: dict[Path, str] = field(default_factory=dict)  # skills and agents that it refuses, and why
    programs: CommandHook | None = None  # the hook that puts its bin/ on PATH
    left_out: list[LeftOut] = field(default_factory=list)
    hooks_left_out: list[LeftOut] = field(default_factory=list)

    def values(self, key: str) -> list[Any]:
        """List what the manifest has under a key, which may hold one value or a list of them."""
        given = self.manifest.get(key) or []
        return given if isinstance(given, list) else [given]

    def existing(self, *names: str) -> list[Path]:
        """List those of these places that the plugin has."""
        return [self.top / name for name in names if (self.top / name).exists()]

    def paths(self, key: str, *usual: str) -> list[Path]:
        """List the `usual` places that exist, and then those that the manifest names under `key`."""
        named = [self.path(key, name) for name in self.values(key) if isinstance(name, str)]
        return list(dict.fromkeys([*self.existing(*usual), *filter(None, named)]))

    def path(self, key: str, name: str) -> Path | None:
        """Return a place that the manifest names under `key`, or note that it is missing."""
        path = Path(os.path.normpath(self.top / self._with_slashes(name)))
        if not path.is_relative_to(self.top):
            raise PiError(f"its manifest names {name}, which is outside the package")
        if os.path.exists(path):
            return path
        self.leave_out(Omission.MISSING_FILE, name, key)
        return None

    def declare(self, name: str, setting: dict[str, Any]) -> None:
        """Add one of the plugin's questions as a setting, or note why it cannot be one."""
        try:
            if len(self.settings) >= MAX_SETTINGS:
                raise PiError(f"{name}: it has over the limit of {MAX_SETTINGS}")
            self.settings[name] = parse_setting(name, setting, name)
        except PiError as error:
            self.leave_out(Omission.FEATURE, f"setting {error.message}")

    def in_words(self, files: Iterable[Path]) -> str:
        """Name a few of these files, from the plugin's top, and say how many more there are."""
        names = [os.path.relpath(file, self.top) for file in dict.fromkeys(files)]
        return first_few(names, _MAX_NAMED)

    def has(self, key: str, *usual: str) -> bool:
        """Say whether the manifest has a value under `key`, or the plugin has one of the `usual` paths."""
        return bool(self.manifest.get(key)) or any((self.top / name).exists() for name in usual)

    def leave_out(self, why: Omission, *details: str) -> None:
        """Note a part that does not load."""
        self.left_out.append(LeftOut.of(why, *details))

    def _with_slashes(self, name: str) -> str:
        return re.sub(r"\$\{(\w+|/)\}", lambda use: "/" if use[1] in self.separators else use[0], name)
