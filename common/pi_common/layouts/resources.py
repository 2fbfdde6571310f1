"""Which resource files a folder holds, found by Pi's rules and without running any."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from pi_common.layouts.patterns import is_glob, is_override, select
from pi_sdk.errors import PiError
from pi_sdk.files import read_json
from pi_sdk.text import read_text

Kind = Literal["extensions", "skills", "prompts", "themes"]
HOST_ONLY = "pi-host:"  # before a source in the settings, it has Pi pass over that entry
KINDS: tuple[Kind, ...] = ("extensions", "skills", "prompts", "themes")

_SUFFIXES = dict(zip(KINDS, [(".py", ".ts", ".js"), (".md",), (".md",), (".json",)], strict=True))
_IGNORE_FILES = (".gitignore", ".ignore", ".fdignore")
_MAX_DEPTH = 32
Unreadable = Callable[[PiError], None]  # told of a folder that cannot be listed
_Rule = Callable[[Path, bool], bool | None]  # whether it ignores a path or folder; None if it is silent


def _refuse(error: PiError) -> None:
    raise error


def discover(path: Path, kind: Kind, unreadable: Unreadable = _refuse) -> list[Path]:
    """List the resources of one kind in a folder, sorted. A path that is a file is the only one."""
    if os.path.isfile(path):
        return [path]
    if kind == "extensions":
        return _entry_files(path) or _extensions(path, unreadable)
    return sorted(_walk(path, kind, [], set(), 0, unreadable))


def configured(
    base: Path, kind: Kind, entries: Sequence[str], unreadable: Unreadable = _refuse
) -> list[Path]:
    """List a scope's own resources: those that its settings' `entries` name, then those in `base/kind`."""
    entries = [entry for entry in entries if "builtin:" not in entry]
    own = discover(base / kind, kind, unreadable)
    if kind in ("prompts", "themes"):
        own = [file for file in own if file.parent == base / kind]
    return select(
        list(dict.fromkeys(expand(base, kind, entries, unreadable) + own)), _overrides(entries), base
    )


def listed(base: Path, kind: Kind, entries: Sequence[str]) -> list[Path]:
    """List the resources that these paths and globs name, less those that their overrides turn off."""
    return select(expand(base, kind, entries), _overrides(entries), base)


def expand(base: Path, kind: Kind, entries: Sequence[str], unreadable: Unreadable = _refuse) -> list[Path]:
    """List the resources that these paths and globs name, and pass over the overrides."""
    found: list[Path] = []
    for entry in entries:
        if is_override(entry):
            continue
        entry = os.path.expanduser(entry.strip())
        for name in _glob(entry, base, kind) if is_glob(entry) else [entry]:
            found += discover(Path(os.path.normpath(base / name)), kind, unreadable)
    return list(dict.fromkeys(found))


def named_paths(table: object) -> list[str]:
    """List the paths that settings, or the `pi` table of a `package.json`, add. Skip what is malformed."""
    lists = [table.get(key) for key in ("packages", *KINDS)] if isinstance(table, dict) else []
    items = [item for items in lists if isinstance(items, list) for item in items]
    entries = [item.get("source") if isinstance(item, dict) else item for item in items]
    paths = [each.removeprefix(HOST_ONLY) for each in entries if isinstance(each, str)]
    return [each for each in paths if "\0" not in each and not each.startswith(("!", "-"))]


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


def _extensions(folder: Path, unreadable: Unreadable) -> list[Path]:
    files, folders, _ = _visible(folder, [], unreadable)
    for child in folders:
        _listing(child, unreadable)
    own = [file for file in files if file.name.endswith(_SUFFIXES["extensions"])]
    return sorted(own + [file for child in folders for file in _entry_files(child)])


def _walk(
    folder: Path, kind: Kind, rules: list[_Rule], seen: set[str], depth: int, unreadable: Unreadable
) -> Iterator[Path]:
    files, folders, rules = _visible(folder, rules, unreadable)
    if kind == "skills" and folder / "SKILL.md" in files:
        yield folder / "SKILL.md"
        return
    if kind != "skills" or depth == 0:
        yield from (file for file in files if file.name.endswith(_SUFFIXES[kind]))
    if not folders or depth >= _MAX_DEPTH:
        return
    real = os.path.realpath(folder)
    if real not in seen:
        seen.add(real)
        for child in folders:
            if not child.is_symlink() or os.path.realpath(child) not in seen:
                yield from _walk(child, kind, rules, seen, depth + 1, unreadable)


def _listing(folder: Path, unreadable: Unreadable) -> list[str]:
    try:
        os.stat(f"{folder}/.")  # one that can be listed and not entered would seem to hold nothing
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError, ValueError):  # the last is for a NUL in the path
        pass
    except OSError as error:
        unreadable(PiError(f"{folder}: {error.strerror}"))
    return []


def _visible(
    folder: Path, rules: list[_Rule], unreadable: Unreadable
) -> tuple[list[Path], list[Path], list[_Rule]]:
    """A folder's files and folders, less the hidden and the ignored, and the rules for those below."""
    names = _listing(folder, unreadable)
    rules = [*rules, *(_ignore_rule(folder / name) for name in _IGNORE_FILES if name in names)]
    files, folders = list[Path](), list[Path]()
    for name in names:
        if name.startswith(".") or name in ("node_modules", "__pycache__"):
            continue
        path = folder / name
        is_folder = os.path.isdir(path)
        if _is_ignored(path, is_folder, rules):
            continue
        if is_folder:
            folders.append(path)
        elif os.path.isfile(path):
            files.append(path)
    return files, folders, rules


def _is_ignored(path: Path, is_folder: bool, rules: list[_Rule]) -> bool:
    """The innermost ignore file that speaks of a path decides."""
    for rule in reversed(rules):
        verdict = rule(path, is_folder)
        if verdict is not None:
            return verdict
    return False


def _ignore_rule(file: Path) -> _Rule:
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(read_text(file).splitlines())
    except (PiError, ValueError):
        spec = GitIgnoreSpec.from_lines([])

    def rule(path: Path, is_folder: bool) -> bool | None:
        relative = str(path.relative_to(file.parent))
        return spec.check_file(f"{relative}/" if is_folder else relative).include

    return rule
