"""Telling from an extension's source, with none of it run, whether it has a hook."""

import ast
import os
from pathlib import Path

from pi_host.plugins.extension import Extension
from pi_host.plugins.python.import_path import host_path


def has_hook(extension: Extension, hook: str) -> bool:
    """Say whether the extension's own file defines a hook, or imports it by name. A mention is not enough."""
    file = _file_of(extension) if extension.runtime == "python" else None
    if file is None:
        return False
    try:
        source = file.read_bytes()
        if hook.encode() not in source:
            return False
        tree = ast.parse(source)
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return False  # nor could it be imported
    return any(_name_given_by(node) == hook for node in ast.walk(tree))


def _file_of(extension: Extension) -> Path | None:
    """Find the file of an extension. importlib would run the packages above a module to find it."""
    if extension.is_file:
        candidates = [extension.target]
    else:
        module = extension.target.partition(":")[0].replace(".", "/")
        folders = extension.import_paths or host_path()
        candidates = [f"{folder}/{module}{end}" for folder in folders for end in ("/__init__.py", ".py")]
    return next(map(Path, filter(os.path.isfile, candidates)), None)


def _name_given_by(node: ast.AST) -> object:
    match node:
        case ast.FunctionDef(name=name):
            return name
        case ast.alias():
            return node.asname or node.name
        case ast.keyword(arg="specname", value=ast.Constant(value=value)):
            return value
    return None
