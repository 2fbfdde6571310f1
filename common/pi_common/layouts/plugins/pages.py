"""Finding a plugin's skills, commands and agents where one agent looks for them."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pi_common.frontmatter import has_frontmatter, is_on, read_fields, read_nested
from pi_common.layouts.plugins.hooks import read_hooks
from pi_common.layouts.resources import discover
from pi_common.left_out import LeftOut, Omission
from pi_common.limits import storable
from pi_common.other_agents.interface import HookFormat, PluginFormat
from pi_common.other_agents.parts import Parts
from pi_common.runnable import GUARD_EVENT
from pi_sdk.errors import PiError
from pi_sdk.text import read_text

# Pages about a folder, for people or for whoever edits it.
_ABOUT_THE_FOLDER = ("README", "AGENTS", "CLAUDE", "GEMINI", "CHANGELOG", "CONTRIBUTING", "LICENSE")


def text_of(file: Path) -> str:
    """Return a file's text, or none if it cannot be read."""
    with suppress(PiError):
        return read_text(file)
    return ""


def declares_hooks(file: Path) -> bool:
    """Say whether a skill or command has hooks in its frontmatter."""
    text = text_of(file)
    return re.search(r"^hooks:", text, re.M) is not None and bool(_fields(file).get("hooks"))


def skill_name(file: Path) -> str:
    """Return what a skill is called: by its frontmatter, or else by its folder or file."""
    name = _fields(file).get("name")
    if isinstance(name, str) and name:
        return name
    return file.parent.name if file.name == "SKILL.md" else file.stem


def files_for(
    parts: Parts, layout: PluginFormat, key: str, files_in: Callable[[Path], list[Path]]
) -> list[Path]:
    """List the files of one kind: in the usual places, and where the manifest says under `key`.

    Where the manifest's places replace the usual ones, what that passes over is noted.
    """
    usual = [file for path in parts.existing(*parts.usual.get(key, ())) for file in files_in(path)]
    named = [file for path in parts.paths(key) for file in files_in(path)]
    if key not in layout.replacing or parts.manifest.get(key) is None:
        return list(dict.fromkeys(usual + named))
    unlisted = [file for file in usual if file not in named]
    parts.passed_over.update(unlisted)
    if unlisted and parts.is_first:
        parts.leave_out(Omission.NOT_LISTED, parts.in_words(unlisted), key)
    return list(dict.fromkeys(named))


def add_skills(parts: Parts, layout: PluginFormat) -> None:
    """Add the skills that the agent would load, and name those in its folders that it would not."""
    deeper: list[Path] = []

    def skills_in(folder: Path) -> list[Path]:
        if folder.is_file():
            return [folder] if folder.name == "SKILL.md" else []
        if (folder / "SKILL.md").is_file():
            return [folder / "SKILL.md"]
        below = [file for file in discover(folder, "skills") if file.name == "SKILL.md"]
        children = [file for file in sorted(folder.glob("[!.]*/SKILL.md")) if file.is_file()]
        if layout.nests_skills:
            return sorted({*children, *below})
        deeper.extend(below)
        return children

    for file in files_for(parts, layout, "skills", skills_in):
        if _is_usable(parts, file, needs_description=layout.needs_descriptions):
            parts.skills.append(file)
    parts.too_deep = [file for file in deeper if file not in parts.skills]


def add_agents(parts: Parts, layout: PluginFormat) -> None:
    """Add the files that each describe a subagent."""

    def agents_in(path: Path) -> list[Path]:
        if not path.is_dir():
            return [path]
        files = _pages(path, ".md") if layout.nests_agents else sorted(path.glob("[!.]*.md"))
        return _without_notes(parts, [file for file in files if file.is_file()])

    for file in files_for(parts, layout, "agents", agents_in):
        if _is_usable(parts, file, needs_description=layout.needs_descriptions):
            parts.agents.append(file)


def add_commands(parts: Parts, layout: PluginFormat) -> None:
    """Add the commands. One in a subfolder is `FOLDER:NAME`, and one that is reached twice keeps its name."""
    names: dict[Path, str] = {}

    def commands_in(path: Path) -> list[Path]:
        if not path.is_dir():
            names.setdefault(path, path.stem)
            return [path]
        files = _without_notes(parts, _pages(path, layout.commands.suffix))
        # A folder with a SKILL.md is one command, and its other pages are what that refers to.
        whole = {file.parent for file in files if file.name == "SKILL.md"}
        files = [file for file in files if file.name == "SKILL.md" or whole.isdisjoint(file.parents)]
        for file in files:
            place = file.parent if file.name == "SKILL.md" else file.with_suffix("")
            names.setdefault(file, ":".join(place.relative_to(path).parts) or path.name)
        return files

    for file in files_for(parts, layout, "commands", commands_in):
        if file.is_file():
            parts.commands.setdefault(names[file], file)
    for table in (each for each in parts.values("commands") if isinstance(each, dict)):
        for name, command in table.items():
            source = command.get("source") if isinstance(command, dict) else None
            if not isinstance(source, str):
                parts.leave_out(Omission.COMMANDS_IN_MANIFEST)
            elif (path := parts.path("commands", source)) and path.is_file():
                parts.commands.setdefault(name, path)


def add_their_hooks(parts: Parts, hook_format: HookFormat) -> None:
    """Add the hooks in the frontmatter of skills and commands. A mistake in one costs only that file's."""
    for file in filter(declares_hooks, [*parts.skills, *parts.commands.values()]):
        place = os.path.relpath(file, parts.top)
        try:
            table = storable({"hooks": read_nested(file, "hooks")}, place)
            hooks = list(read_hooks(_with_switches(table), hook_format, in_skill=True))
        except (PiError, ValueError) as error:
            reason = str(error).replace(f"{parts.top}/", "")
            is_guard = GUARD_EVENT in text_of(file)
            parts.hooks_left_out.append(LeftOut(Omission.HOOKS_IN_SKILL, (place, reason), is_guard))
            continue
        for hook in hooks:
            if isinstance(hook, LeftOut):
                parts.hooks_left_out.append(hook)
            else:
                parts.skill_hooks.append(hook._replace(file=str(file), skill=place))


def _with_switches(value: Any) -> Any:
    """Frontmatter is read as text, so turn the fields that are switches into true and false."""
    if isinstance(value, list):
        return list(map(_with_switches, value))
    if not isinstance(value, dict):
        return value
    switches = ("once", "async", "asyncRewake")
    return {key: is_on(each) if key in switches else _with_switches(each) for key, each in value.items()}


def _pages(folder: Path, suffix: str) -> list[Path]:
    return [
        file
        for file in sorted(folder.rglob(f"*{suffix}"))
        if file.is_file() and "node_modules" not in file.relative_to(folder).parts
    ]


def _without_notes(parts: Parts, files: list[Path]) -> list[Path]:
    """Leave out a README or the like, unless it has frontmatter and so is meant to be loaded."""
    notes = [file for file in files if file.stem in _ABOUT_THE_FOLDER and not has_frontmatter(text_of(file))]
    for file in notes:
        parts.leave_out(Omission.ABOUT_THE_FOLDER, parts.in_words([file]))
    return [file for file in files if file not in notes]


def _is_usable(parts: Parts, file: Path, *, needs_description: bool) -> bool:
    """Say whether a skill or agent can be loaded, and note why if it cannot."""
    try:
        description = read_fields(file, is_lenient=True).get("description")
    except PiError as error:
        parts.unusable[file] = error.message.removeprefix(f"{file}: ")
        return False
    if needs_description and not (isinstance(description, str) and description.strip()):
        parts.unusable[file] = "it has no `description`"
        return False
    return True


def _fields(file: Path) -> dict[str, Any]:
    with suppress(PiError):
        return read_fields(file, is_lenient=True)
    return {}
