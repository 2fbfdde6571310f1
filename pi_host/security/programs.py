"""Finding the programs that the host runs, so that the working folder cannot supply one."""

import os
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

from pi_sdk.errors import PiError

# What makes each interpreter print the path of its own program.
_WHERE = {"node": ["-p", "process.execPath"], "python": ["-I", "-c", "import sys; print(sys.executable)"]}


def search_path() -> str:
    """Return `PATH` without its empty and relative entries, which mean the working folder."""
    return os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))


def find_program(name: str) -> str:
    """Return the path of a program on `search_path`. Raises if it is not there."""
    found = shutil.which(name, path=search_path())
    if not found:
        raise PiError(f"{name} is needed for this, and is not on PATH", f"Install {name} and try again.")
    return found


@cache
def behind_shim(program: str) -> str:
    """Return the real Node or Python that a program starts.

    A version manager puts a shim on PATH, which looks in the user's home, and so cannot work in a sandbox.
    It is asked outside the working folder, where confined code could leave a file that names a program.
    """
    import subprocess

    kind, real = os.path.basename(program).rstrip("0123456789."), os.path.realpath(program)
    with suppress(OSError, subprocess.SubprocessError):
        with open(real, "rb") as file:
            is_shim = file.read(2) == b"#!" or not os.path.basename(real).startswith(kind)
        if is_shim:
            said = subprocess.check_output(
                [program, *_WHERE[kind]],
                text=True,
                timeout=30,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
            )
            return os.path.realpath(said.strip().rpartition("\n")[2] or real)
    return real


def installed_programs(cwd: Path) -> list[str]:
    """List the folders on `search_path`, and those beside each from which its programs load more."""
    home, found = Path.home().resolve(), []
    for folder in dict.fromkeys(Path(each).resolve() for each in search_path().split(os.pathsep) if each):
        if home.is_relative_to(folder) or folder.is_relative_to(cwd) or cwd.is_relative_to(folder):
            continue
        found.append(folder)
        if folder.name == "bin" and folder.parent != home:
            found += [folder.parent / name for name in ("lib", "libexec")]
    return [str(folder) for folder in found if folder.is_dir()]
