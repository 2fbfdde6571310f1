"""At the agent's start: packages that the settings list and that were never installed, as in Pi's home."""

from collections.abc import Callable
from contextlib import suppress

from pi_host.config.places import Places
from pi_host.packages.lock import parse_both_sides
from pi_host.packages.scopes.entries import Listed, read_entries
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import installations
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_host.packages.sources.pis_copies import PisCopies
from pi_host.web.network import offline_by_default
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, read_json


def offer_to_install(places: Places, ask: Callable[[str], bool], *, with_project: bool) -> list[str] | None:
    """Ask once whether to install those packages. Return None, or after a yes the install's remarks.

    Nothing is fetched before the answer. The question comes again only when another package is listed.
    """
    record, waiting, offered = places.cache_dir / "offered.json", {}, {}
    with suppress(PiError):  # which is reported where the packages load
        scopes = ScopeFiles.both(places) if with_project else [ScopeFiles.of(places, "user")]
        waiting = {scope: items for scope in scopes if (items := _waiting(scope))}
    with suppress(PiError):
        offered = read_json(record)
    specs = {str(scope.folder): _to_fetch(items) for scope, items in waiting.items()}
    is_new = any(spec not in offered.get(folder, ()) for folder in specs for spec in specs[folder])
    if not is_new or offline_by_default():
        return None
    remarks = None
    if ask(_question(waiting)):
        from pi_host.packages.unattended import install_listed

        remarks = install_listed(places, waiting, ask)
    with suppress(PiError, OSError), editing_json(record) as table:
        table |= specs
    return remarks


def _waiting(scope: ScopeFiles) -> list[Listed]:
    """List the new entries, if any needs fetching. A project's lock has a question of its own."""
    state = scope.state()
    known = {item.pin.id for item in installations(state.now).values()}
    if scope.name == "project":
        locked = {pin.id for pin in parse_both_sides(scope.lock_text(state), scope.lock_path)}
        if locked - known:
            return []
    new = [
        item
        for item in read_entries(scope.entries(state), scope)
        if item.source and item.source.id not in known and not item.is_delta
    ]
    return new if _to_fetch(new) else []


def _to_fetch(items: list[Listed]) -> list[str]:
    """List the sources that do not load in place, as a folder does with no install."""
    return [item.spec for item in items if item.source and not item.source.loads_in_place]


def _question(waiting: dict[ScopeFiles, list[Listed]]) -> str:
    lines = []
    for scope, items in waiting.items():
        npm = NpmConfig(scope.places) if scope.name == "user" else None
        pis = PisCopies(scope.folder, npm)
        lines.append(f"{scope.settings_path} lists packages that pi-host has not installed:")
        for item in items:
            copy = pis.of(item.source) if item.source else None
            lines.append(f"  {item.spec} (Pi has {copy.label})" if copy else f"  {item.spec}")
    lines += [
        "Each would be locked at the release that Pi has, or else the newest. Pi's copies stay.",
        "Their code gets full access, as in Pi, unless it is confined. `pi install` shows each first,",
        "and offers to confine it. Later, `pi confine NAME` does.",
        "Install them?",
    ]
    return "\n".join(lines)
