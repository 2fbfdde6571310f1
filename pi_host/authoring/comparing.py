"""Comparing a package's wheel with its folder, so that users get what the author tried."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pi_common.layouts.interface import Contents
from pi_host.authoring.files import NEVER, own_files

HOW_TO_INCLUDE = (
    "To pack a file, see that git does not ignore it and that `files` in package.json, if there is one, "
    "lists it. In a Python project, the build back end chooses the files."
)
_PATH = re.compile(r"[\w@+./-]+")
_IMPORT = re.compile(r"""\b(?:from|import|require)[ (]{0,3}["'](\.\.?/[^"'\n\0]{1,500})["']""")
_NEVER_RUN = re.compile(
    r"^[ \t]*(?://|/?\*).*|\b(?:im|ex)port type\b[^\"']{0,2000}", re.M
)  # comments and types
_ENDINGS = (".ts", ".js", "/index.ts", "/index.js")


class Form(NamedTuple):
    """A package as a folder or as an unpacked wheel: where that is, and what the agent reads in it."""

    top: Path
    facts: Contents

    @property
    def home(self) -> Path:
        """The folder of its `pi.toml` and its resources."""
        return self.top / self.facts.root


def differences(folder: Form, wheel: Form) -> Iterator[str]:
    """Describe each part that works from the folder and not from the wheel, or loads only from the wheel."""
    before, after = _parts(folder), _parts(wheel)
    for part, name in before.items():
        if part not in after:
            yield f"{name} is missing from the wheel"
    for part, name in after.items():
        if part not in before:
            yield f"the wheel would load {name}, which the folder does not"
    commands = {f"the server {server.name}": server.line for server in folder.facts.servers}
    commands |= {f"the hook `{hook.line}`": hook.line for hook in folder.facts.hooks}
    needs = [(user, path) for user, line in commands.items() for path in paths_in(line)]
    needs += _imports(folder)
    left_out = _files_left_out(folder, wheel) if needs else set()
    for user, file in dict.fromkeys(needs):
        if file in left_out:
            yield f"{user} needs {file}, which is missing from the wheel"


def _parts(form: Form) -> dict[tuple[str, object], str]:
    """Map each part that loads to its name in a message.

    A file is known by its kind and its bytes, since a wheel may keep it in another folder.
    """
    facts = form.facts
    files = [*facts.resources.items(), ("agents", facts.agents), ("context", facts.context)]
    parts: dict[tuple[str, object], str] = {
        (kind, (form.top / file).read_bytes()): file for kind, paths in files for file in paths
    }
    for server in facts.servers:
        parts["server", server.line] = f"the server {server.name}"
    for hook in facts.hooks:
        parts["hook", hook.key] = f"the hook `{hook.line}`"
    return parts


def _files_left_out(folder: Form, wheel: Form) -> set[str]:
    """List the author's files that the wheel lacks, those that git ignores among them."""
    files = own_files(folder.top, folder.home, NEVER, git=False, follow_links=False)
    places = (os.path.relpath(file, folder.home) for file in files)
    return {place for place in places if not (wheel.home / place).exists()}


def paths_in(line: str) -> list[str]:
    """List the words of a command line, each as the path from the package's top that it would be."""
    words = _PATH.findall(re.sub(r"\$\w+", "", line))
    return list(dict.fromkeys(os.path.normpath(word).lstrip("/") or "." for word in words))


def _imports(folder: Form) -> Iterator[tuple[str, str]]:
    """Yield each script that the extensions lead to, with each file of the package that it imports."""
    waiting = [os.path.relpath(folder.top / script, folder.home) for script in folder.facts.scripts]
    seen = set(waiting)
    while waiting:
        script = waiting.pop()
        code = _NEVER_RUN.sub("", (folder.home / script).read_text("utf-8", errors="replace"))
        for name in _IMPORT.findall(code):
            stem = os.path.normpath(os.path.join(os.path.dirname(script), name))
            choices = [stem, re.sub(r"js$", "ts", stem), *(stem + ending for ending in _ENDINGS)]
            file = next((each for each in choices if os.path.isfile(folder.home / each)), None)
            if file:
                yield script, file
            if file and file not in seen:
                seen.add(file)
                waiting.append(file)
