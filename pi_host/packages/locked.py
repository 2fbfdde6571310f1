"""A scope as its lock describes it, whether or not anything is installed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from pi_host.packages.entries import Listed, read_entries
from pi_host.packages.installation import Installation, installations
from pi_host.packages.lock import Pin, parse_lock
from pi_host.packages.scope import ScopeFiles
from pi_host.packages.source import Source, parse_source
from pi_sdk.errors import PiError

_MAX_CHAINS = 50


@dataclass(frozen=True)
class Locked:
    scope: ScopeFiles
    pins: Sequence[Pin]
    listed: Sequence[Listed]
    installed: dict[str, Installation]

    def source(self, pin: Pin) -> Source | None:
        """Where a pin comes from. The lock leaves out this machine's paths, so it may not be known."""
        for item in self.listed:
            if item.source and item.source.id == pin.id and item.source.kind == pin.kind:
                return item.source
        if pin.kind in ("index", "npm"):
            spec = (
                self.installed[pin.id].spec if pin.id in self.installed and not pin.library else pin.requested
            )
            with suppress(PiError):
                if spec and (source := parse_source(spec, self.scope.folder)).id == pin.id:
                    return source
            return parse_source(f"{pin.id}@{pin.version}", self.scope.folder)
        if pin.url:
            ref, (_, _, folder) = pin.commit if pin.follows == "commit" else pin.ref, pin.id.partition("#")
            spec = f"git:{pin.url}{f'@{ref}' if ref else ''}{f'#subdirectory={folder}' if folder else ''}"
            return parse_source(spec, self.scope.folder)
        if item_ := self.installed.get(pin.id):
            return replace(parse_source(item_.location or item_.spec, Path("/")), id=pin.id)
        return None

    def unlocked(self) -> list[Listed]:
        """The entries that the lock does not answer for. A folder has nothing to pin."""
        requested = {pin.requested for pin in self.pins}
        return [
            item
            for item in self.listed
            if not item.source
            or not (item.is_delta or item.source.kind == "folder" or item.source.portable in requested)
        ]

    def chains(self, id_: str) -> list[list[Pin]]:
        """The ways from an entry in the settings down to a package, shortest first."""
        found, paths = list[list[Pin]](), [[pin] for pin in self.pins if pin.id == id_]
        for path in paths:
            if path[0].requested:
                found.append(path)
            if len(paths) < 100 * _MAX_CHAINS:
                paths += [
                    [pin, *path] for pin in self.pins if path[0].id in pin.dependencies and pin not in path
                ]
        return found[:_MAX_CHAINS]


def read_locked(scope: ScopeFiles) -> Locked:
    state = scope.state()
    pins = parse_lock(scope.lock_text(state), scope.lock_path)
    return Locked(scope, pins, read_entries(scope.entries(state), scope), installations(state.now))


def package_url(pin: Pin) -> str:
    """The pin as a purl."""
    kind, _, name = pin.id.partition(":")
    if kind in ("pypi", "npm"):
        return f"pkg:{kind}/{quote(name)}@{quote(pin.version or '')}"
    if not pin.url:
        return f"pkg:generic/{quote(pin.name, safe='')}" + (f"@{pin.commit}" if pin.commit else "")
    return f"pkg:generic/{quote(pin.name, safe='')}@{pin.commit}?vcs_url={quote(f'git+{pin.url}', safe='')}"
