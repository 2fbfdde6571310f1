"""The saved sessions: where they are kept, which one is meant, and copies of them."""

import os
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pi_host.agent.saved.mirror import Mirror
from pi_host.agent.workspace.configuration import Configuration
from pi_host.kernel.batch import STARTS_RECORDED
from pi_host.kernel.inbox import QUEUED
from pi_host.kernel.journal import Journal, Reservation
from pi_host.kernel.session import Node, Session, id_in_name, read_header
from pi_sdk import PiError

_SESSION_ID = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,150}[A-Za-z0-9])?")

_SAVED_NAME = re.compile(r"\d{4}-\d\d-\d\dT[\d-]+Z_")
_MAX_NAME_BYTES = 255


class Archive:
    def __init__(self, config: Configuration, mirror: Mirror | None = None) -> None:
        places, options, configured = config.places, config.options, config.settings.session_dir
        self._cwd, self._options, self._cache_dir = places.cwd, options, places.cache_dir
        chosen = options.get("session_dir") or places.env.get("PI_CODING_AGENT_SESSION_DIR") or configured
        self.mirror = mirror
        self.root = mirror.root if mirror else None if chosen else places.agent_dir / "sessions"
        own = _folder_name(str(places.cwd))
        self.folder = self.root / own if self.root else places.cwd / os.path.expanduser(chosen or "")

    def open(self) -> Session:
        """The session that the options ask for."""
        options, session_id = self._options, self._options.get("session_id")
        if session_id and not _SESSION_ID.fullmatch(session_id):
            raise PiError(f"{session_id!r} cannot be a session id", "Use letters, digits, '.', '_' and '-'.")
        place = self._place_asked_for()
        if not place or options.get("no_session"):
            return self._open()
        if mirror := self._mirror_of(place[0]):
            path = self._stored_as(place[1])
            mirror.reserve(path)
            try:
                return self._open()
            finally:
                mirror.release(path)
        reservation = Reservation(*place)
        try:
            session = self._open()
        except BaseException:
            reservation.close()
            raise
        session.journal.keep(reservation)
        return session

    def _place_asked_for(self) -> tuple[Path, str] | None:
        """The folder and name of a session that may have to be made, if the user chose its name."""
        if "session" in self._options:
            path = self.find(self._options["session"], may_be_new=True)
            return None if path.exists() and path.stat().st_size else (path.parent, path.name)
        return (self.folder, self._options["session_id"]) if self._options.get("session_id") else None

    def _open(self) -> Session:
        options, session_id = self._options, self._options.get("session_id")
        same_id = [path for path in self.files() if id_in_name(path) == session_id] if session_id else []
        if "fork" in options:
            if any(self.is_here(header_of(path)) for path in same_id):
                raise PiError(f"there is already a session {session_id} here")
            return self.copy_file(self.find(options["fork"]), session_id)
        if "session" in options:
            return self.load(self.find(options["session"], may_be_new=True))
        recent = self.files() if options.get("continue_recent") else same_id
        found, unreadable = None, []
        for path in recent:
            if self.is_here(header := header_of(path)):
                found = path
                break
            if "cwd" not in header and is_saved_session(path):
                unreadable.append(f"{path} was passed over: its header is damaged, or from a newer version")
        session = self.load(found) if found else self.new(session_id)
        session.warnings += unreadable[:3]
        return session

    def new(self, session_id: str | None = None, parent: str | None = None) -> Session:
        folder = None if self._options.get("no_session") else self.folder
        path = None
        if self.mirror and folder and session_id and not self._stored_as(session_id).exists():
            path = self._stored_as(session_id)
        session = Session.create(self._cwd, folder, session_id, path=path, parent=parent)
        return self.mirror.adopt(session) if self.mirror else session

    def _stored_as(self, session_id: str) -> Path:
        """Return the name in a store of a new session whose id the user chose.

        It holds no real time, so that every machine arrives at it. A turn in a store can run out: under two
        names, a machine that had stalled before its first entry would wake and make a second session.
        """
        return self.folder / f"1970-01-01T00-00-00-000Z_{session_id}.jsonl"

    def load(self, path: Path) -> Session:
        if not path.exists() or not path.stat().st_size:
            return Session.create(self._cwd, None, path=None if self._options.get("no_session") else path)
        return self.copy_file(path) if self._options.get("no_session") else self.claim(path)

    def claim(self, path: Path) -> Session:
        """For writing. One that another process has open is refused."""
        mirror = self._mirror_of(path)
        return mirror.load(path) if mirror else Session.open(path, cache_dir=self._cache_dir)

    def read(self, path: Path) -> Session:
        mirror = self._mirror_of(path)
        return mirror.read(path) if mirror else Session.open(path, write=False, cache_dir=self._cache_dir)

    def delete(self, path: Path) -> None:
        if mirror := self._mirror_of(path):
            mirror.store.delete(mirror.key(path))
        path.unlink()

    def folders(self, everywhere: bool) -> list[Path]:
        """Whose files can be read whole."""
        if self.mirror:
            self.mirror.look(None if everywhere else self.folder, whole=True)
        return list(self.root.glob("*/")) if everywhere and self.root else [self.folder]

    def _mirror_of(self, path: Path) -> Mirror | None:
        """A file that the user names by its path stays a file."""
        return self.mirror if self.mirror and self.mirror.holds(path) else None

    def copy_file(self, path: Path, session_id: str | None = None) -> Session:
        with closing(source := self.read(path)):
            return self.copy(source, source.nodes, session_id)

    def copy(self, source: Session, nodes: Iterable[Node], session_id: str | None = None) -> Session:
        """A new session with these entries. It takes over no waiting call or queued message."""
        parent = str(source.path) if source.path else None
        if source.path and (mirror := self._mirror_of(source.path)):  # its path lasts only for this run
            parent = mirror.key(source.path)
        copy = self.new(session_id, parent)
        for node in nodes:
            entry = {key: value for key, value in source.entry(node).items() if key != STARTS_RECORDED}
            copy.adopt(
                entry | {"data": {"steering": [], "followUp": []}}
                if node.kind == f"custom/{QUEUED}"
                else entry
            )
        if any(node.kind == "message/user" for node in copy.nodes):
            copy.journal.start()
        return copy

    def find(self, name: str | Path, *, may_be_new: bool = False) -> Path:
        """A session by its path, its id, or the start of its id."""
        name = str(name)
        if os.sep in name or name.endswith(".jsonl"):
            path = Path(os.path.normpath(self._cwd / os.path.expanduser(name)))
            if not may_be_new and not path.is_file():
                raise PiError(f"{name}: no such session file")
            return path
        for everywhere in (False, True):
            found = [path for path in self.files(everywhere) if id_in_name(path).startswith(name)]
            found = [path for path in found if id_in_name(path) == name][:1] or found
            if len(found) > 1:
                raise PiError(
                    f"{name} starts the ids of several sessions: {', '.join(map(id_in_name, found[:5]))}"
                )
            if found:
                return found[0]
        raise PiError(f"there is no session {name}", "Give the path of its file, or choose one with pi -r.")

    def files(self, everywhere: bool = False) -> list[Path]:
        """Newest first."""
        if self.mirror:
            self.mirror.look(None if everywhere else self.folder)
        paths = self.root.glob("*/*.jsonl") if everywhere and self.root else self.folder.glob("*.jsonl")
        return sorted(filter(Path.is_file, paths), key=lambda path: path.stat().st_mtime_ns, reverse=True)

    def is_here(self, header: Mapping[str, Any]) -> bool:
        """A folder that the user chose may hold other projects' sessions, and `a/b` shares one with `a-b`."""
        cwd = header.get("cwd")
        if not header or not self.root or cwd == str(self._cwd):
            return cwd == str(self._cwd)
        return not isinstance(cwd, str) or _folder_name(cwd) != self.folder.name  # it was moved here


def is_saved_session(path: Path) -> bool:
    return bool(_SAVED_NAME.match(path.name))


def _folder_name(cwd: str) -> str:
    """Pi's name for it or, where that is too long for a file system, its end and a hash."""
    name = "--" + re.sub(r"[/\\:]", "-", cwd.removeprefix("/")) + "--"
    if len(encoded := os.fsencode(name)) <= _MAX_NAME_BYTES:
        return name
    return f"--{zlib.crc32(encoded):08x}-{encoded[-200:].decode(errors='ignore')}"


def header_of(path: Path) -> dict[str, Any]:
    with suppress(PiError, OSError), closing(Journal.open(path, write=False)) as journal:
        return read_header(journal)
    return {}


def name_of(session: Session) -> str | None:
    names = [entry.get("name") for entry in session.every("session_info")]
    return names[-1] or None if names else None
