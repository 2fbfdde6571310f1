"""Importing an extension. Bytecode inside a package is never read or written: only source was verified."""

import importlib
import os
import sys
import threading
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from pi_host.plugins.extension import Extension

_HOST_LIBRARIES = str(Path(pluggy.__file__).parents[1])
_import_state = threading.Lock()  # sys.path and its hooks belong to the process, not to a session
_bytecode_folders: dict[str, str] = {}  # a folder of package code -> where its bytecode goes instead


def import_extension(extension: Extension, bytecode: Path) -> object:
    """Import an extension afresh, so that sessions share no globals and a reload sees edits.

    Its compiled code goes below `bytecode`.
    """
    folder = os.path.dirname(extension.target)
    _watch([*extension.import_paths, *([folder] if extension.is_file else [])], str(bytecode))
    if extension.is_file:
        return _import_file(extension.target)
    name, _, attribute = extension.target.partition(":")
    if extension.import_paths:
        for loaded in [each for each in sys.modules.copy() if f"{each}.".startswith(f"{name}.")]:
            file = getattr(sys.modules[loaded], "__file__", None) or ""
            if _bytecode_folder(file):
                del sys.modules[loaded]
    module = importlib.import_module(name)
    return attrgetter(attribute)(module) if attribute else module


def _import_file(path: str) -> ModuleType:
    """Import a file as a member of a made-up package, so that `from . import neighbour` works."""
    name = f"pi_extension_{os.urandom(4).hex()}"
    if not path.endswith("__init__.py"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [os.path.dirname(path)]
        name += "." + Path(path).stem.replace(".", "_")
    loader = _Loader(name, path)
    spec = spec_from_file_location(name, path, loader=loader)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


def _watch(folders: list[str], bytecode: str) -> None:
    with _import_state:
        if _finder not in sys.path_hooks:
            sys.path_hooks.insert(0, _finder)
        for folder in folders:
            _bytecode_folders[folder] = bytecode
            sys.path_importer_cache.pop(folder, None)


def _bytecode_folder(path: str) -> str | None:
    if path.startswith(_HOST_LIBRARIES):
        return None
    above = map(str, (Path(path), *Path(path).parents))
    return next((_bytecode_folders[folder] for folder in above if folder in _bytecode_folders), None)


def _finder(path: str) -> FileFinder:
    if not _bytecode_folder(path):
        raise ImportError
    return FileFinder(path, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_Loader, [".py"]))


class _Loader(SourceFileLoader):
    def path_stats(self, path: str) -> Mapping[str, Any]:
        status = os.stat(path)  # whole seconds would miss a quick edit
        return {"mtime": status.st_ctime_ns, "size": status.st_size}

    def get_data(self, path: str) -> bytes:
        return super().get_data(self._moved(path))

    def set_data(self, path: str, data: Any, *, _mode: int = 0o666) -> None:
        super().set_data(self._moved(path), data)

    def _moved(self, path: str) -> str:
        return (_bytecode_folder(self.path) or "") + path if path.endswith(".pyc") else path
