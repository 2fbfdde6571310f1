"""Comparing a package's wheel with its folder, so that users get what the author tried."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pi_common.layouts.interface import Contents
from pi_host.authoring.files import NEVER, own_files

_PATH = re.compile(r"[\w@+./-]+")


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
    left_out = _files_left_out(folder, wheel) if commands else set()
    for user, line in commands.items():
        for file in _named_in(line, left_out):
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


def _named_in(line: str, files: set[str]) -> Iterable[str]:
    """List the files that a command line names, by their paths from the package's top."""
    paths = (os.path.normpath(word).lstrip("/") for word in _PATH.findall(re.sub(r"\$\w+", "", line)))
    return [path for path in dict.fromkeys(paths) if path in files]
