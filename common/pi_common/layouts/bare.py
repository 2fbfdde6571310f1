"""No manifest at all: a folder that is just skills, or is itself one extension."""

from pathlib import Path

from pi_common.layouts.interface import Contents
from pi_common.layouts.pi_folder import described
from pi_common.layouts.resources import discover


def read(top: Path) -> Contents:
    skills = [file for file in discover(top, "skills") if file.name == "SKILL.md"]
    entry = [top / name for name in ("__init__.py", "index.ts", "index.js") if (top / name).is_file()]
    return described(top, {"skills": skills, "extensions": entry[:1]})
