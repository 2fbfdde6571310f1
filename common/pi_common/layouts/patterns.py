"""Pi's resource filters: globs that include, `!glob` that excludes, and exact `+path` and `-path`."""

import os
from collections.abc import Sequence
from pathlib import Path


def is_override(entry: str) -> bool:
    """Say whether an entry switches files on or off, with `!`, `+` or `-`, and names no new ones."""
    return entry.startswith(("!", "+", "-"))


def is_glob(entry: str) -> bool:
    """Say whether an entry has a wildcard."""
    return "*" in entry or "?" in entry


def select(files: Sequence[Path], patterns: Sequence[str], base: Path) -> list[Path]:
    """Return the files that the patterns leave on. `-` beats `+`, which beats `!`, whatever their order."""
    includes = [pattern for pattern in patterns if not is_override(pattern)]
    overrides = sorted(filter(is_override, patterns), key=lambda pattern: "!+-".index(pattern[0]))
    return adjust(files, [] if includes else files, includes + overrides, base)


def adjust(files: Sequence[Path], on: Sequence[Path], patterns: Sequence[str], base: Path) -> list[Path]:
    """Return the files that are on once each pattern in turn has switched those that it matches."""
    chosen = set(on)
    for pattern in patterns:
        matched = {file for file in files if _matches(file, pattern, base)}
        chosen = chosen - matched if pattern.startswith(("!", "-")) else chosen | matched
    return [file for file in files if file in chosen]


def _matches(file: Path, pattern: str, base: Path) -> bool:
    target = os.path.expanduser(pattern[1:] if is_override(pattern) else pattern)
    target = os.path.normpath(target.replace("\\", "/"))
    # A skill, or an extension that is a folder, also answers to its folder's name.
    paths = [file, file.parent] if file.name in ("SKILL.md", "__init__.py") else [file]
    names = [name for path in paths for name in (os.path.relpath(path, base), str(path))]
    if pattern.startswith(("+", "-")):
        return target in names
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.EXTGLOB
    return bool(glob.globfilter([*names, *(path.name for path in paths)], target, flags=flags))
