"""One scope's three files, and the switch that changes them together.

`settings.json` says what was asked for and `pi.lock` what that resolved to. The state, kept in the
agent folder where no repository can plant one, says what was installed and agreed to. Replacing the
state is the moment of change: it names drafts of the other two, which are already on disk, count as
the real files from then on, and are moved into place by this command or the next.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any, Self

from pi_common.layouts.resources import HOST_ONLY
from pi_host.config.places import Places
from pi_host.packages.scopes.migrations import from_format_1
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json, format_json, locked, read_json, write_atomically
from pi_sdk.parsing import check_case
from pi_sdk.records import record
from pi_sdk.text import read_text
from pi_sdk.wire import dumps, loads

Entry = str | dict[str, Any]
FORMAT = 2
_OWN_KEYS = ("packages", "packageIndexes")


@record
class Snapshot:
    """A scope at one moment: its entries, the text of its lock, and what was installed."""

    entries: Sequence[Entry] = ()
    lock: str = ""
    packages: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # id -> an Installation
    # The servers whose `permissions` the next change replaced: name -> those before it, and those after.
    regranted: Mapping[str, Sequence[Any]] = field(default_factory=dict)


@record
class ScopeState:
    """What this machine has installed for one scope: now, and before the last change."""

    folder: str = ""
    change: str = ""
    python: str = ""
    now: Snapshot = Snapshot()
    before: Snapshot | None = None
    version: int = FORMAT

    def as_json(self) -> bytes:
        """Return the state as it is saved."""
        return dumps(vars(self) | {"now": vars(self.now), "before": self.before and vars(self.before)})


@record
class ScopeFiles:
    """Where one scope's settings, lock and state are, and how they are read and switched."""

    places: Places
    name: str
    folder: Path

    @classmethod
    def of(cls, places: Places, name: str) -> Self:
        """Return the scope `user` or `project`."""
        return cls(places, name, places.agent_dir if name == "user" else places.project_dir)

    @classmethod
    def both(cls, places: Places) -> list[Self]:
        """Return the user's scope and, unless it is the same folder, the project's."""
        names = ["user"] if places.agent_dir == places.project_dir else ["user", "project"]
        return [cls.of(places, name) for name in names]

    @property
    def settings_path(self) -> Path:
        """The path of its `settings.json`."""
        return self.folder / "settings.json"

    @property
    def lock_path(self) -> Path:
        """The path of its `pi.lock`."""
        return self.folder / "pi.lock"

    @property
    def state_path(self) -> Path:
        """The path of its state, which is in the agent's folder for a project too."""
        return self.places.state_path(self.name, self.folder)

    @property
    def flag(self) -> str:
        """What a command needs in order to work on this scope, for hints: ` -l`, or nothing."""
        return " -l" if self.name == "project" else ""

    def state(self) -> ScopeState:
        """Read its state."""
        return read_state(self.state_path)

    def settings(self, state: ScopeState) -> dict[str, Any]:
        """Read its settings, as they stand in this state."""
        return read_json(self._current(self.settings_path, state))

    def entries(self, state: ScopeState) -> list[Entry]:
        """Read the `packages` list of its settings, and check its shape."""
        check_case(settings := self.settings(state), ["packages"], str(self.settings_path))
        entries = settings.get("packages") or []
        if not isinstance(entries, list) or not all(map(_is_entry, entries)):
            raise PiError(
                f"{self.settings_path}: `packages` must be a list of sources",
                'Each is a string, or an object such as {"source": "./x", "skills": ["!old"]}.',
            )
        return entries

    def lock_text(self, state: ScopeState) -> str:
        """Read its lock as it stands in this state, or return nothing if it has none."""
        path = self._current(self.lock_path, state)
        return read_text(path) if os.path.lexists(path) else ""

    def switch(self, state: ScopeState, settings: Mapping[str, Any], lock: str | None) -> None:
        """Make `state` current, with these settings and this lock. Call it with the store held."""
        try:
            if lock is not None:
                self._write_draft(self.lock_path, state, lock.encode())
            if settings:
                with locked(self.settings_path):
                    merged = read_json(self.settings_path) | dict(settings)
                    draft = self._write_draft(self.settings_path, state, format_json(merged))
                    write_atomically(self.state_path, state.as_json(), 0o600)
                    draft.replace(os.path.realpath(self.settings_path))
            else:
                write_atomically(self.state_path, state.as_json(), 0o600)
        finally:
            self.finish()

    def finish(self) -> None:
        """Move the current state's drafts into place, and drop those of a change that never happened."""
        drafts = [
            (path, draft)
            for path in (self.settings_path, self.lock_path)
            for draft in path.resolve().parent.glob(f".*{path.name}.*.draft*")
        ]
        state = self.state() if drafts else ScopeState()
        for path, draft in drafts:
            if draft == self._draft(path, state) and path == self.lock_path:
                draft.replace(os.path.realpath(path))
            elif draft == self._draft(path, state):
                with editing_json(path) as settings:  # others may have changed their keys since
                    settings |= {key: value for key, value in read_json(draft).items() if key in _OWN_KEYS}
            draft.unlink(missing_ok=True)

    def _current(self, path: Path, state: ScopeState) -> Path:
        draft = self._draft(path, state)
        return draft if state.change and draft.exists() else path

    def _draft(self, path: Path, state: ScopeState) -> Path:
        return path.resolve().with_name(f".{path.name}.{state.change}.draft")

    def _write_draft(self, path: Path, state: ScopeState, data: bytes) -> Path:
        draft = self._draft(path, state)
        write_atomically(draft, data, path.stat().st_mode & 0o777 if path.exists() else None)
        return draft


def read_state(path: Path) -> ScopeState:
    """Read a saved state. One that is missing or damaged is empty, and `pi install` makes it again."""
    try:
        saved = loads(path.read_bytes())
        if saved["version"] == 1:
            from_format_1(saved)
        if saved["version"] != FORMAT:
            raise PiError(f"{path} was written by a newer pi-host", "Upgrade pi-host.")
        before = saved["before"] and Snapshot(**saved["before"])
        return ScopeState(**saved | {"now": Snapshot(**saved["now"]), "before": before})
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        return ScopeState()


def all_states(places: Places) -> dict[Path, ScopeState]:
    """Read the state of every scope on this machine, by its file."""
    return {path: read_state(path) for path in sorted((places.agent_dir / "installed").glob("*.json"))}


def spec_of(entry: Entry) -> str:
    """Return an entry's source, whether it is a string or an object, and less any prefix for Pi."""
    return _as_written(entry).removeprefix(HOST_ONLY)


def with_spec(entry: Entry, spec: str) -> Entry:
    """Return an entry with another source, in the shape and with the prefix that it has."""
    spec = spec_with_prefix(spec, entry)
    return spec if isinstance(entry, str) else entry | {"source": spec}


def spec_with_prefix(spec: str, entry: Entry) -> str:
    """Return a source with the prefix that hides it from Pi, if `entry` has that."""
    if is_hidden_from_pi(entry):
        return HOST_ONLY + spec.removeprefix(HOST_ONLY)
    return spec


def is_hidden_from_pi(entry: Entry) -> bool:
    """Say whether an entry's source has the prefix that makes Pi pass over it."""
    return _as_written(entry).startswith(HOST_ONLY)


def _as_written(entry: Entry) -> str:
    return entry if isinstance(entry, str) else str(entry["source"])


def _is_entry(entry: object) -> bool:
    if not isinstance(entry, dict):
        return isinstance(entry, str)
    filters = [entry.get(kind, []) for kind in ("extensions", "skills", "prompts", "themes")]
    are_lists = all(
        isinstance(patterns, list) and all(isinstance(p, str) for p in patterns) for patterns in filters
    )
    return are_lists and isinstance(entry.get("source"), str)
