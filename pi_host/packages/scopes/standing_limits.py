"""What the user's and the project's packages are confined to, so that `-e` cannot lift that."""

from collections.abc import Mapping, Sequence

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.packages.scopes.entries import Listed, confinements, read_entries
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.security.gate.narrowing import narrowed


def standing_limits(places: Places, project_loads: bool) -> dict[str, Permissions]:
    """Map each package that an entry or a bundle confines to its permissions. The keys are `limit_key`s.

    Of a project that is not trusted, only the entries that the user has installed count.
    """
    limits: dict[str, Permissions] = {}
    for scope in ScopeFiles.both(places):
        state = scope.state()
        is_loaded = scope.name == "user" or project_loads
        listed = read_entries(scope.entries(state) if is_loaded else state.now.entries, scope)
        for item in listed:
            if item.problem and "permissions" in item.table:  # a misspelt limit must never mean no limit
                raise item.problem
        installed = installations(state.now)
        origins = origins_of(listed, installed)
        pins = [item.pin for item in installed.values()]
        terms = {id_: item.terms for id_, item in installed.items()}
        for id_, permissions in confinements(listed, pins, terms).items():
            key = limit_key(id_, origins.get(id_, id_))
            limits[key] = narrowed(limits.get(key, permissions), permissions)
    return limits


def origins_of(listed: Sequence[Listed], installed: Mapping[str, Installation]) -> dict[str, str]:
    """Map the id of each package that a scope lists or has installed to its origin."""
    origins = {id_: item.origins[0] for id_, item in installed.items()}
    return origins | {item.source.id: item.source.origin for item in listed if item.source}


def limit_key(id_: str, origin: str) -> str:
    """Name a package in the same way in every scope. A folder's id counts from its scope, so is of no use."""
    return origin if id_.startswith("path:") else id_


def limits_by_id(standing: Mapping[str, Permissions], origins: Mapping[str, str]) -> dict[str, Permissions]:
    """Pick out of `standing_limits` those for some packages, which are given as ids and their origins."""
    keys = {id_: limit_key(id_, origin) for id_, origin in origins.items()}
    return {id_: standing[key] for id_, key in keys.items() if key in standing}
