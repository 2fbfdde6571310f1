"""Scripts that were committed without the right to run them. Installed files are never changed."""

import os
from pathlib import Path


def interpreter_of(program: str, root: Path) -> list[str]:
    """Return the words that run `program`, if it is a script below `root` that is not executable."""
    try:
        file = Path(program).resolve()
        is_own = os.sep in program and file.is_relative_to(root.resolve()) and file.is_file()
        if not is_own or os.access(file, os.X_OK):
            return []
        with file.open("rb") as script:
            first_line = script.readline(256)
    except (OSError, ValueError, RuntimeError):
        return []
    if b"\0" in first_line:
        return []
    if not first_line.startswith(b"#!"):
        return ["bash"] if file.suffix in ("", ".sh", ".bash", ".cmd") else []
    # As the kernel does it: a program, and at most one argument.
    return os.fsdecode(first_line[2:]).strip().split(None, 1) or ["bash"]
