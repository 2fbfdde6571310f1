"""What NAME@VERSION means: another release of whichever locked package or MCP server has that name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pi_common.layouts.interface import canonical
from pi_host.packages.lock import Pin, parse_both_sides
from pi_host.packages.scopes.entries import read_entries
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import all_installations
from pi_host.packages.scopes.servers import servers_of
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parsing import kind_of, parse_source
from pi_sdk.errors import PiError


class OtherRelease(NamedTuple):
    """A release that is asked for, and the package or server whose place it would take."""

    scope: ScopeFiles
    pin: Pin  # as it is locked now
    spec: str  # of the release that is asked for


def other_release(text: str, scopes: Sequence[ScopeFiles]) -> OtherRelease | None:
    """Read NAME@VERSION, where NAME is a name or id that a scope holds. The last scope to hold it counts.

    Return None for any other text. Raises if the name could mean several things.
    """
    name, _, version = text.rpartition("@")
    if not (name and version):
        return None
    for scope in reversed(scopes):
        found = {pin.slot: pin for pin in _pins_of(scope) if _is_called(pin, name)}
        own = [pin for pin in found.values() if pin.server is None]
        pins = own if name in [pin.id for pin in own] else list(found.values())
        if len(pins) > 1:
            choices = " or ".join(f"{_full_name(pin)}@{version}" for pin in pins)
            raise PiError(f"{name} is the name of several things in {scope.lock_path}", f"Write {choices}.")
        if pins:
            return OtherRelease(scope, pins[0], _spec(pins[0], version, scope))
    if name.startswith("mcp:"):
        raise PiError(
            f"no lock holds an MCP server {name.removeprefix('mcp:')}", "`pi mcp list` shows yours."
        )
    return None


def refuse_namesake(text: str, scopes: Sequence[ScopeFiles]) -> None:
    """Raise if a bare NAME@VERSION, which would mean a Python package, may be meant for something else.

    That is whatever a scope holds or lists under that name, with or without an npm scope before it.
    """
    name, _, version = text.rpartition("@")
    if not re.fullmatch(r"[\w.-]+", name):
        return
    for scope in scopes:
        entries = read_entries(scope.entries(scope.state()), scope)
        ids = [(item.source.name, item.source.id) for item in entries if item.source]
        ids += [(pin.name, pin.id) for pin in _pins_of(scope) if not pin.library]
        for other_name, id_ in ids:
            if canonical(other_name.rpartition("/")[2]) == canonical(name) and not id_.startswith("pypi:"):
                raise PiError(
                    f"{name} could be {id_}, which the {scope.name} scope has, or a Python package",
                    f"Write {id_}@{version} or pypi:{name}@{version}.",
                )


def entry_for(release: OtherRelease) -> dict[str, dict[str, object]]:
    """Return a server's entry of `mcp.json`, under its name, changed to ask for another release."""
    owner, _, name = (release.pin.server or "").rpartition("/")
    if owner:
        raise PiError(f"the MCP server {name} is part of {owner}", "Name a version of that package.")
    for entry in servers_of(release.scope):
        if entry.name == name and entry.download and release.pin.id in [s.id for s in entry.download.sources]:
            return {name: {**entry.fields, "args": entry.asking_for([release.spec])}}
    raise PiError(f"the lock does not agree with the MCP server {name}", "Run `pi install`.")


def _pins_of(scope: ScopeFiles) -> Iterator[Pin]:
    state = scope.state()
    yield from (item.pin for item in all_installations(state.now).values())
    yield from parse_both_sides(scope.lock_text(state), scope.lock_path)


def _is_called(pin: Pin, name: str) -> bool:
    if pin.server and not pin.requested:
        return False
    if name.startswith("mcp:") or (pin.server and name == pin.server):
        return not pin.library and name.removeprefix("mcp:") == pin.server
    return not pin.library and (name == pin.id or canonical(name) == canonical(pin.name))


def _full_name(pin: Pin) -> str:
    return f"mcp:{pin.server}" if pin.server else pin.id


def _spec(pin: Pin, version: str, scope: ScopeFiles) -> str:
    """Return the source of another version or ref, from the same place as a pin."""
    listed = _listed_source(pin, scope)
    if kind_of(pin).has_releases:
        return f"{pin.id}{listed.extras if listed else ''}@{version}"
    url = pin.url or (listed.location if listed and pin.commit else None)
    spec = kind_of(pin).spec_of(replace(pin, url=url, ref=version, follows="tag"))
    if spec is None:
        raise PiError(
            f"{pin.name} comes from this machine, so it has no version {version} to ask for",
            f"Name the file or folder, or write pypi:{pin.name}@{version} for its namesake on an index.",
        )
    return spec


def _listed_source(pin: Pin, scope: ScopeFiles) -> Source | None:
    if pin.server:
        return parse_source(pin.requested or pin.id, scope.folder)
    sources = (item.source for item in read_entries(scope.entries(scope.state()), scope))
    return next((source for source in sources if source and source.id == pin.id), None)
