"""Skills, by the Agent Skills specification: listed in the prompt, and read when they are wanted."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pi_host.resources.frontmatter import read_body, read_fields
from pi_host.resources.prompts import fill_command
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
    hidden = str(fields.get("disable-model-invocation")).lower() in ("true", "yes", "on", "1")
    return {"name": name, "description": description.strip(), "hidden": hidden, "remarks": remarks}


def skills_section(skills: Iterable[Resource], reader: str) -> str:
    listed = [
        f"<skill>\n<name>{_escape(skill.name)}</name>\n<description>{_escape(skill.fields['description'])}"
        f"</description>\n<location>{_escape(skill.path)}</location>\n{_variables(skill)}</skill>"
        for skill in skills
        if not skill.fields["hidden"]
    ]
    lead = (
        f"A skill is a file of instructions for one kind of task. When a task fits a skill's description, "
        f"open its location with {reader} and follow it. Paths in a skill count from the skill's folder."
    )
    if any("<variables>" in each for each in listed):
        lead += (
            " In one with variables, ${CLAUDE_SKILL_DIR} is its folder, ${CLAUDE_PROJECT_DIR} the working "
            "folder, and !`command` stands for the output of a command that has not been run."
        )
    return "\n".join([lead, "<available_skills>", *listed, "</available_skills>"]) if listed else ""


def expand_skill(skill: Resource, request: str) -> str:
    path, variables = Path(skill.path), skill.fields.get("variables")
    body = fill_command(path, request, variables) if variables else read_body(path)
    return skill_block(skill.name, path, body, request)


def skill_block(name: str, path: Path, body: str, request: str) -> str:
    opening = f'<skill name="{_escape(name)}" location="{_escape(str(path))}">'
    block = f"{opening}\nPaths here count from {path.parent}.\n\n{body}\n</skill>"
    return f"{block}\n\n{request}" if request else block


def _variables(skill: Resource) -> str:
    """The model reads the file as it is, so it is told the values."""
    if not (values := skill.fields.get("variables")):
        return ""
    pairs = (f"{name}={values[name]}" for name in ("CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"))
    return f"<variables>{_escape(' '.join(pairs))}</variables>\n"


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)
