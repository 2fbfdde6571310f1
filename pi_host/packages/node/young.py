"""Keeping the locked npm dependencies that a cooldown would not let npm choose again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pi_common.modules import Module, imported_as, modules_of
from pi_host.packages.sources.cooldowns import Cooldown
from pi_host.packages.sources.npm.cooldown import applies_to
from pi_host.packages.sources.npm.origin import NpmRegistries
from pi_host.packages.sources.parallel import in_parallel


@dataclass(frozen=True)
class LockedModules:
    """A package's npm dependencies, as the lock had them before this command."""

    lines: Mapping[str, str]
    registries: NpmRegistries

    def too_young(self, cooldowns: Sequence[Cooldown], chosen: Collection[str]) -> list[Module]:
        """List those that a rule would leave out, less the `chosen`, which are each NAME@VERSION."""

        def is_young(module: Module) -> bool:
            date = self.registries.published(module.name, module.version)
            rules = [rule for rule in cooldowns if applies_to(rule, module.name)]
            return date is not None and any(rule.excludes(date) for rule in rules)

        lost = [module for module in modules_of(self.lines) if module.label not in chosen]
        return [module for module, is_one in zip(lost, in_parallel(is_young, lost), strict=True) if is_one]

    def movable(self, young: Sequence[Module]) -> list[str]:
        """List the names under which the others are imported, which is how `npm update` knows them."""
        names = {imported_as(place) for place in self.lines}
        return sorted(names - {imported_as(module.place) for module in young})

    def as_npms_lock(self, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """Write them as a `package-lock.json`, less any that its registry no longer has."""
        modules = modules_of(self.lines)
        manifests = in_parallel(lambda each: self.registries.manifest(each.name, each.version), modules)
        packages: dict[str, Any] = {"": wanted}
        for module, manifest in zip(modules, manifests, strict=True):
            path = f"node_modules/{module.place}"
            if manifest is None or path.rpartition("/node_modules/")[0] not in packages:
                continue
            platforms = {key: module.notes[key] for key in ("os", "cpu", "libc") if key in module.notes}
            packages[path] = {
                **manifest,
                **platforms,
                "name": module.name,
                "version": module.version,
                "integrity": module.hash,
                "hasInstallScript": "build" in module.notes,
            }
        return {"lockfileVersion": 3, "requires": True, "packages": packages}
