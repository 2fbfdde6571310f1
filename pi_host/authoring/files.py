"""Listing the files of an author's folder, less those that are never packed."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from pi_sdk.errors import PiError
from pi_sdk.text import read_text

NEVER = (
    *(".git", ".hg/", ".venv/", ".pi/", "node_modules/", "__pycache__/", "*.pyc", ".*_cache/", ".DS_Store"),
    *(".env", ".env.*", "!.env.example", "/dist/*.whl", "/dist/*.sigstore.json"),
)
NOT_RESOURCES = (".*", "__pycache__/", "*.pyc", "node_modules/", "/dist/", "/tests/")


def own_files(
    top: Path,
    path: Path,
    never: Sequence[str] = NOT_RESOURCES,
    *,
    git: bool = True,
    follow_links: bool = True,
) -> Iterator[Path]:
    """Yield `path` if it is a file, or else the files below it, less those that `never` or git ignores.

    A wheel holds no links, so a link to one of the package's own folders stands for that folder's files.
    """
    if path.is_file():
        yield path
    lines = read_text(top / ".gitignore").splitlines() if git and (top / ".gitignore").is_file() else []
    ignored = GitIgnoreSpec.from_lines([*lines, *never])
    for found in _walk(top, path, ignored):
        if not found.is_dir():
            yield found
        elif follow_links:
            yield from _behind(top, found, ignored)


def _walk(top: Path, path: Path, ignored: GitIgnoreSpec) -> Iterator[Path]:
    """Yield the files, and the links to folders, that are below `path` and not ignored."""
    for folder, folders, files in os.walk(path):
        inside = Path(os.path.relpath(folder, top))
        folders[:] = sorted(each for each in folders if not ignored.match_file(f"{inside / each}/"))
        yield from filter(os.path.islink, (Path(folder, each) for each in folders))
        yield from (Path(folder, each) for each in sorted(files) if not ignored.match_file(inside / each))


def _behind(top: Path, link: Path, ignored: GitIgnoreSpec) -> Iterator[Path]:
    """Yield the files of the folder that a link leads to, by their paths through the link."""
    target = link.resolve()
    if not target.is_relative_to(top):
        raise PiError(f"{link} leads outside the package", "Copy it in.")
    for found in _walk(top, target, ignored):
        if found.is_dir():
            raise PiError(f"{link} leads to a folder that holds another link, {found}", "Copy one in.")
        yield link / found.relative_to(target)
