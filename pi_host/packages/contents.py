"""Which resource files a folder holds, found by Pi's rules and without running any."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from pi_host.packages.patterns import is_glob, is_override, select
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

Kind = Literal["extensions", "skills", "prompts", "themes"]
KINDS: tuple[Kind, ...] = ("extensions", "skills", "prompts", "themes")

_SUFFIXES = dict(zip(KINDS, [(".py", ".ts", ".js"), (".md",), (".md",), (".json",)], strict=True))
_IGNORE_FILES = (".gitignore", ".ignore", ".fdignore")
_MAX_DEPTH = 32
_Rule = Callable[[Path, bool], bool | None]


def discover(path: Path, kind: Kind) -> list[Path]:
    """The resource files at a file or in a folder, sorted."""
    if os.path.isfile(path):
        return [path]
    if kind == "extensions":
        return _entry_files(path) or _extensions(path)
    return sorted(_walk(path, kind, [], set(), 0))


def configured(base: Path, kind: Kind, entries: Sequence[str]) -> list[Path]:
    """A scope's own resources: those that its settings list, then those in `base/kind`."""
    entries = [entry for entry in entries if "builtin:" not in entry]
    own = discover(base / kind, kind)
    if kind in ("prompts", "themes"):
        own = [file for file in own if file.parent == base / kind]
    return select(list(dict.fromkeys(expand(base, kind, entries) + own)), _overrides(entries), base)


def listed(base: Path, kind: Kind, entries: Sequence[str]) -> list[Path]:
    """The resources that a list of paths, globs and overrides names."""
    return select(expand(base, kind, entries), _overrides(entries), base)


def expand(base: Path, kind: Kind, entries: Sequence[str]) -> list[Path]:
    found: list[Path] = []
    for entry in entries:
        if is_override(entry):
            continue
        entry = os.path.expanduser(entry.strip())
        for name in _glob(entry, base, kind) if is_glob(entry) else [entry]:
            found += discover(Path(os.path.normpath(base / name)), kind)
    return list(dict.fromkeys(found))


def _overrides(entries: Sequence[str]) -> list[str]:
    return list(filter(is_override, entries))


def _glob(pattern: str, base: Path, kind: Kind) -> list[str]:
    from wcmatch import glob

    names = sorted(glob.glob(pattern, root_dir=base, flags=glob.GLOBSTAR | glob.BRACE | glob.EXTGLOB))
    return [name for name in names if name.endswith(_SUFFIXES[kind]) or (base / name).is_dir()]


def _entry_files(folder: Path) -> list[Path]:
    """The files that make a whole folder one extension."""
    if os.path.isfile(folder / "__init__.py"):
        return [folder / "__init__.py"]
    try:
        names = [name for name in read_json(folder / "package.json")["pi"]["extensions"] if name]
        declared = [Path(os.path.normpath(folder / name)) for name in names]
    except (PiError, KeyError, TypeError):
        declared = []
    scripts = [folder / "index.ts", folder / "index.js"]
    return list(filter(os.path.isfile, declared)) or list(filter(os.path.isfile, scripts))[:1]


def _extensions(folder: Path) -> list[Path]:
    files, folders, _ = _visible(folder, [])
    own = [file for file in files if file.name.endswith(_SUFFIXES["extensions"])]
    return sorted(own + [file for child in folders for file in _entry_files(child)])


def _walk(folder: Path, kind: Kind, rules: list[_Rule], seen: set[str], depth: int) -> Iterator[Path]:
    files, folders, rules = _visible(folder, rules)
    if kind == "skills" and folder / "SKILL.md" in files:
        yield folder / "SKILL.md"
        return
    if kind != "skills" or depth == 0:
        yield from (file for file in files if file.name.endswith(_SUFFIXES[kind]))
    if folders and depth < _MAX_DEPTH and (real := os.path.realpath(folder)) not in seen:
        seen.add(real)
        for child in folders:
            if not child.is_symlink() or os.path.realpath(child) not in seen:
                yield from _walk(child, kind, rules, seen, depth + 1)


def _visible(folder: Path, rules: list[_Rule]) -> tuple[list[Path], list[Path], list[_Rule]]:
    """A folder's files and folders, less the hidden and the ignored, and the rules for those below."""
    try:
        names = sorted(os.listdir(folder))
    except (OSError, ValueError):  # the second is for a NUL in the path
        return [], [], rules
    rules = [*rules, *(_ignore_rule(folder / name) for name in _IGNORE_FILES if name in names)]
    files, folders = list[Path](), list[Path]()
    for name in names:
        if name.startswith(".") or name in ("node_modules", "__pycache__"):
            continue
        path = folder / name
        is_folder = os.path.isdir(path)
        verdicts = [verdict for rule in rules if (verdict := rule(path, is_folder)) is not None]
        if not (verdicts and verdicts[-1]) and (is_folder or os.path.isfile(path)):
            (folders if is_folder else files).append(path)
    return files, folders, rules


def _ignore_rule(file: Path) -> _Rule:
    from pathspec import GitIgnoreSpec

    from pi_sdk.text import read_text

    try:
        spec = GitIgnoreSpec.from_lines(read_text(file).splitlines())
    except (PiError, ValueError):
        spec = GitIgnoreSpec.from_lines([])
    return lambda path, is_folder: (
        spec.check_file(f"{path.relative_to(file.parent)}{'/' * is_folder}").include
    )
