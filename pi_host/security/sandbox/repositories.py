"""What git would run, or read commands from, on the user's next `git commit` in a folder."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pi_host.security.programs import search_path
from pi_host.security.sandbox.sensitive import Place, entries_of
from pi_sdk import PiError


def git_places(tops: Iterable[Path], *, is_writable: bool) -> list[Place]:
    """List these repositories' hooks and, for a process that may write, all else that git would obey."""
    found: list[Place] = []
    for top in dict.fromkeys(tops):
        folders = git_folders(top)
        hooks = [folder / "hooks" for folder in folders]
        if is_writable:
            chosen, files = _configured(top)
            linked = [
                Path(hook) for each in (*hooks, *chosen) for hook in entries_of(each) if hook.is_symlink()
            ]
            found += [Place(path, "read") for path in (top / ".git", *folders, *files, *linked)]
            for folder in chosen:
                whole = folder.parent if folder.parts[-2:] == (".husky", "_") else folder
                found.append(Place(whole, "read", "placeholder"))
        found += [Place(folder, "none", "name") for folder in hooks]
    return found


def git_folders(top: Path) -> list[Path]:
    """List a repository's git folders. In a submodule or a worktree, `.git` is a file that names one."""
    folder = top / ".git"
    with suppress(OSError, ValueError):
        if folder.is_file():
            folder = top / os.fsdecode(folder.read_bytes()).removeprefix("gitdir:").strip()
        if (folder / "commondir").is_file():
            return [folder, folder / os.fsdecode((folder / "commondir").read_bytes()).strip()]
    return [folder]


def _configured(top: Path) -> tuple[list[Path], list[Path]]:
    """Return the folders in `core.hooksPath`, and every file that git's configuration is read from."""
    git = shutil.which("git", path=search_path())
    if not git:
        return [], []
    command = [git, f"--git-dir={top / '.git'}", "config", "--list", "--show-origin", "-z"]
    try:
        done = subprocess.run(command, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except subprocess.TimeoutExpired:
        raise PiError(f"git did not read the configuration of {top}") from None
    fields, hooks, files = os.fsdecode(done.stdout).split("\0"), [], []
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        file, (key, _, value) = Path(origin.removeprefix("file:")), setting.partition("\n")
        if origin.startswith("file:"):
            files.append(file)
        if key == "core.hookspath" and value:
            hooks.append(top / os.path.expanduser(value))
        elif key.startswith("include") and key.endswith(".path"):
            files.append(file.parent / os.path.expanduser(value))
    return hooks, list(dict.fromkeys(files))
