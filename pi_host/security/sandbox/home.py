"""Showing a confined process the places below `~` that it was granted, in the home folder that it has.

That home is its data folder. A granted folder is a link there. A single file of text is a copy, which
the host keeps in step with the user's, since a program saves such a file by renaming another over it. So is a
file that it may write in the project's `.pi`.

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
from typing import NamedTuple

from pi_host.config.places import Places
from pi_host.config.settings import Settings
from pi_host.security.sandbox.denials import Denial, Denials
from pi_host.security.sandbox.interface import Access, Profile
from pi_host.security.sandbox.own_places import AGENT_DIR, expanded, is_named_after, most_allowed, most_for
from pi_sdk.errors import PiError
from pi_sdk.files import read_json, write_atomically

SETTINGS = f"{AGENT_DIR}/settings.json"
MAX_COPY_BYTES = 16 << 20
_IN_PROJECT = "workspace/.pi/"
_TEXT = (".json", ".jsonc", ".jsonl", ".toml", ".yaml", ".yml", ".ini", ".md", ".txt", ".log")
_PLAIN_SETTINGS = ("theme", "defaultProvider", "defaultModel", "defaultThinkingLevel", "enabledModels")


class _Shared(NamedTuple):
    """One granted place, and its twin in the home."""

    place: str  # as the grant spells it
    real: str  # with its links followed, once and for all
    twin: PurePosixPath  # from the home
    access: Access


def project_files(filesystem: Sequence[str]) -> list[str]:
    """List the names of the files that a grant lets a process write in the project's `.pi`."""
    names = (
        each.removesuffix(":write").removeprefix(_IN_PROJECT)
        for each in filesystem
        if each.startswith(_IN_PROJECT)
    )
    return [name for name in names if "/" not in name and name.endswith(_TEXT)]


def project_twin(places: Places) -> PurePosixPath:
    """Return the folder, from the home, that has the copies of those files."""
    return PurePosixPath(".projects", hashlib.sha256(os.fsencode(places.cwd)).hexdigest()[:16])


class Home:
    """The home folder of one confined process."""

    def __init__(self, folder: Path, places: Places, denials: Denials) -> None:
        self._folder, self._places, self._denials = folder, places, denials
        self._record = folder.parent / ".copies" / f"{folder.name}.json"  # out of the package's reach
        self._copies: dict[_Shared, object] = {}  # with what `stat` said of both when they were last in step
        self._unshared: list[_Shared] = []  # granted and missing, and the host cannot make them

    def furnish(self, filesystem: Sequence[str], profile: Profile) -> None:
        """Put a link or a copy in the home for each of a grant's places that the profile lets it have."""
        linked: list[PurePosixPath] = []
        for shared in self._shared(filesystem, profile):
            if any(map(shared.twin.is_relative_to, linked)):
                continue
            is_missing = not (os.path.lexists(shared.real) or os.path.lexists(self._folder / shared.twin))
            if is_missing and (shared.access == "none" or not shared.place.endswith(_TEXT)):
                self._unshared.append(shared)
            if shared.access == "none":
                continue
            # Where it may write beside the user's file, it could put a link there for the host to follow.
            if shared.place.endswith(_TEXT) and profile.access(os.path.dirname(shared.real)) != "write":
                self._copies[shared] = None
            elif os.path.exists(shared.real):
                linked.append(shared.twin)
                with self._naming(shared):
                    self._link(shared)
        self.keep_in_step()

    def keep_in_step(self) -> None:
        """Carry each change to a copied file over to the other."""
        for shared, last in self._copies.items():
            if self._mark(shared) != last:
                with self._naming(shared):
                    self._reconcile(shared)
                self._copies[shared] = self._mark(shared)
        for shared in [each for each in self._unshared if os.path.lexists(self._folder / each.twin)]:
            self._unshared.remove(shared)
            self._denials.warn(
                f"{self._denials.package} made {shared.place} in its data folder, where Pi does not look. "
                f"To share it, move {self._folder / shared.twin} there."
            )

    def _shared(self, filesystem: Sequence[str], profile: Profile) -> Iterator[_Shared]:
        places = {re.sub(r":(read|write)$", "", each) for each in filesystem}
        for place in sorted(places):
            if (
                place.startswith("~/")
                and ".." not in place.split("/")
                and (twin := PurePosixPath(place[2:])).name
            ):
                real = os.path.realpath(expanded(place, self._places))
                is_read_only = place not in filesystem and f"{place}:write" not in filesystem
                access = self._access(real, profile) if most_for(place, self._places) != "none" else "none"
                if place == SETTINGS or (access == "write" and is_read_only):
                    access = "read"
                yield _Shared(place, real, twin, access)
        for name in project_files(filesystem):
            real = os.path.realpath(self._places.project_dir / name)
            if not Path(real).is_relative_to(self._places.project_dir):
                package = self._denials.package
                self._denials.warn(f".pi/{name} is not shared with {package}: a link leads it to {real}.")
                continue
            yield _Shared(
                _IN_PROJECT + name, real, project_twin(self._places) / name, self._access(real, profile)
            )

    def _access(self, real: str, profile: Profile) -> Access:
        return profile.access(real) if os.path.exists(real) else most_allowed(real, self._places) or "none"

    def _mark(self, shared: _Shared) -> object:
        marks = []
        for path in (shared.real, f"{self._folder}/{shared.twin}"):
            try:
                status = os.lstat(path)
                marks.append((status.st_ino, status.st_size, status.st_ctime_ns))
            except OSError:
                marks.append((0, 0, 0))
        return marks

    def _link(self, shared: _Shared) -> None:
        """Make the link. What the package had under that name moves to the real place, or else aside."""
        name = shared.twin.name
        with self._parent(shared) as parent:
            mode = _mode(name, parent)
            if stat.S_ISLNK(mode):
                if os.readlink(name, dir_fd=parent) == shared.real:
                    return
                os.unlink(name, dir_fd=parent)
            elif mode and not _has_gone(name, parent) and not _has_moved(shared, parent):
                aside = self._set_aside(shared, parent)
                self._denials.warn(
                    f"{self._denials.package} now uses {shared.place}. What it had is in {aside}."
                )
            with suppress(FileExistsError):  # another session has just made it
                os.symlink(shared.real, name, dir_fd=parent)

    def _reconcile(self, shared: _Shared) -> None:
        """Copy whichever of the two has changed. If both have, the user's wins and the other is kept.

        A copy that is gone is put back, so that to clear a data folder never deletes a file of the user's.
        """
        if os.path.realpath(shared.real) != shared.real:
            raise PiError("it has become a link")
        name, package, record = shared.twin.name, self._denials.package, read_json(self._record)
        last = record.get(str(shared.twin), _digest(None))
        with self._parent(shared) as parent:
            if stat.S_ISLNK(_mode(name, parent)):
                os.unlink(name, dir_fd=parent)
            users, own = self._users_text(shared), _read(name, parent)
            if own is not None and own != users and _digest(own) != last:
                if _digest(users) != last:
                    aside = self._set_aside(shared, parent)
                    self._denials.warn(f"{package} now sees your {shared.place}. What it had is in {aside}.")
                elif shared.access == "read":
                    is_open = most_for(shared.place, self._places) in ("write", None)
                    needs = (f"filesystem={shared.place}",) if is_open else ()
                    self._denials.report(Denial(package, "write", shared.real, needs=needs))
                    return
                else:
                    write_atomically(Path(shared.real), own, 0o600 if users is None else None)
                    users = own
            if own != users:
                _write(name, parent, users)
        if last != _digest(users):
            record[str(shared.twin)] = _digest(users)
            write_atomically(self._record, json.dumps(record).encode(), durable=False)

    def _users_text(self, shared: _Shared) -> bytes | None:
        """Read the user's file. Of the settings, a package gets only its own keys and a few plain ones."""
        if shared.place != SETTINGS:
            return _read(shared.real, None)
        hosts = {name.replace("_", "") for name in Settings.__annotations__} | {"apikeys"}  # an old Pi's
        own = {
            key: value
            for key, value in read_json(Path(shared.real)).items()
            if key in _PLAIN_SETTINGS
            or (_is_own_setting(key, value, self._denials.package) and key.lower() not in hosts)
        }
        return json.dumps(own, indent=2).encode()

    def _set_aside(self, shared: _Shared, parent: int) -> str:
        suffix, name = f".{os.urandom(4).hex()}.kept", shared.twin.name
        os.rename(name, name + suffix, src_dir_fd=parent, dst_dir_fd=parent)
        return f"{self._folder}/{shared.twin}{suffix}"

    @contextmanager
    def _parent(self, shared: _Shared) -> Iterator[int]:
        """Open the folder in the home that holds a twin, and make it if need be."""
        with ExitStack() as opened:
            folder = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, folder)
            for name in shared.twin.parts[:-1]:
                if stat.S_ISLNK(_mode(name, folder)):  # as an earlier grant left it
                    os.unlink(name, dir_fd=folder)
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                opened.callback(os.close, folder)
            yield folder

    @contextmanager
    def _naming(self, shared: _Shared) -> Iterator[None]:
        try:
            yield
        except (OSError, PiError) as error:
            why = error.strerror if isinstance(error, OSError) else error.message
            self._denials.warn(f"{shared.place} could not be shared with {self._denials.package}: {why}")


def _is_own_setting(key: str, value: object, package: str) -> bool:
    """Say whether a setting has the package's name. A longer one may be another's, so it must hold no key."""
    may_hold_a_key = re.search("key|token|secret|password", json.dumps([key, value]), re.IGNORECASE)
    return is_named_after(key, package, exactly=bool(may_hold_a_key))


def _mode(name: str, parent: int) -> int:
    try:
        return os.lstat(name, dir_fd=parent).st_mode
    except FileNotFoundError:
        return 0


def _has_gone(name: str, parent: int) -> bool:
    """Remove a folder if it is empty, and say whether it was."""
    with suppress(OSError):
        os.rmdir(name, dir_fd=parent)
        return True
    return False


def _has_moved(shared: _Shared, parent: int) -> bool:
    """Move a folder in the home onto the real one, if that is empty and may be written. Say if it was."""
    if shared.access == "write" and stat.S_ISDIR(_mode(shared.twin.name, parent)):
        with suppress(OSError):
            os.rename(shared.twin.name, shared.real, src_dir_fd=parent)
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
