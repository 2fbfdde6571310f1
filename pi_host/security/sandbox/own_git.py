"""The grant `filesystem = ["git"]`: objects and refs of its own in the project's repository.

Git takes its locks in `.git` itself, where a new file could name other configuration, so that folder stays
read-only. The `git` that the process finds works as a linked worktree does, with its own HEAD and index.
"""

import os
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from pi_host.config.places import repository_top
from pi_host.security.programs import search_path
from pi_host.security.sandbox.interface import Access
from pi_host.security.sandbox.repositories import git_folders
from pi_sdk.files import write_atomically

_KEPT = (
    "objects/info",
    "objects/pack",
    "refs/heads",
    "refs/tags",
    "refs/remotes",
    "refs/replace",
    "refs/notes",
)
_SCRIPT = Path(__file__).with_name("own_git.sh")


class _Repository(NamedTuple):
    top: Path  # of the working tree
    users: Path  # the folder with its HEAD and its index
    shared: Path  # the folder with its objects and refs


def git_paths(cwd: Path) -> dict[str, Access]:
    """Return the rules that the grant adds, by real path. Outside a repository there are none."""
    repository = _repository(cwd)
    if repository is None:
        return {}
    shared = repository.shared
    paths: dict[str, Access] = {str(repository.users): "read", str(shared): "read"}
    paths |= {str(shared / "objects"): "write", str(shared / "refs"): "write", str(shared / "hooks"): "none"}
    for name in _KEPT:
        if not os.path.lexists(shared / name):
            (shared / name).mkdir()
        if _is_folder(shared / name):
            paths[str(shared / name)] = "read"
    return paths


def folder_with_git(cwd: Path, scratch: Path) -> Path | None:
    """Make a folder for the front of PATH, with the `git` that works under this grant."""
    repository, git = _repository(cwd), shutil.which("git", path=search_path())
    if repository is None or git is None:
        return None
    values = {"git": git, "own": scratch / "git", **repository._asdict()}
    lines = [f"{name}={shlex.quote(str(value))}" for name, value in values.items()]
    script = "\n".join(["#!/bin/sh", *lines, _SCRIPT.read_text()])
    write_atomically(scratch / "git/bin/git", script.encode(errors="surrogateescape"), 0o700, durable=False)
    return scratch / "git/bin"


def top_above(cwd: Path) -> Path | None:
    """Return the top folder of a repository that the project is only a part of."""
    top = repository_top(cwd)
    return None if top in (cwd, Path.home().resolve()) else top


def _repository(top: Path) -> _Repository | None:
    """Find the project's repository. A `.git` that only claims to belong to another does not count.

    Nor does one above the project: git would take every file that it cannot see for deleted.
    """
    if not (top / ".git").exists() or top == Path.home().resolve():
        return None
    folders = [folder.resolve() for folder in git_folders(top)]
    users, shared = folders[0], folders[-1]
    if users != shared:  # a linked worktree, which its repository must name too
        named = users / "gitdir"
        is_own = users.parent.parent == shared and named.is_file()
        is_own = is_own and (users / os.fsdecode(named.read_bytes()).strip()).resolve() == top / ".git"
    else:
        is_submodule = any(users.is_relative_to(folder / ".git/modules") for folder in top.parents)
        is_own = users == top / ".git" or is_submodule
    has_refs = all(_is_folder(shared / name) for name in ("objects", "refs"))
    return _Repository(top, users, shared) if is_own and has_refs else None


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
