"""What the user's and the project's packages are confined to, so that `-e` cannot lift that."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.packages.scopes.entries import Listed, confinements, read_entries
from pi_host.packages.scopes.files import ScopeFiles, spec_of
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.sources.parsing import parse_source
from pi_host.packages.store.artefacts import PackageStore
from pi_host.security.gate.narrowing import narrowed
from pi_sdk.errors import PiError


def standing_limits(places: Places, project_loads: bool) -> dict[str, Permissions]:
    """Map each package that an entry or a bundle confines to its permissions.

    A package has its id as a key, and `path:` with the folder that holds its files. Of a project that is
    not trusted, only the entries that the user has installed count.
    """
    limits: dict[str, Permissions] = {}
    for scope in ScopeFiles.both(places):
        for key, permissions in _limits_of(scope, is_loaded=scope.name == "user" or project_loads):
            limits[key] = narrowed(limits.get(key, permissions), permissions)
    return limits


def limit_on(standing: Mapping[str, Permissions], id_: str, origin: str) -> Permissions | None:
    """Return what `standing_limits` hold one package to. What lies inside a confined folder is held too."""
    keys = [id_]
    if id_.startswith("path:"):  # such an id counts from its own scope, so the origin must do
        path = Path(origin.removeprefix("path:"))
        keys = [f"path:{each}" for each in (path, *path.parents)]
    found = [standing[key] for key in keys if key in standing]
    return reduce(narrowed, found) if found else None


def limits_by_id(standing: Mapping[str, Permissions], origins: Mapping[str, str]) -> dict[str, Permissions]:
    """Apply `limit_on` to some packages, which are given as ids and their origins."""
    limits = {id_: limit_on(standing, id_, origin) for id_, origin in origins.items() if standing}
    return {id_: limit for id_, limit in limits.items() if limit}


def origins_of(listed: Sequence[Listed], installed: Mapping[str, Installation]) -> dict[str, str]:
    """Map the id of each package that a scope lists or has installed to its origin."""
    origins = {id_: item.origins[0] for id_, item in installed.items()}
    return origins | {item.source.id: item.source.origin for item in listed if item.source}


def _limits_of(scope: ScopeFiles, *, is_loaded: bool) -> Iterator[tuple[str, Permissions]]:
    state, store = scope.state(), PackageStore(scope.places)
    listed = read_entries(scope.entries(state) if is_loaded else state.now.entries, scope)
    listed = [_confined_if_misspelt(item, scope) for item in listed]
    installed = installations(state.now)
    origins = origins_of(listed, installed)
    pins = [item.pin for item in installed.values()]
    terms = {id_: item.terms for id_, item in installed.items()}
    for id_, permissions in confinements(listed, pins, terms).items():
        yield (origins.get(id_, id_) if id_.startswith("path:") else id_), permissions
        item = installed.get(id_)
        for key in filter(None, [item.key, item.tree] if item else []):
            yield f"path:{store.tree(key).resolve()}", permissions


def _confined_if_misspelt(item: Listed, scope: ScopeFiles) -> Listed:
    """Take an entry with a mistake to allow nothing: a misspelt limit must never mean no limit."""
    if item.problem and len(item.table) > 1:
        with suppress(PiError):
            source = parse_source(spec_of(item.entry), scope.folder)
            return Listed(source.spec, source).confined_to(Permissions())
    return item
