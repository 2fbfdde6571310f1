"""Skills, by the Agent Skills specification: listed in the prompt, and read when they are wanted."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pi_common.frontmatter import is_on, read_body, read_fields
from pi_host.resources.prompts import argument_hint, fill_command
from pi_host.resources.resource import Resource
from pi_sdk import PiError

MAX_PLUGIN_DESCRIPTION = 1536  # with its `when_to_use`, as in Claude Code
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
    hidden = is_on(fields.get("disable-model-invocation"))
    return {"name": name, "description": _with_use(description, fields), "hidden": hidden, "remarks": remarks}


def read_plugin_skill(path: Path) -> dict[str, Any]:
    """Read a skill of another agent's plugin, in which every field is optional."""
    fields = read_fields(path, is_lenient=True)
    own_name = path.parent.name if path.name.upper() == "SKILL.MD" else path.stem
    name, description = fields.get("name"), fields.get("description")
    if not isinstance(name, str) or not re.fullmatch(r"\S+", name):  # a title could not be typed
        name = own_name
    if not isinstance(description, str) or not description.strip():
        description = " ".join(read_body(path).partition("\n\n")[0].lstrip("# ").split()) or name
    # One that is the whole plugin lies in a folder whose name means nothing.
    names = [name, own_name] if path.parent.parent.name == "skills" else [name]
    return {
        "name": name,
        "description": _with_use(description, fields)[:MAX_PLUGIN_DESCRIPTION],
        "hidden": is_on(fields.get("disable-model-invocation")),
        "hint": argument_hint(fields),
        "commands": names if is_on(fields.get("user-invocable") or True) else [],
    }


def _with_use(description: str, fields: dict[str, Any]) -> str:
    when = fields.get("when_to_use")
    return (
        f"{description.strip()} - {when.strip()}" if when and isinstance(when, str) else description.strip()
    )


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
    names = ["CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", *(name for name in values if "." in name)]  # options
    pairs = (f"{name}={values[name]}" for name in names)
    return f"<variables>{_escape(' '.join(pairs))}</variables>\n"


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)
