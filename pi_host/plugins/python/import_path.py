"""Who owns what on `sys.path`. A process can hold only one version of a module, whatever its sessions lock.

A package's folders are on the path only while a session has them on lease. When the last lease ends, their
modules are forgotten, so that another version can take the names.
"""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

# Many projects have these at their top, and none imports them.
_INCIDENTAL = {"tests", "test", "docs", "examples", "scripts", "benchmarks", "build", "setup", "conftest"}
_MAX_NAMESPACE_DEPTH = 3


@dataclass
class _Folder:
    digest: str
    names: frozenset[str]
    was_added: bool
    leases: int = 0


_folders: dict[str, _Folder] = {}
_changing = threading.RLock()


def host_path() -> list[str]:
    """Return `sys.path` without the folders that were added for packages."""
    return [entry for entry in sys.path if not (entry in _folders and _folders[entry].was_added)]


def take(folders: Mapping[str, str], *, first: bool = False) -> bool:
    """Put a package's folders on `sys.path`, unless a module's name would clash. Return whether it did.

    `folders` maps each to its digest. With `first`, they go before whatever is installed beside the host and
    has not been imported.
    """
    with _changing:
        new = {path: frozenset(_names(path)) for path in folders if path not in _folders}
        if any(_folders[path].digest != folders[path] for path in folders.keys() - new.keys()):
            return False
        taken = {name for path, folder in _folders.items() if path not in folders for name in folder.names}
        own = set(map(os.path.realpath, folders))
        host = [entry for entry in host_path() if os.path.realpath(entry) not in own]
        for name in (name for names in new.values() for name in names):
            if _overlaps(name, taken) or (_is_in(name, host) and (not first or name in sys.modules)):
                return False
        for path, names in new.items():
            _folders[path] = _Folder(folders[path], names, was_added=path not in sys.path)
            if _folders[path].was_added:
                sys.path.insert(0 if first else len(sys.path), path)
        for path in folders:
            _folders[path].leases += 1
        return True


def give_back(folders: Mapping[str, str]) -> None:
    """End a lease that `take` began, and forget the modules if it was the last.

    Native code cannot be unloaded. If any of it ran, the lease lasts as long as the process.
    """
    with _changing:
        modules = {name: _file_of(module) for name, module in sys.modules.copy().items()}
        inside = tuple(os.path.join(path, "") for path in folders)
        if any(
            file.startswith(inside) and file.endswith(tuple(EXTENSION_SUFFIXES)) for file in modules.values()
        ):
            return
        for path in folders:
            _folders[path].leases -= 1
            if not _folders[path].leases:
                _forget(path, modules)


def _forget(path: str, modules: Mapping[str, str]) -> None:
    folder, inside = _folders.pop(path), os.path.join(path, "")
    if folder.was_added and path in sys.path:
        sys.path.remove(path)
    tops = {name.partition(".")[0] for name in folder.names} | _INCIDENTAL
    for name, file in modules.items():
        if file.startswith(inside) and name.partition(".")[0] in tops and name in sys.modules:
            parent, _, child = name.rpartition(".")
            del sys.modules[name]
            if parent in sys.modules and not modules.get(parent):  # a namespace, which others share
                vars(sys.modules[parent]).pop(child, None)
    for entry in [entry for entry in sys.path_importer_cache if f"{entry}/".startswith(inside)]:
        del sys.path_importer_cache[entry]


def _file_of(module: object) -> str:
    """Return a module's file without `getattr`, which would wake a module that loads lazily."""
    try:
        return str(object.__getattribute__(module, "__dict__").get("__file__") or "")
    except AttributeError:
        return ""


def _names(folder: str, prefix: str = "") -> Iterator[str]:
    """Yield the names that can be imported from a folder. A namespace counts by its members."""
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        name = entry.name.partition(".")[0]
        if not name.isidentifier() or (
            not prefix and (name in _INCIDENTAL or name in sys.stdlib_module_names)
        ):
            continue
        if entry.name.endswith((".py", *EXTENSION_SUFFIXES)) or os.path.isfile(f"{entry.path}/__init__.py"):
            yield prefix + name
        elif entry.name == name != "node_modules" and prefix.count(".") < _MAX_NAMESPACE_DEPTH:
            yield from _names(entry.path, f"{prefix}{name}.")


def _overlaps(name: str, others: set[str]) -> bool:
    return any(f"{name}.".startswith(f"{other}.") or other.startswith(f"{name}.") for other in others)


def _is_in(name: str, search: list[str]) -> bool:
    for part in name.split("."):
        spec = PathFinder.find_spec(part, search)
        if not spec:
            return False
        if spec.origin:
            return True
        search = list(filter(os.path.isdir, (os.path.join(entry, part) for entry in search)))
    return False
