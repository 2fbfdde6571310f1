"""Finding the programs that the host runs, so that the working folder cannot supply one."""

import os
import shutil

from pi_sdk.errors import PiError


def search_path() -> str:
    """Return `PATH` without its empty and relative entries, which mean the working folder."""
    return os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))


def find_program(name: str) -> str:
    """Return the path of a program on `search_path`. Raises if it is not there."""
    found = shutil.which(name, path=search_path())
    if not found:
        raise PiError(f"{name} is needed for this, and is not on PATH", f"Install {name} and try again.")
    return found
