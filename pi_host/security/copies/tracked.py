"""Asking git which of a project's files it tracks."""

import os
import subprocess
from pathlib import Path

from pi_host.security.programs import find_program
from pi_sdk.errors import PiError


def tracked_in(folder: Path) -> set[Path]:
    """Return the tracked files below a folder, and the folders that hold them. With no git there are none."""
    try:
        command = [find_program("git"), "-c", "core.fsmonitor=false", "ls-files", "-z"]
        listed = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True).stdout
    except (PiError, OSError):
        return set()
    files = {folder / name for name in os.fsdecode(listed).split("\0") if name}
    return files | {
        above for parent in {file.parent for file in files} for above in (parent, *parent.parents)
    }
