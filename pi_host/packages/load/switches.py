"""Switching single resources on and off, by writing Pi's `+path` and `-path` filters."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from pi_common.layouts.interface import ENTRY_POINT_GROUP
from pi_common.layouts.patterns import is_override
from pi_common.layouts.resources import KINDS, Kind, configured
from pi_common.manifest import strings
from pi_host.config.places import Places
from pi_host.packages.load.both_scopes import statuses_of_scopes
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.scopes.entries import read_entries
from pi_host.packages.scopes.files import ScopeFiles, spec_with_prefix
from pi_host.packages.sources.host import HOST
from pi_host.packages.store.marks import Watch
from pi_host.security.gate.rulebook import Rulebook
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, read_json


@dataclass(frozen=True)
class Switch:
    """One resource that `pi config` can switch on or off."""

    owner: str  # a package, a scope, or `builtin`
    kind: Kind
    path: str  # as a filter names it
    is_on: bool
    package: PackageStatus | None = None

    @property
    def label(self) -> str:
        """Its full name, such as `kit:skills/review/SKILL.md`."""
        return self.path if self.owner == "builtin" else f"{self.owner}:{self.path}"

    def answers_to(self, target: str) -> bool:
        """Say whether a user could mean it by this path or short name."""
        path = Path(self.path)
        name = path.parent.name if path.name in ("SKILL.md", "__init__.py") else path.stem
        names = {self.path, name, str(path.parent) if name == path.parent.name else self.path}
        return target in names | {f"{self.owner}:{name}" for name in names}


def switches(scope: ScopeFiles) -> list[Switch]:
    """List all that a scope's settings can switch. A project's can also switch the user's packages."""
    statuses = statuses_of_scopes(scope.places, Rulebook(scope.places).for_scope(scope.name), Watch())
    found = [
        Switch(
            package.name,
            kind,
            os.path.relpath(file, package.folder),
            file in package.resources[kind],
            package,
        )
        for package in statuses
        if not package.is_overridden
        for kind in KINDS
        for file in package.offered(kind)
    ]
    return [*found, *_own(scope), *_built_in(scope.places, scope)]


def find_switch(available: list[Switch], target: str) -> Switch:
    """Return the one resource that a name means. Raises if there is none, or more than one."""
    found = [s for s in available if s.label == target] or [s for s in available if s.answers_to(target)]
    if len(found) != 1:
        hint = (
            f"Name one of: {', '.join(s.label for s in found)}" if found else "`pi config list` shows them."
        )
        raise PiError(f"{'more than one' if found else 'no'} resource is called {target}", hint)
    return found[0]


def flip(scope: ScopeFiles, wanted: list[tuple[Switch, bool]]) -> None:
    """Write into a scope's settings whether each of these resources is to be on."""
    with editing_json(scope.settings_path) as settings:
        for switch, on in wanted:
            holder = _entry(scope, settings, switch.package) if switch.package else settings
            patterns = holder.get(switch.kind)
            if patterns == [] and switch.package and holder.get("autoload") is not False:
                holder[switch.kind] = [switch.path] if on else []  # [] is none, but ["+x"] would be all
            else:
                others = [p for p in patterns or () if p not in (f"+{switch.path}", f"-{switch.path}")]
                holder[switch.kind] = [*others, f"{'+' if on else '-'}{switch.path}"]


def _entry(scope: ScopeFiles, settings: dict[str, Any], package: PackageStatus) -> dict[str, Any]:
    """Return the entry that filters a package, as an object.

    For a user's package, a project gets a new one.
    """
    assert package.root and package.root.source
    source, entries = package.root.source, settings.setdefault("packages", [])
    for position, item in enumerate(read_entries(entries, scope)):
        if item.source and item.source.origin == source.origin:
            entry = entries[position] = item.entry if isinstance(item.entry, dict) else {"source": item.entry}
            return entry
    entry = {"source": spec_with_prefix(source.absolute_spec, package.root.entry), "autoload": False}
    entries.append(entry)
    return entry


def _own(scope: ScopeFiles) -> Iterator[Switch]:
    settings = read_json(scope.settings_path)
    for kind in KINDS:
        entries = strings(settings, kind, str(scope.settings_path))
        on = configured(scope.folder, kind, entries)
        for file in configured(scope.folder, kind, [entry for entry in entries if not is_override(entry)]):
            path = file.relative_to(scope.folder) if file.is_relative_to(scope.folder) else file
            yield Switch(scope.name, kind, str(path), file in on)


def _built_in(places: Places, scope: ScopeFiles) -> Iterator[Switch]:
    paths = dict.fromkeys([places.agent_dir / "settings.json", scope.settings_path])
    entries = [entry for path in paths for entry in strings(read_json(path), "extensions", str(path))]
    for point in distribution(HOST).entry_points.select(group=ENTRY_POINT_GROUP):
        name = f"builtin:{point.name}"
        said = [entry for entry in entries if entry[1:] == name]
        yield Switch("builtin", "extensions", name, not said or said[-1][0] == "+")
