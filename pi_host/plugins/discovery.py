"""Finding extensions without importing any."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from pi_host.config.cache import Cache, stamp_of, stamp_of_code
from pi_host.config.owners import Owner, Reach
from pi_host.packages.load.package import InstalledPackage
from pi_host.plugins.extension import Extension
from pi_host.plugins.python.import_path import host_path
from pi_host.plugins.runtime import runtime_for

GROUP = "pi_host"


def from_entry_points(cache: Cache) -> list[Extension]:
    """List the built-in extensions, and any others installed into the host's own environment."""
    key, stamp = f"entry points:{sys.prefix}", stamp_of(*host_path())
    found = cache.get(key, stamp)
    if found is None:
        found = list(_entry_points())
        cache.put(key, stamp, found)
    return [
        Extension(
            Owner(f"builtin:{name}", "builtin") if project == "pi-host" else Owner(project, "user", True),
            target,
            stamp_of_code(os.path.dirname(file)) if file.endswith("__init__.py") else stamp_of(file),
        )
        for name, target, project, file in found
    ]


def _entry_points() -> Iterator[tuple[str, str, str, str]]:
    from importlib.machinery import PathFinder

    from importlib_metadata import distributions

    first = {each.name: each for each in reversed(list(filter(_points, distributions(path=host_path()))))}
    for point in (point for each in first.values() for point in _points(each)):
        search, file = host_path(), ""
        for part in point.module.split("."):  # importlib.util.find_spec would run the parent packages
            spec = PathFinder.find_spec(part, search)
            if not spec:
                break
            file = spec.origin or ""
            search = [os.path.dirname(file)] if file else list(spec.submodule_search_locations or ())
        yield point.name, point.value, point.dist.name if point.dist else point.name, file


def _points(distribution: Any) -> Any:
    return distribution.entry_points.select(group=GROUP)


def from_package(package: InstalledPackage) -> list[Extension]:
    """List the extensions of an installed package, each with the permissions enforced on it."""
    owner = Owner(package.name, package.scope, True)
    paths = dict(zip(map(str, package.import_paths), package.import_digests, strict=True))
    runtimes = dict.fromkeys(package.modules, "python")
    runtimes |= {file: runtime_for(file) for file in package.resources.get("extensions", ())}
    return [
        Extension(
            owner,
            target,
            package.digest,
            paths,
            str(package.root),
            package.enforced,
            runtime,
            leeway=package.leeway,
            source=package.source,
            config=package.config,
            secrets=package.secrets,
            identity=package.identity,
            key=next((key for key in package.keys if key in package.root.parts), None),
        )
        for target, runtime in runtimes.items()
    ]


def from_files(paths: Iterable[str], scope: Reach) -> Iterator[Extension]:
    """Yield an extension for each file that belongs to no package. These have full access."""
    stamps: dict[str, str] = {}
    for path in paths:
        if runtime_for(path) != "python":
            yield Extension(Owner(path, scope), path, stamp_of(path), runtime=runtime_for(path))
            continue
        folder = os.path.dirname(path)  # a file may import its neighbours
        if folder not in stamps:
            stamps[folder] = stamp_of_code(folder, deep=path.endswith("__init__.py"))
        yield Extension(Owner(path, scope), path, stamps[folder])


def from_objects(plugins: Iterable[object]) -> Iterator[Extension]:
    """Yield an extension for each object that a program embedding the agent has passed in."""
    for place, plugin in enumerate(plugins):
        name = getattr(plugin, "__name__", type(plugin).__name__)
        yield Extension(Owner(name, "temporary", True), f"<{name} {place}>", "", plugin=plugin)
