"""Skills, by the Agent Skills specification: listed in the prompt, and read when they are wanted."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pi_host.resources.frontmatter import read_body, read_fields
from pi_host.resources.resource import Resource
from pi_sdk import PiError

_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})


def read_skill(path: Path) -> dict[str, Any]:
    fields = read_fields(path)
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        raise PiError(f"{path}: it has no `description` in frontmatter between two --- lines")
    name = fields.get("name") or (path.parent.name if path.name.upper() == "SKILL.MD" else path.stem)
    if not isinstance(name, str):
        raise PiError(f"{path}: `name` must be text")
    remarks = []
    if len(name) > 64 or not _NAME.fullmatch(name):
        remarks.append(
            f"{path}: the name {name!r} should be up to 64 lower-case letters, digits and single hyphens"
        )
    if len(description) > 1024:
        remarks.append(f"{path}: the description should be at most 1024 characters")
    hidden = str(fields.get("disable-model-invocation")).lower() in ("true", "yes", "on")
    return {"name": name, "description": description.strip(), "hidden": hidden, "remarks": remarks}


def skills_section(skills: Iterable[Resource], reader: str) -> str:
    listed = [
        f"<skill>\n<name>{_escape(skill.name)}</name>\n<description>{_escape(skill.fields['description'])}"
        f"</description>\n<location>{_escape(skill.path)}</location>\n</skill>"
        for skill in skills
        if not skill.fields["hidden"]
    ]
    lead = (
        f"A skill is a file of instructions for one kind of task. When a task fits a skill's description, "
        f"open its location with {reader} and follow it. Paths in a skill count from the skill's folder."
    )
    return "\n".join([lead, "<available_skills>", *listed, "</available_skills>"]) if listed else ""


def expand_skill(skill: Resource, request: str) -> str:
    path = Path(skill.path)
    opening = f'<skill name="{_escape(skill.name)}" location="{_escape(skill.path)}">'
    block = f"{opening}\nPaths here count from {path.parent}.\n\n{read_body(path)}\n</skill>"
    return f"{block}\n\n{request}" if request else block


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)
