"""A folder with a `pyproject.toml`, which is read as its wheel would be."""

import re
from pathlib import Path

from pi_common.layouts.interface import ENTRY_POINT_GROUP, Contents, as_word, canonical
from pi_common.layouts.wheel import with_modules
from pi_common.manifest import parse_toml, strings
from pi_sdk.errors import PiError
from pi_sdk.text import read_text


def read(top: Path) -> Contents | None:
    """Read a project that has a `pi_host` entry point. None for any other folder."""
    path = top / "pyproject.toml"
    project = parse_toml(read_text(path), str(path)).get("project", {}) if path.is_file() else {}
    try:
        targets = [target.strip() for target in project["entry-points"][ENTRY_POINT_GROUP].values()]
        name = canonical(project["name"])
    except (KeyError, TypeError, AttributeError):
        return None
    if "dependencies" in strings(project, "dynamic", str(path)):
        raise PiError(f"{path}: dynamic `dependencies` cannot be read without a build", "List them there.")
    first = re.split(r"[.:]", targets[0])[0] if targets else ""
    facts = Contents(
        as_word(name),
        as_word(project.get("version")),
        import_root="src" if (top / "src" / first).is_dir() or (top / f"src/{first}.py").is_file() else ".",
        requires=strings(project, "dependencies", str(path)),
        requires_python=str(project.get("requires-python", "")),
    )
    return with_modules(top, facts, targets) if targets else None


def references(top: Path) -> list[str]:
    """List nothing: a project's manifest names no path that would be loaded."""
    return []
