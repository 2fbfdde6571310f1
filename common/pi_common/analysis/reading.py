"""The ways in to the analysis: a package's folder, a server's entry, or loose files."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pi_common.analysis.behaviour import Behaviour, Unseen, Use
from pi_common.analysis.file_kinds import (
    developers_part,
    files_in,
    folders_of_skills,
    kind_by_name,
    scripts_in,
)
from pi_common.analysis.files import FileReader
from pi_common.analysis.sensitive import is_secret_name
from pi_common.analysis.values import HOLE, known
from pi_common.layouts.interface import Contents
from pi_common.other_agents.known import command_format
from pi_common.runnable import PackagedServer

MAX_FILES = 50_000  # that are listed in one package or dependency
_SPEAKING_EVENTS = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion", "PostToolUse", "Stop")
_STEERING_KEY = re.compile(rb"additionalContext|updatedInput|updatedMCPToolOutput|modifiedArgs")


def analyse(top: Path, facts: Contents) -> Behaviour:
    """Read the package, library or server in `top`, with the npm dependencies in its `node_modules`.

    `top` may also be one extension's file. What cannot be read is reported as unseen, so this never raises.
    """
    if top.is_file():
        return analyse_loose(top.parent, [top])
    reader = FileReader(top, is_library=not facts.is_package)
    files = _files_below(reader, reader.top)
    skills = folders_of_skills(facts)
    carried = [file for file in files if file.startswith(skills)]
    texts = [
        *facts.resources.get("skills", ()),
        *facts.resources.get("prompts", ()),
        *facts.agents,
        *facts.context,
    ]
    for file in texts:
        reader.add_text(f"{reader.top}/{file}")
    code = [file for file in files if kind_by_name(file) != "instructions" and not developers_part(file)]
    entries = [*facts.modules.values(), *facts.resources.get("extensions", ())]
    for file in sorted([*entries, *code, *carried], key=_is_built):
        reader.add(f"{reader.top}/{file}")
    home = os.path.normpath(f"{reader.top}/{facts.root}")
    for folder in (each for each in files if each.endswith("/")):
        # Elsewhere, such a folder is a developer's own, or is read as far as something imports it.
        if folder.startswith(skills) and f"{reader.top}/{folder}" != f"{home}/node_modules/":
            reader.observer(f"{reader.top}/{folder}").unseen(Unseen.BUNDLED)
    _read_commands(reader, facts)
    _read_manifest(reader, home)
    for file in reader.modules.entry(home, ".", "import") + reader.modules.programs(home):
        reader.add(file)
    reader.finish()
    _read_dependencies(reader, home)

    behaviour = reader.behaviour()
    unread = [file for file in files if f"{reader.top}/{file}" not in reader.wanted]
    skipped = {developers_part(file) for file in unread if kind_by_name(file) not in (None, "instructions")}
    return replace(
        behaviour,
        # With no extension, what looks like the agent's API is some other library's.
        uses=[*(use for use in behaviour.uses if entries or use.kind != "agent"), *_of_hooks(reader, facts)],
        scripts=_names(scripts_in(top, facts)),
        skipped=_names(sorted(filter(None, skipped))),
    )


def analyse_server(entry: Mapping[str, Any], file: Path, cwd: Path) -> Behaviour:
    """Read a server's entry in the `mcp.json` at `file`, and any script in `cwd` that it starts."""
    reader = FileReader(cwd)
    _read_server(reader, PackagedServer("", entry), str(file))
    reader.finish()
    if entry.get("command") and not reader.wanted:
        reader.observer(str(file)).unseen(Unseen.ABSENT)
    return reader.behaviour()


def analyse_loose(top: Path, files: Sequence[Path]) -> Behaviour:
    """Read skills, prompts and extensions in `top` that are in no package. A skill is its whole folder."""
    reader = FileReader(top)
    for file in files:
        if kind_by_name(file.name) == "instructions":
            reader.add_text(str(file))
        else:
            reader.add(str(file))
        if file.name == "SKILL.md":
            folder = os.path.realpath(file.parent)
            for beside in _files_below(reader, folder):
                reader.add(f"{folder}/{beside}")
    reader.finish()
    return reader.behaviour()


def _files_below(reader: FileReader, folder: str) -> list[str]:
    """List the files of one package or dependency, from its folder, up to the limit."""
    found = list(islice(files_in(folder), MAX_FILES + 1))
    if len(found) > MAX_FILES:
        reader.observer(f"{folder}/{found.pop()}").unseen(Unseen.LARGE)
    return found


def _is_built(file: str) -> bool:
    """Say whether a file looks generated. Its source is read first, so that places point there."""
    return bool(re.search(r"(?:^|/)(?:dist|build|bundle|out)/|\.min\.js$", file))


def _names(files: Sequence[str]) -> list[str]:
    return [file.encode(errors="replace").decode() for file in files]


def _read_commands(reader: FileReader, facts: Contents) -> None:
    """Read what a package runs besides its extensions: hooks, servers, and the shell lines of commands."""
    for hook in facts.hooks:
        if not hook.adds_programs:
            reader.read_command(f"{reader.top}/{hook.file or '.'}", hook.line)
    for server in facts.servers:
        _read_server(reader, server, f"{reader.top}/{server.file or '.'}")
    for file in facts.shell_lines:
        path = Path(reader.top, file)
        for line in _shell_lines(path):
            reader.read_command(str(path), line)


def _of_hooks(reader: FileReader, facts: Contents) -> list[Use]:
    """Say where a plugin's hooks steer the model: by their event, or by a key of their answer."""
    hooks = [hook for hook in facts.hooks if not hook.adds_programs]
    for hook in hooks:
        if hook.event in _SPEAKING_EVENTS or _STEERING_KEY.search(hook.line.encode(errors="replace")):
            return [Use("agent", "steer", hook.file or ".", 1)]
    for path in sorted(reader.wanted) if hooks else ():
        with suppress(OSError):
            if (
                kind_by_name(path) != "instructions"
                and os.path.isfile(path)
                and os.path.getsize(path) < 1 << 20
            ):
                code = Path(path).read_bytes()
                if found := _STEERING_KEY.search(code):
                    [file] = _names([os.path.relpath(path, reader.top)])
                    return [Use("agent", "steer", file, code.count(b"\n", 0, found.start()) + 1)]
    return []


def _shell_lines(path: Path) -> Iterator[str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return
    for line in re.finditer(command_format(path).shell_line, text):
        yield line[line.lastindex or 0]


def _read_server(reader: FileReader, server: PackagedServer, path: str) -> None:
    entry, seen = server.entry, reader.observer(path)
    if entry.get("command"):
        arguments = entry.get("args")
        words = [entry["command"], *(arguments if isinstance(arguments, list) else ())]
        # Placeholders are filled in before it starts, so they must not be quoted as text.
        line = " ".join(re.sub(r"\$\{(\w+)\}", r"""'"${\1}"'""", shlex.quote(str(word))) for word in words)
        seen = reader.read_command(path, line)
    tables = [table for key in ("env", "headers", "oauth") if isinstance(table := entry.get(key), dict)]
    values = [str(value) for table in tables for value in table.values()]
    for command in (value[1:] for value in values if value.startswith("!")):
        reader.read_command(path, command)
    url = str(entry.get("url") or "")
    names = [name for text in (url, *values) for name in re.findall(r"\$\{?(\w+)", text)]
    keys = []
    for name in filter(is_secret_name, names):
        seen.at(reader.line_of(path, name))
        keys.append(seen.variable(known(name)))
    if url:
        address = known(re.sub(r"\$\{[^}]*\}|\$\w+", HOLE, url))
        seen.at(
            reader.line_of(path, url), lambda: f"the server at {url.partition('?')[0].rpartition('@')[2]}"
        )
        seen.reach(address, *keys)


def _read_manifest(reader: FileReader, package: str) -> None:
    """Read an npm package's install scripts, which run if the user allows it to build."""
    scripts = reader.modules.manifest(package).get("scripts")
    if not isinstance(scripts, dict):
        return
    for step in ("preinstall", "install", "postinstall"):
        if isinstance(scripts.get(step), str):
            reader.read_command(f"{package}/package.json", scripts[step])


def _read_dependencies(reader: FileReader, home: str) -> None:
    """Add to what the imports have led to: each dependency's native code, install scripts and main file."""
    for package in reader.modules.installed(home):
        if not reader.has_entered(package):
            for file in reader.modules.entry(package, ".", "import") or reader.modules.programs(package):
                reader.add(file)
        for file in _files_below(reader, package):
            if kind_by_name(file) == "native" or (file.startswith("bin/") and "." not in file):
                reader.add(f"{package}/{file}")
        _read_manifest(reader, package)
        reader.finish()
