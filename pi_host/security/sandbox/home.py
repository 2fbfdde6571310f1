"""Showing a confined process the places below `~` that it was granted, in the home folder that it has.

That home is its data folder. A granted folder is a link there. A single file of text is a copy, which the host
keeps in step with the user's, since a program saves such a file by renaming another over it.

The package can rearrange its home, so the host follows no link in it.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from pi_host.config.places import Places
from pi_host.security.sandbox.denials import Denial, Denials
from pi_host.security.sandbox.interface import Access, Profile
from pi_host.security.sandbox.own_places import AGENT_DIR, expanded, is_named_after, most_allowed
from pi_sdk.errors import PiError
from pi_sdk.files import read_json, write_atomically

SETTINGS = f"{AGENT_DIR}/settings.json"
MAX_COPY_BYTES = 16 << 20
_TEXT = (".json", ".jsonc", ".jsonl", ".toml", ".yaml", ".yml", ".ini", ".md", ".txt", ".log")
_PLAIN_SETTINGS = ("theme", "defaultProvider", "defaultModel", "defaultThinkingLevel", "enabledModels")


class Home:
    """The home folder of one confined process."""

    def __init__(self, folder: Path, places: Places, denials: Denials) -> None:
        self._folder, self._places, self._denials = folder, places, denials
        self._record = folder.parent / ".copies" / f"{folder.name}.json"  # out of the package's reach
        self._copies: dict[str, Access] = {}  # by the place, as a grant spells it
        self._marks: dict[str, object] = {}  # what `stat` said of both files when they were last in step

    def furnish(self, filesystem: Sequence[str], profile: Profile) -> None:
        """Put a link or a copy in the home for each of a grant's places that the profile lets it have."""
        granted = {re.sub(r":(read|write)$", "", each): each.endswith(":read") for each in filesystem[::-1]}
        linked: list[str] = []
        for place in sorted({os.path.normpath(each) for each in granted if each.startswith("~/")}):
            if not place.startswith("~/") or place.startswith(tuple(linked)):
                continue
            access = self._access(place, profile)
            if access == "write" and granted.get(place):
                access = "read"
            if access != "none" and place.endswith(_TEXT):
                self._copies[place] = access
            elif access != "none" and os.path.exists(self._real(place)):
                linked.append(f"{place}/")
                with self._naming(place):
                    self._link(place)
        self.keep_in_step()

    def keep_in_step(self) -> None:
        """Carry each change to a copied file over to its twin."""
        for place in self._copies:
            if self._mark(place) != self._marks.get(place):
                with self._naming(place):
                    self._reconcile(place)
                self._marks[place] = self._mark(place)

    def _access(self, place: str, profile: Profile) -> Access:
        real = self._real(place)
        if place == SETTINGS:
            return "read"
        if os.path.exists(real):
            return profile.access(real)
        return most_allowed(real, self._places) or "none"

    def _real(self, place: str) -> str:
        return os.path.realpath(expanded(place, self._places))

    def _mark(self, place: str) -> object:
        marks = []
        for path in (expanded(place, self._places), f"{self._folder}{place[1:]}"):
            try:
                status = os.stat(path)
                marks.append((status.st_ino, status.st_size, status.st_ctime_ns))
            except OSError:
                marks.append((0, 0, 0))
        return marks

    def _link(self, place: str) -> None:
        """Make the link. What the package kept under that name until now is set aside."""
        real, name = self._real(place), PurePosixPath(place).name
        with self._parent(place) as parent:
            try:
                mode = os.lstat(name, dir_fd=parent).st_mode
            except FileNotFoundError:
                mode = 0
            if stat.S_ISLNK(mode):
                if os.readlink(name, dir_fd=parent) == real:
                    return
                os.unlink(name, dir_fd=parent)
            elif mode and not _has_gone(name, parent):
                aside = self._set_aside(place, parent)
                self._denials.warn(f"{self._denials.package} now uses {place}. What it had is in {aside}.")
            with suppress(FileExistsError):  # another session has just made it
                os.symlink(real, name, dir_fd=parent)

    def _reconcile(self, place: str) -> None:
        """Copy whichever of the two has changed. If both have, the user's wins and the other is kept.

        A copy that is gone is put back, so that to clear a data folder never deletes a file of the user's.
        """
        name, record = PurePosixPath(place).name, read_json(self._record)
        with self._parent(place) as parent:
            users, own = self._users_text(place), _read(name, parent)
            last = record.get(place, _digest(None))
            if own is not None and own != users and _digest(own) != last:
                if _digest(users) != last:
                    aside = self._set_aside(place, parent)
                    self._denials.warn(f"{place} has changed, so {self._denials.package}'s is in {aside}.")
                elif self._copies[place] == "read":
                    self._denials.report(Denial(self._denials.package, "write", self._real(place)))
                    return
                else:
                    real, users = Path(self._real(place)), own
                    write_atomically(real, own, None if real.exists() else 0o600)
            if own != users:
                _write(name, parent, users)
        if last != _digest(users):
            write_atomically(
                self._record, json.dumps(record | {place: _digest(users)}).encode(), durable=False
            )

    def _users_text(self, place: str) -> bytes | None:
        if place != SETTINGS:
            return _read(self._real(place), None)
        from pi_host.config.settings import Settings

        hosts = {name.replace("_", "") for name in Settings.__annotations__}
        own = {
            key: value
            for key, value in read_json(Path(self._real(place))).items()
            if key in _PLAIN_SETTINGS
            or (is_named_after(key, self._denials.package) and key.lower() not in hosts)
        }
        return json.dumps(own, indent=2).encode()

    def _set_aside(self, place: str, parent: int) -> str:
        suffix, name = f".{os.urandom(4).hex()}.kept", PurePosixPath(place).name
        os.rename(name, name + suffix, src_dir_fd=parent, dst_dir_fd=parent)
        return f"{self._folder}{place[1:]}{suffix}"

    @contextmanager
    def _parent(self, place: str) -> Iterator[int]:
        """Open the folder in the home that holds a place, and make it if need be."""
        with ExitStack() as opened:
            folder = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, folder)
            for name in PurePosixPath(place).parts[1:-1]:
                with suppress(FileNotFoundError):
                    if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):  # as an earlier grant left it
                        os.unlink(name, dir_fd=folder)
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                opened.callback(os.close, folder)
            yield folder

    @contextmanager
    def _naming(self, place: str) -> Iterator[None]:
        try:
            yield
        except (OSError, PiError) as error:
            why = error.strerror if isinstance(error, OSError) else error.message
            self._denials.warn(f"{place} could not be shared with {self._denials.package}: {why}")


def _has_gone(name: str, parent: int) -> bool:
    """Remove a folder if it is empty, and say whether it was."""
    with suppress(OSError):
        os.rmdir(name, dir_fd=parent)
        return True
    return False


def _read(name: str, parent: int | None) -> bytes | None:
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except FileNotFoundError:
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_COPY_BYTES:
            raise PiError(f"it is not a file of at most {MAX_COPY_BYTES >> 20} MiB")
        return os.read(descriptor, MAX_COPY_BYTES)
    finally:
        os.close(descriptor)


def _write(name: str, parent: int, text: bytes | None) -> None:
    if text is None:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=parent)
        return
    draft = f".{os.urandom(8).hex()}"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
        file.write(text)
    os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)


def _digest(text: bytes | None) -> str:
    return "" if text is None else hashlib.sha256(text).hexdigest()
