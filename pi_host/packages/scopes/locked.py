"""A scope as its lock describes it, whether or not anything is installed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pi_common.modules import Module, modules_of, seen_from
from pi_common.permissions import Permissions
from pi_host.packages.lock import Pin, parse_lock, pins_for
from pi_host.packages.node.runtime import runtime_modules
from pi_host.packages.scopes.entries import Listed, confinements, matching_ids, read_entries
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parsing import kind_of, parse_source
from pi_sdk.errors import PiError

_MAX_CHAINS = 50


@dataclass(frozen=True)
class Locked:
    """The pins of a scope's packages, or of one of its servers, beside what is listed and installed."""

    scope: ScopeFiles
    pins: Sequence[Pin]
    listed: Sequence[Listed]
    installed: dict[str, Installation]
    server: str | None = None  # set if these are one MCP server's, and not the packages'

    def source(self, pin: Pin) -> Source | None:
        """Return where a pin comes from.

        The lock leaves out this machine's paths, so that may not be known.
        """
        for item in self.listed:
            if item.source and item.source.id == pin.id and item.source.kind == pin.kind:
                return item.source
        if kind_of(pin).has_releases:
            asked = (
                self.installed[pin.id].spec if pin.id in self.installed and not pin.library else pin.requested
            )
            with suppress(PiError):
                if asked and (source := parse_source(asked, self.scope.folder)).id == pin.id:
                    return source
        if spec := kind_of(pin).spec_of(pin):
            return parse_source(spec, self.scope.folder)
        if item_ := self.installed.get(pin.id):
            return replace(parse_source(item_.location or item_.spec, Path("/")), id=pin.id)
        return None

    def ids_of(self, name: str) -> set[str]:
        """Return the ids that a name or a source means: of packages, or of this server."""
        if self.server == name.removeprefix("mcp:"):
            return {pin.id for pin in self.pins if pin.requested}
        return matching_ids(self.listed, self.pins, name, self.scope.places.cwd)

    def confinements(self) -> dict[str, Permissions]:
        """Map each confined id to its permissions.

        What a bundle says of its members is known once it is installed.
        """
        return confinements(self.listed, self.pins, {id_: item.terms for id_, item in self.installed.items()})

    def unlocked(self) -> list[Listed]:
        """List the entries that the lock has no pin for, other than folders, which have nothing to pin."""
        requested = {pin.requested for pin in self.pins}
        return [
            item
            for item in self.listed
            if not item.source
            or not (item.is_delta or item.source.loads_in_place or item.source.portable in requested)
        ]

    def with_modules(self) -> "Locked":
        """Add a pin for each npm dependency and each of Pi's libraries.

        An edge to one of those names its version.
        """
        pins, libraries = [], dict[str, Pin]()
        for pin in self.pins:
            needs = _add_pins(modules_of(pin.modules), libraries)
            needs += _add_pins(runtime_modules(), libraries) if pin.runtime else []
            pins.append(replace(pin, dependencies=(*pin.dependencies, *needs)))
        own = {f"{pin.id}@{pin.version}" for pin in pins}
        return replace(self, pins=pins + [pin for label, pin in libraries.items() if label not in own])

    def chains(self, id_: str) -> list[list[Pin]]:
        """List the ways from an entry in the settings down to a package, shortest first."""
        found, paths = list[list[Pin]](), [[pin] for pin in self.pins if pin.id == id_]
        for path in paths:
            if path[0].requested:
                found.append(path)
            names = {path[0].id, f"{path[0].id}@{path[0].version}"}
            if len(paths) < 100 * _MAX_CHAINS:
                paths += [
                    [pin, *path] for pin in self.pins if names & {*pin.dependencies} and pin not in path
                ]
        return found[:_MAX_CHAINS]


def _add_pins(modules: Sequence[Module], pins: dict[str, Pin]) -> list[str]:
    """Add a pin for each module to `pins`, and return the edges to those that are needed directly."""
    labels = {module.place: f"npm:{module.label}" for module in modules}
    for module in modules:
        places = (seen_from(module.place, name, labels) for name in module.notes.get("needs", ()))
        needs = {labels[place] for place in places if place}
        needs.update(known.dependencies if (known := pins.get(labels[module.place])) else ())
        pins[labels[module.place]] = Pin(
            module.name,
            f"npm:{module.name}",
            module.version,
            library=True,
            dependencies=tuple(sorted(needs)),
            files={"package.tgz": module.hash},
        )
    return [labels[module.place] for module in modules if "direct" in module.notes]


def read_locked(scope: ScopeFiles) -> Locked:
    """Read the pins of a scope's packages."""
    state = scope.state()
    pins = pins_for(parse_lock(scope.lock_text(state), scope.lock_path))
    return Locked(scope, pins, read_entries(scope.entries(state), scope), installations(state.now))


def read_all_locked(scope: ScopeFiles) -> list[Locked]:
    """Read the pins of a scope's packages, and then those of each locked server."""
    state, entries = scope.state(), dict[str, ServerEntry]()
    pins = parse_lock(scope.lock_text(state), scope.lock_path)
    with suppress(PiError):  # which `list` and `audit` report
        entries = {entry.name: entry for entry in servers_of(scope)}
    return [read_locked(scope)] + [
        Locked(
            scope,
            pins_for(pins, key),
            entries[key].listed if key in entries else [],
            installations(state.now, key),
            key,
        )
        for key in sorted({pin.server for pin in pins if pin.server})
    ]
