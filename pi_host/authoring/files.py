"""Listing the files of an author's folder, less those that are never packed."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from pi_host.authoring.ignoring import GitRules
from pi_sdk.errors import PiError

NEVER = (
    *(".git", ".hg/", ".venv/", "venv/", "node_modules/", "__pycache__/", "*.pyc", ".*_cache/", ".DS_Store"),
    *(".env", ".env.*", "!.env.example", ".envrc", "/dist/*.whl", "/dist/*.sigstore.json"),
    *(".pi/", "**/.claude/*.local.*", "CLAUDE.local.md"),  # the author's own set-up
)
NOT_RESOURCES = (*NEVER, ".*", "/dist/", "/tests/")
_PRIVATE = GitIgnoreSpec.from_lines(NEVER)  # no link may lead to these


def own_files(
    top: Path,
    path: Path,
    never: Sequence[str] = NOT_RESOURCES,
    *,
    git: bool = True,
    follow_links: bool = True,
) -> Iterator[Path]:
    """Yield `path` if it is a file, or else the files below it, less those that `never` or git ignores.

    A wheel holds no links, so a link stands for the file, or the folder's files, that it leads to.
    """
    yield from Walker(top, never, git=git).files(path, follow_links=follow_links)


class Walker:
    """Walks a package's folder under one set of rules, which it reads once."""

    def __init__(self, top: Path, never: Sequence[str], *, git: bool) -> None:
        self._top, self._never = top, GitIgnoreSpec.from_lines(never)
        self._git, self._obeys_git = GitRules(top), git

    def files(self, path: Path, *, follow_links: bool = True) -> Iterator[Path]:
        """Yield what `own_files` does for one path."""
        if not self._obeys_git and self._is_never_packed(path):  # a glob in `files` may name anything
            return
        for found in [path] if path.is_file() or path.is_symlink() else self._below(path):
            if not found.is_symlink():
                yield found
            elif follow_links:
                yield from self._behind(found, path)

    def _below(self, path: Path) -> Iterator[Path]:
        """Yield the files and links that are below `path` and are not left out."""
        for folder, folders, files in os.walk(path):
            folders[:] = sorted(each for each in folders if self._is_kept(Path(folder, each)))
            yield from filter(os.path.islink, (Path(folder, each) for each in folders))
            yield from filter(self._is_kept, (Path(folder, each) for each in sorted(files)))

    def _behind(self, link: Path, wanted: Path) -> Iterator[Path]:
        """Yield the files that a link leads to, by their paths through the link. `wanted` is being packed."""
        target = Path(os.path.realpath(link))
        if not target.is_relative_to(self._top):
            raise PiError(f"{link} leads outside the package", "Copy it in.")
        if not target.exists():
            raise PiError(f"{link} leads to nothing", "Remove the link, or have git ignore it.")
        is_private = self._matches(_PRIVATE, target) or self._git.ignores(target)
        if is_private and not target.is_relative_to(wanted):
            raise PiError(
                f"{link} leads to {target}, which is never packed", "Remove the link, or copy it in."
            )
        if target.is_file():
            yield link
        for found in self._below(target):
            if found.is_symlink():
                raise PiError(f"{link} leads to a folder that holds another link, {found}", "Copy one in.")
            yield link / found.relative_to(target)

    def _is_never_packed(self, path: Path) -> bool:
        """Say whether a path is left out whatever git says."""
        return path != self._top and self._matches(self._never, path)

    def _is_kept(self, path: Path) -> bool:
        return not (self._is_never_packed(path) or (self._obeys_git and self._git.ignores(path)))

    def _matches(self, patterns: GitIgnoreSpec, path: Path) -> bool:
        place = os.path.relpath(path, self._top)
        return patterns.match_file(f"{place}/" if path.is_dir() else place)
