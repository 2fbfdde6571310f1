"""What git ignores in an author's folder. git is not run, since a repository's configuration can run code."""

import os
from pathlib import Path

from pathspec import GitIgnoreSpec

from pi_host.config.places import repository_top
from pi_sdk.errors import PiError
from pi_sdk.text import read_text

_Rules = list[tuple[Path, GitIgnoreSpec]]  # the patterns of each file, with their folder. The last wins


class GitRules:
    """Every `.gitignore` in and above a package, its repository's `info/exclude`, and the user's own list."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._by_folder: dict[Path, _Rules] = {top: [*_rules_above(top), *_read(top, top / ".gitignore")]}

    def ignores(self, path: Path) -> bool:
        """Say whether git ignores a path in the package, or a folder that it is in."""
        if self._top not in path.parents:
            return False
        return _is_ignored(path, self._rules_in(path.parent))

    def _rules_in(self, folder: Path) -> _Rules:
        if folder not in self._by_folder:
            self._by_folder[folder] = [*self._rules_in(folder.parent), *_read(folder, folder / ".gitignore")]
        return self._by_folder[folder]


def _rules_above(top: Path) -> _Rules:
    """Read the rules from outside a package, unless they ignore all of it, as a home folder's may."""
    repository = repository_top(top)
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    rules = _read(repository or top, config / "git/ignore")
    if repository:
        rules += _read(repository, repository / ".git/info/exclude")
        for folder in reversed([each for each in top.parents if each.is_relative_to(repository)]):
            rules += _read(folder, folder / ".gitignore")
    return [] if repository and repository != top and _is_ignored(top, rules) else rules


def _read(folder: Path, file: Path) -> _Rules:
    if not os.path.isfile(file):
        return []
    try:
        return [(folder, GitIgnoreSpec.from_lines(read_text(file).splitlines()))]
    except ValueError as error:
        raise PiError(f"{file}: {error}") from None


def _is_ignored(path: Path, rules: _Rules) -> bool:
    for folder, patterns in reversed(rules):
        place = str(path.relative_to(folder))
        verdict = patterns.check_file(f"{place}/" if path.is_dir() else place).include
        if verdict is not None:
            return verdict
    return False
