"""A wheel, unpacked: entry points name its modules, and its resources lie beside them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pi_common.layouts.interface import ENTRY_POINT_GROUP, Contents, canonical, with_manifest
from pi_common.layouts.resources import KINDS, discover
from pi_sdk.errors import PiError

MAX_ENTRY_POINTS = 200


def read(top: Path) -> Contents:
    """Read an unpacked wheel's metadata and, if it has a `pi_host` entry point, its modules and resources."""
    from importlib.metadata import PathDistribution

    folders = list(top.glob("*.dist-info"))
    if len(folders) != 1 or not (folders[0] / "METADATA").is_file():
        raise PiError("not a wheel: it needs exactly one .dist-info folder, with METADATA")
    distribution = PathDistribution(folders[0])
    try:
        metadata: Any = distribution.metadata
        targets = [point.value for point in distribution.entry_points.select(group=ENTRY_POINT_GROUP)]
    except (ValueError, TypeError) as error:
        raise PiError(f"its METADATA or entry_points.txt cannot be read: {error}") from None
    if len(targets) > MAX_ENTRY_POINTS:
        raise PiError(f"it has over the limit of {MAX_ENTRY_POINTS} entry points")
    facts = Contents(
        canonical(metadata.get("Name", "")),
        metadata.get("Version"),
        import_root=".",
        requires=metadata.get_all("Requires-Dist", []),
        requires_python=metadata.get("Requires-Python", ""),
    )
    # A wheel's dependencies are those of its metadata, whatever its pi.toml says.
    return replace(with_modules(top, facts, targets), requires=facts.requires) if targets else facts


def with_modules(top: Path, facts: Contents, targets: Sequence[str]) -> Contents:
    """Add to `facts` the modules that the entry points' `targets` name, and the resources beside them."""
    modules = sorted({target.partition(":")[0].strip() for target in targets})
    files = {module: _module_file(top / (facts.import_root or "."), module) for module in modules}
    folders = [file.parent for file in files.values()]
    root = next((folder for folder in [*folders, top] if (folder / "pi.toml").is_file()), folders[0])
    homes = dict.fromkeys([*folders, root])
    found = {kind: [file for home in homes for file in discover(home / kind, kind)] for kind in KINDS}
    if any((home / "extensions/__init__.py").exists() for home in homes):  # an ordinary sub-package
        found["extensions"] = []
    found["extensions"] = [file for file in found["extensions"] if file not in files.values()]
    # An empty module only marks where the resources are. It is no code, and is never imported.
    code = {module: file for module, file in files.items() if not file.is_file() or file.stat().st_size}
    facts = replace(facts, modules={module: os.path.relpath(file, top) for module, file in code.items()})
    return with_manifest(top, root, facts, found)


def _module_file(import_root: Path, module: str) -> Path:
    if not all(part.isidentifier() for part in module.split(".")):
        raise PiError(f"its entry point, {module}, is not a module's name")
    path = import_root.joinpath(*module.split("."))
    if not path.is_dir() and not any(path.parent.glob(f"{path.name}.*")):
        raise PiError(f"its entry point names the module {module}, which it does not contain")
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
