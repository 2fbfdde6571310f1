"""Choosing the places that a search asks. No words go to a place whose results policy could not allow."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from pi_host.config.logins import variable_token
from pi_host.config.places import Places
from pi_host.packages.marketplaces import marketplaces_path
from pi_host.packages.registry_client import Registry
from pi_host.packages.search.allowed import DEFAULT_INDEX, Allowed
from pi_host.packages.search.interface import SearchPlace
from pi_host.packages.search.marketplaces import MarketplacesPlace
from pi_host.packages.search.mcp_registry import McpRegistryPlace, mcp_registry_url
from pi_host.packages.search.npm import NpmPlace
from pi_host.packages.search.registry import RegistryPlace
from pi_host.packages.sources.index.configuration import Index
from pi_sdk.errors import PiError

PLACE_KINDS = ("registry", "marketplace", "npm", "mcp")


@dataclass
class Choice:
    """The places to ask, and the names of those that are passed over."""

    asked: list[SearchPlace] = field(default_factory=list)
    ruled_out: list[str] = field(default_factory=list)  # by policy
    offline: list[str] = field(default_factory=list)


def choose_places(
    places: Places, allowed: Allowed, kinds: Collection[str], *, index: str | None, offline: bool
) -> Choice:
    """Choose among these kinds of place or, given `index`, only that registry."""
    mirror = allowed.rules.mirror
    only = index or (mirror if "registry" in kinds else None)
    if only:
        return _only(_named_registry(places, allowed, only), allowed, offline=offline)
    if mirror:  # nothing from another place could be installed
        return Choice(ruled_out=list(kinds))

    choice = Choice()

    def consider(server: SearchPlace, is_allowed: bool) -> None:
        if not is_allowed:
            choice.ruled_out.append(server.name)
        elif offline:
            choice.offline.append(server.name)
        else:
            choice.asked.append(server)

    if "registry" in kinds:
        for registry in _registries(places, allowed):
            consider(registry, _may_ask_registry(registry, allowed))
    if "marketplace" in kinds and marketplaces_path(places).exists():
        choice.asked.append(MarketplacesPlace(places))
    if "npm" in kinds:
        consider(NpmPlace(places), allowed.could_admit(starts=["npm:"]))
    mcp_url = mcp_registry_url(places) if "mcp" in kinds else None
    if mcp_url:
        consider(McpRegistryPlace(mcp_url, places, allowed), _may_ask_mcp_registry(allowed))
    return choice


def _only(registry: RegistryPlace, allowed: Allowed, *, offline: bool) -> Choice:
    if not _may_ask_registry(registry, allowed):
        raise PiError(f"policy allows nothing from {registry.index}", "`pi policy` shows the rules.")
    return Choice(offline=[registry.name]) if offline else Choice(asked=[registry])


def _named_registry(places: Places, allowed: Allowed, given: str) -> RegistryPlace:
    """Return the registry with this name or URL."""
    by_name = {each.name: each for each in Registry.configured(places)}
    registry = by_name.get(given) or Registry.saved(places, given)
    return next(each for each in _registries(places, allowed, registry) if each.registry.url == registry.url)


def _registries(places: Places, allowed: Allowed, *others: Registry) -> list[RegistryPlace]:
    """List policy's registries and the user's in the order of an install, PI_REGISTRY_URL's, and `others`.

    PI_REGISTRY_TOKEN goes to PI_REGISTRY_URL's or, without that, to the only one.
    """
    listed = [Registry.saved(places, f"{each.name}={each.url}") for each in allowed.indexes or ()]
    listed += Registry.configured(places)
    named = [Registry.find(places, None)] if places.env.get("PI_REGISTRY_URL", "").strip() else []
    by_url: dict[str, Registry] = {}
    for registry in [*listed, *named, *others]:
        by_url.setdefault(registry.url, registry)
    found = []
    for url, registry in by_url.items():
        token = variable_token(places.env, url, by_url) if registry.user == "__token__" else None
        is_first = bool(listed) and url == listed[0].url
        found.append(RegistryPlace(replace(registry, token=token or registry.token), is_first))
    return found


def _may_ask_registry(registry: RegistryPlace, allowed: Allowed) -> bool:
    if allowed.rules.mirror:
        return registry.registry.url == Index.parse(allowed.rules.mirror).url
    spellings = {registry.registry.url + end for end in ("", "/simple", "/+simple")}
    if allowed.indexes is not None and spellings.isdisjoint(each.url for each in allowed.indexes):
        return False
    return allowed.could_admit(starts=["pypi:"], origins=[f"index:{registry.index}"])


def _may_ask_mcp_registry(allowed: Allowed) -> bool:
    starts = ["npm:", "https://", "http://"]
    if allowed.indexes is not None:  # which rules out the public index, where its Python servers are
        return allowed.could_admit(starts=starts)
    return allowed.could_admit(starts=[*starts, "pypi:"], origins=[DEFAULT_INDEX])
