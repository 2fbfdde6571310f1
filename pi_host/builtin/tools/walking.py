"""The paths under a folder that git would not ignore, with a record of what could not be looked at."""

import os
import re
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path

from pathspec import GitIgnoreSpec
from wcmatch import glob

from pi_sdk import PiError

_GLOB = (
    glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE | glob.NEGATE | glob.NEGATEALL | glob.EXTGLOB
)


class _IgnoreFile:
    """Trying every rule on every path would be most of a walk's work, and few paths come near any rule."""

    def __init__(self, folder: str, lines: list[str]) -> None:
        self._start, self._spec = len(os.path.join(folder, "")), GitIgnoreSpec.from_lines(lines)
        rules = [rule for rule in self._spec.patterns if rule.include is not None]
        self._rules = [(_needed_text(str(rule.pattern)), rule.match_file) for rule in rules]

    def verdict(self, path: str) -> bool | None:
        path = path[self._start :]
        for text, matches in self._rules:
            if text in path and matches(path):
                return self._spec.check_file(path).include
        return None


_Rules = list[_IgnoreFile]  # nearest first


class Walk:
    def __init__(self, root: Path, aborted: Callable[[], bool]) -> None:
        if not root.is_dir():
            raise PiError(f"{root}: no such folder")
        self.root, self._aborted = root.resolve(), aborted
        self.skipped: dict[str, str] = {}  # path -> why
        self.special: set[str] = set()  # links, pipes and devices

    def paths(self) -> Iterator[str]:
        """In order, with a slash after folders."""
        return self._visit(str(self.root), "", self._rules_above())

    def matching(self, pattern: str) -> Iterator[str]:
        """If only paths that are left out match, that is an error."""
        matches, found = self._matcher(pattern), False
        for name in filter(matches, self.paths()):
            found = True
            yield name
        if not found and any(map(matches, self._visit(str(self.root), "", None))):
            raise PiError(
                f"Only paths that git ignores, or that lie behind a link, match {pattern}.",
                "Give such a file or folder as path to look in it.",
            )

    def _matcher(self, pattern: str) -> Callable[[str], bool]:
        if pattern == "*":
            return bool
        relative = os.path.expanduser(pattern).removeprefix("./")
        flags = _GLOB & ~glob.MATCHBASE if relative.startswith("/") else _GLOB
        relative = relative.removeprefix(os.path.join(self.root, ""))
        if not relative or relative.startswith("/") or ".." in relative.split("/"):
            raise PiError(
                f"The glob {pattern!r} names nothing in {self.root}.", "Give another folder as path."
            )
        return glob.compile(relative, flags=flags).match

    def _rules_above(self) -> _Rules:
        """None of them, if they ignore the folder itself: it was asked for by name."""
        above = [self.root, *self.root.parents]
        top = next((place for place, folder in enumerate(above) if (folder / ".git").exists()), 0)
        rules = [rule for folder in above[1 : top + 1] for rule in _ignore_rules(str(folder))]
        return [] if _is_ignored(f"{self.root}/", rules) else rules

    def _visit(self, folder: str, prefix: str, rules: _Rules | None) -> Iterator[str]:
        """With no rules, nothing is ignored, and links to folders are followed one step."""
        rules = rules if rules is None else _ignore_rules(folder) + rules
        try:
            entries = sorted(os.scandir(folder), key=attrgetter("name"))
        except OSError as error:
            if rules is not None:
                self.skipped[prefix or "./"] = str(error.strerror)
            return
        may_follow = rules is None and folder == os.path.realpath(folder)
        for entry in entries:
            slash = "/" * (os.path.isdir(entry) if may_follow else entry.is_dir(follow_symlinks=False))
            if entry.name == ".git" or self._aborted() or (rules and _is_ignored(entry.path + slash, rules)):
                continue
            if not (slash or entry.is_file(follow_symlinks=False)):
                self.special.add(prefix + entry.name)
            yield prefix + entry.name + slash
            if slash:
                yield from self._visit(entry.path, f"{prefix}{entry.name}/", rules)


def _is_ignored(path: str, rules: _Rules) -> bool:
    for file in rules:
        if (verdict := file.verdict(path)) is not None:
            return verdict
    return False


def _needed_text(rule: str) -> str:
    """Some text that every path which matches the rule has in it."""
    plain_start = re.split(r"[\[\\]", rule.lstrip("!"))[0]
    return max(re.split(r"[*?/\s]", plain_start), key=len)


def _ignore_rules(folder: str) -> _Rules:
    path = Path(folder, ".gitignore")
    try:
        lines = path.read_text("utf-8-sig", "replace").splitlines() if path.is_file() else []
        return [_IgnoreFile(folder, lines)] if lines else []
    except (OSError, ValueError):
        return []
