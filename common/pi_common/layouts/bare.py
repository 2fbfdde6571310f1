"""No manifest at all: a folder that is just skills, or is itself one extension."""

from pathlib import Path

from pi_common.layouts.interface import Contents
from pi_common.layouts.pi_folder import contents_of
from pi_common.layouts.resources import discover


def read(top: Path) -> Contents:
    """Read any folder as its skills, and as one extension if it has an entry file."""
    skills = [file for file in discover(top, "skills") if file.name == "SKILL.md"]
    entry = [top / name for name in ("__init__.py", "index.ts", "index.js") if (top / name).is_file()]
    return contents_of(top, {"skills": skills, "extensions": entry[:1]})
