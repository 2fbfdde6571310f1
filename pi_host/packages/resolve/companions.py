"""The example packages without which a part of a plugin does nothing, such as `subagent` for its agents."""

from collections.abc import Iterable, Sequence

from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.store.artefacts import PackageStore


def companions_to_offer(plan: Plan) -> dict[str, str]:
    """Map each such package that is missing to the plugin that needs it, if that is the first to need it."""
    store, scope = PackageStore(plan.scope.places), plan.scope
    needed = {
        part.needed_package: request.installation.pin.name
        for request in reversed(plan.requests)
        for part in request.node.facts.left_out
        if part.needed_package
    }
    if not needed:
        return {}
    earlier = list(installations(plan.state.now).values())
    if scope.name != "user":
        earlier += installations(ScopeFiles.of(scope.places, "user").state().now).values()
    settled = {item.pin.name for item in (*earlier, *installations(plan.after).values())}
    settled |= set(_needed_by(earlier, store))
    return {name: plugin for name, plugin in needed.items() if name not in settled}


def _needed_by(items: Sequence[Installation], store: PackageStore) -> Iterable[str]:
    records = filter(None, (store.record(item.key) for item in items if item.key))
    return (part.needed_package for each in records for part in each.facts.left_out if part.needed_package)
