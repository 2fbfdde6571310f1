"""The files of a project that trust is bound to, and their hashes."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pi_common.layouts.resources import KINDS, named_paths
from pi_host.config.places import Places, repository_top
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

MAX_FILES = 50_000
MAX_BYTES = 1 << 30
_PROTECTED = ("settings.json", "pi.lock", "policy.json", "mcp.json", "SYSTEM.md", "APPEND_SYSTEM.md", *KINDS)
_SHARED_SKILLS = ".agents/skills"
_BY_PRODUCTS = {".git", "__pycache__", ".DS_Store", ".mypy_cache", ".pytest_cache", ".ruff_cache"}

# path from the working folder -> [hash, what `stat` said when it was hashed]
Hashes = dict[str, list[str]]


def protected(places: Places) -> list[Path]:
    """List what the project offers that needs trust."""
    own = [] if places.project_dir == places.agent_dir else [places.project_dir / n for n in _PROTECTED]
    home = Path.home().resolve()
    top = repository_top(places.cwd)
    folders = [f for f in (places.cwd, *places.cwd.parents) if f != home and f.is_relative_to(top or f)]
    shared = [f / _SHARED_SKILLS for f in folders if os.path.lexists(f / _SHARED_SKILLS)]
    return [*filter(os.path.lexists, own), *_apart_from_copies(shared, places)]


def _apart_from_copies(folders: list[Path], places: Places) -> list[Path]:
    """List these folders of skills or, of one with copies for other agents, all else that it holds.

    A copy never loads here, so writing one ends no trust. A link in one may lead to something that does.
    """
    if not folders:
        return []
    from pi_host.security.copies.record import copies_around

    copies, found = copies_around(places), []
    for folder in folders:
        ours = {copy for copy in copies if copy.parent == folder and not _has_link(copy)}
        found += sorted(set(folder.iterdir()) - ours) if ours and folder.is_dir() else [folder]
    return found


def _has_link(path: Path) -> bool:
    inside = (f"{top}/{name}" for top, folders, files in os.walk(path) for name in (*folders, *files))
    return path.is_symlink() or any(map(os.path.islink, inside))


def hash_files(places: Places, known: Mapping[str, list[str]]) -> Hashes:
    """Hash every bound file, except those of `known` that `stat` shows to be untouched."""
    hashes: Hashes = {}
    seen: set[tuple[int, int]] = set()
    total = 0
    for root in [*protected(places), *_referenced(places)]:
        for path, status in _files(str(root), seen):
            total += status.st_size
            if len(hashes) >= MAX_FILES or total > MAX_BYTES:
                raise PiError(
                    f"{root} takes the project's resources past {MAX_FILES} files or {MAX_BYTES >> 30} GiB",
                    "Name narrower folders in .pi/settings.json, or run `pi trust --always`.",
                )
            name = os.path.relpath(path, places.cwd)
            mark = f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}"
            hashes[name] = known[name] if name in known and known[name][1] == mark else [_hash(path), mark]
    return hashes


def _hash(path: str) -> str:
    if not os.path.isfile(path):
        return f"link to {os.path.realpath(path)}"
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files(root: str, seen: set[tuple[int, int]]) -> Iterator[tuple[str, os.stat_result]]:
    pending = [root]
    while pending:
        path = pending.pop()
        try:
            status = os.stat(path)
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode):
            yield path, status
        elif stat.S_ISDIR(status.st_mode):
            if os.path.islink(path):
                yield path, os.lstat(path)
            if (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                pending += [f"{path}/{name}" for name in sorted(os.listdir(path)) if name not in _BY_PRODUCTS]


def _referenced(places: Places) -> list[Path]:
    """Paths in the repository that the settings, or a local package's manifests, point to."""
    top = repository_top(places.cwd) or places.cwd
    found: dict[Path, None] = {}
    pending = []
    with suppress(PiError):  # a file that cannot be read loads nothing, and is hashed all the same
        pending = [
            (places.project_dir, e) for e in named_paths(read_json(places.project_dir / "settings.json"))
        ]
    while pending:
        base, entry = pending.pop()
        fixed = re.sub(r"[^/]*[*?{\[(].*", "", entry.strip().removeprefix("+"), flags=re.DOTALL)
        if not fixed and base == places.project_dir:
            fixed = "."
        path = Path(os.path.normpath(base / os.path.expanduser(fixed)))
        if path not in found and path.is_relative_to(top) and os.path.exists(path):
            from pi_common.layouts.reading import references

            found[path] = None
            pending += [(path, entry) for entry in references(path)]
    return sorted(found)
