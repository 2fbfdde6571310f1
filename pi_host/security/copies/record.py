"""The record of what was written for other agents. Only what it lists is ever replaced or deleted.

Each machine keeps one for each scope. A project has a second, which is committed, so that a new clone knows
the copies that came with it. That one may be a stranger's, so it is heeded only within those agents'
places. A record has one line for each thing, so that git merges it, and after a conflict both sides count.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pi_host.config.places import Places
from pi_sdk.errors import PiError
from pi_sdk.text import read_text
from pi_sdk.wire import dumps, loads

NAME = "other-agents.jsonl"
FORMAT = 1
WHOLE_FILE = ""  # the name of the one file of a copy that is no folder
_CONFLICT_MARKS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")


class Scope(Protocol):
    """The user's scope, or a project's."""

    @property
    def places(self) -> Places: ...
    @property
    def name(self) -> str: ...
    @property
    def folder(self) -> Path: ...


class _ScopeAt(NamedTuple):
    places: Places
    name: str
    folder: Path


class WrittenCopy(NamedTuple):
    """A skill's folder, or a single file, as it was written."""

    path: Path
    package: str
    files: Mapping[str, str]  # path inside it -> hash


class WrittenEntry(NamedTuple):
    """A server or hook in a file of settings, as it was written."""

    path: Path
    package: str  # empty for a server of the scope's own mcp.json
    keys: tuple[str, ...]
    command: str  # for an item of the list at those keys, the text that tells it from the others
    hash: str


class Kept(NamedTuple):
    """A folder, file or table that was there, and empty, before anything was put in it. So it stays."""

    path: Path
    keys: tuple[str, ...] = ()


class Record(NamedTuple):
    """What was written for one scope. A path may be listed more than once, with each content that is ours."""

    copies: list[WrittenCopy]
    entries: list[WrittenEntry]
    kept: list[Kept]
    told: list[str]  # hashes of the remarks that the user has had

    def joined(self, other: "Record") -> "Record":
        """Return all that either of two records lists."""
        return Record(
            self.copies + other.copies, self.entries + other.entries, self.kept + other.kept, self.told
        )

    @property
    def paths(self) -> set[Path]:
        """The copies, and the files with entries."""
        return {copy.path for copy in self.copies} | {entry.path for entry in self.entries}

    def as_shared(self) -> "Record":
        """Leave out what is true of this machine only."""
        return self._replace(kept=[], told=[])


def shared_path(scope: Scope) -> Path | None:
    """Return the path of the record that is committed, which only a project has."""
    return scope.folder / NAME if scope.name == "project" else None


def own_path(scope: Scope) -> Path:
    """Return the path of this machine's record of a scope."""
    return (
        scope.places.agent_dir
        / "other-agents"
        / f"{scope.places.state_path(scope.name, scope.folder).stem}.jsonl"
    )


def has_record(scope: Scope) -> bool:
    """Say whether anything may have been written for a scope."""
    return any(map(os.path.lexists, filter(None, [own_path(scope), shared_path(scope)])))


def read_record(scope: Scope) -> Record:
    """Read all that this machine's record and the project's list."""
    own, shared = _read_both(scope)
    return own.joined(shared)


def adopted_copies(scope: Scope) -> set[Path]:
    """Return the copies that this machine wrote, and that the project now has as its own.

    git tracks them, and the project's record does not list them. So it is on a branch that has a skill
    in place of the package that another branch gets it from.
    """
    return _adopted(scope, *_read_both(scope)) if os.path.lexists(own_path(scope)) else set()


def _adopted(scope: Scope, own: Record, shared: Record) -> set[Path]:
    unlisted = {copy.path for copy in own.copies} - shared.paths
    if scope.name == "user" or not unlisted:
        return set()
    from pi_host.security.copies.tracked import tracked_in

    return unlisted & tracked_in(_base(scope))


def copies_around(places: Places) -> set[Path]:
    """Return the copies of the user's scope, and of each project that the working folder is in."""
    projects = [_ScopeAt(places, "project", folder / ".pi") for folder in (places.cwd, *places.cwd.parents)]
    found: set[Path] = set()
    for scope in (_ScopeAt(places, "user", places.agent_dir), *projects):
        with suppress(PiError):  # which the next change of packages reports
            own, shared = _read_both(scope)
            paths = {copy.path for copy in own.copies + shared.copies} - _adopted(scope, own, shared)
            found.update(path for path in paths if scope.name == "user" or _base(scope) in path.parents)
    return found


def is_among(file: str | Path, copies: set[Path]) -> bool:
    """Say whether a file is one of these copies, or is inside one. A link counts as what it leads to."""
    if not copies:
        return False
    real = Path(os.path.realpath(file))
    return real in copies or not copies.isdisjoint(real.parents)


def format_record(record: Record, scope: Scope) -> bytes | None:
    """Return a record's text, which is the same whatever the order of its lists, or None if it is empty."""
    lines = sorted(set(map(dumps, _lines(record, _base(scope)))))
    return b"\n".join([dumps({"version": FORMAT}), *lines, b""]) if lines else None


def _base(scope: Scope) -> Path:
    """A project's paths are written from its top, and the user's in full."""
    return scope.folder.parent if scope.name == "project" else Path()


def _lines(record: Record, base: Path) -> Iterator[dict[str, Any]]:
    def name(path: Path) -> str:
        return str(path.relative_to(base) if base.is_absolute() else path)

    for copy in record.copies:
        yield {"copy": name(copy.path), "package": copy.package, "files": dict(sorted(copy.files.items()))}
    for entry in record.entries:
        fields = {"keys": entry.keys, "command": entry.command, "package": entry.package, "hash": entry.hash}
        yield {"entry": name(entry.path), **fields}
    for kept in record.kept:
        yield {"kept": name(kept.path), "keys": kept.keys}
    if record.told:
        yield {"told": sorted(record.told)}


def _read_both(scope: Scope) -> tuple[Record, Record]:
    """Read this machine's record and the committed one, which is empty for the user's scope."""
    return _read(own_path(scope), _base(scope)), _read(shared_path(scope), _base(scope)).as_shared()


def _read(path: Path | None, base: Path) -> Record:
    record = Record([], [], [], [])
    text = read_text(path) if path and os.path.lexists(path) else ""
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.startswith(_CONFLICT_MARKS):
            continue
        try:
            fields = loads(line.encode())
            if fields.get("version", FORMAT) != FORMAT:
                raise PiError(f"{path} was written by a newer pi-host", "Upgrade pi-host.")
            _take(record, fields, base)
        except (ValueError, TypeError, KeyError, AttributeError):
            hint = "Delete that line. What it was about then counts as your own."
            raise PiError(f"{path}:{number}: pi-host did not write this line", hint) from None
    return record


def _take(record: Record, fields: Mapping[str, Any], base: Path) -> None:
    if "copy" in fields:
        path, package = _texts([fields["copy"], fields["package"]])
        files = dict(zip(_texts(fields["files"]), _texts(fields["files"].values()), strict=True))
        record.copies.append(WrittenCopy(base / path, package, files))
    elif "entry" in fields:
        path, package, command, hash_ = _texts(fields[key] for key in ("entry", "package", "command", "hash"))
        record.entries.append(WrittenEntry(base / path, package, _texts(fields["keys"]), command, hash_))
    elif "kept" in fields:
        record.kept.append(Kept(base / fields["kept"], _texts(fields["keys"])))
    elif "version" not in fields:
        record.told.extend(_texts(fields["told"]))


def _texts(values: Iterable[Any]) -> tuple[str, ...]:
    texts = tuple(values)
    if not all(isinstance(each, str) and "\0" not in each for each in texts):
        raise TypeError
    return texts
