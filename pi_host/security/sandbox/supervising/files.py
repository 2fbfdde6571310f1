"""Opening and changing files for a supervised process, as far as its profile allows.

A file is first found, then judged by where it really is, and then used by its descriptor. So a link that
changes meanwhile leads nowhere else.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.linux import AT_FDCWD, DEVICES, libc
from pi_host.security.sandbox.supervising.caller import Caller, as_int, by_descriptor, failure, real_path
from pi_host.security.sandbox.supervising.rules import Rules

_NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_NAMELESS = ("pipe:[", "/memfd:")  # which a process can name only if it has them open
_OF_THE_MACHINE = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime")
# A call's last step, if that is to answer with a descriptor, and whether it may wait for another process.
Opening = tuple[Callable[[], None], bool]


class Files:
    """Makes the calls on files. Each method takes the caller, and then the arguments of the `...at` call."""

    def __init__(self, profile: Profile) -> None:
        self._rules = Rules(profile)

    def calls(self) -> dict[str, Callable[..., Opening | None]]:
        """Return what makes each system call. It may be given more arguments than the call has."""
        here, creating = AT_FDCWD, os.O_CREAT | os.O_WRONLY | os.O_TRUNC
        return {
            "open": lambda who, *rest: self._open(who, here, *rest[:3]),
            "creat": lambda who, path, mode, *_: self._open(who, here, path, creating, mode),
            "openat": lambda who, *rest: self._open(who, *rest[:4]),
            "mkdir": lambda who, *rest: self._make_folder(who, here, *rest[:2]),
            "mkdirat": lambda who, *rest: self._make_folder(who, *rest[:3]),
            "mknod": lambda who, *rest: self._make_node(who, here, *rest[:2]),
            "mknodat": lambda who, *rest: self._make_node(who, *rest[:3]),
            "symlink": lambda who, text, path, *_: self._make_link(who, text, here, path),
            "symlinkat": lambda who, *rest: self._make_link(who, *rest[:3]),
            "link": lambda who, old, new, *_: self._add_name(who, here, old, here, new, 0),
            "linkat": lambda who, *rest: self._add_name(who, *rest[:5]),
            "unlink": lambda who, path, *_: self._remove(who, here, path, 0),
            "rmdir": lambda who, path, *_: self._remove(who, here, path, _REMOVE_FOLDER),
            "unlinkat": lambda who, *rest: self._remove(who, *rest[:3]),
            "rename": lambda who, old, new, *_: self._rename(who, here, old, here, new, 0),
            "renameat": lambda who, *rest: self._rename(who, *rest[:4], 0),
            "renameat2": lambda who, *rest: self._rename(who, *rest[:5]),
            "truncate": lambda who, path, size, *_: os.truncate(self._changed(who, here, path), size),
            "chmod": lambda who, *rest: self._set_mode(who, here, *rest[:2]),
            "fchmod": lambda who, file, mode, *_: self._set_mode(who, file, None, mode),
            "fchmodat": lambda who, *rest: self._set_mode(who, *rest[:3]),
            "chown": lambda who, *rest: self._set_owner(who, here, *rest[:3], 0),
            "lchown": lambda who, *rest: self._set_owner(who, here, *rest[:3], _NO_FOLLOW),
            "fchown": lambda who, file, *rest: self._set_owner(who, file, None, *rest[:2], 0),
            "fchownat": lambda who, *rest: self._set_owner(who, *rest[:5]),
            "utimensat": lambda who, *rest: self._set_times(who, *rest[:4]),
        }

    def _open(self, caller: Caller, start: int, address: int, flags: int, mode: int) -> Opening:
        path, flags, mode = caller.text(address), as_int(flags), stat.S_IMODE(mode & 0xFFFF)
        if flags & _EXCLUSIVE == _EXCLUSIVE:
            return self._create(caller, caller.entry(start, path), flags, mode)
        follows = not flags & os.O_NOFOLLOW
        try:
            found = caller.find(start, path, follows=follows)
        except FileNotFoundError:
            if not flags & os.O_CREAT:
                raise
            with suppress(FileExistsError):  # another process has just made it
                return self._create(caller, caller.entry(start, path, follows=follows), flags, mode)
            found = caller.find(start, path, follows=follows)
        if not self._may_open(caller, real_path(found), writes=bool(flags & (os.O_ACCMODE | os.O_TRUNC))):
            raise failure(errno.EACCES)
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            _take_umask(caller)

        def finish() -> None:
            opened = os.open(by_descriptor(found), flags & ~os.O_NOFOLLOW | os.O_NOCTTY, mode)
            caller.answer_with(caller.hold(opened), flags)

        return finish, stat.S_ISFIFO(os.fstat(found).st_mode)

    def _may_open(self, caller: Caller, path: str, *, writes: bool) -> bool:
        if path.startswith(_NAMELESS):
            return True
        if path in DEVICES:
            return not writes or DEVICES[path] == "write"
        if path.startswith("/proc/"):
            return not writes and (path in _OF_THE_MACHINE or caller.is_about_itself(path))
        return self._rules.may_write(path) if writes else self._rules.may_read(path)

    def _create(self, caller: Caller, entry: tuple[int, str], flags: int, mode: int) -> Opening:
        folder, name = self._new(entry)
        _take_umask(caller)
        opened = caller.hold(os.open(name, flags | _EXCLUSIVE, mode, dir_fd=folder))
        return partial(caller.answer_with, opened, flags), False

    def _make_folder(self, caller: Caller, start: int, path: int, mode: int) -> None:
        folder, name = self._new(caller.entry(start, caller.text(path)), is_folder=True)
        _take_umask(caller)
        os.mkdir(name, mode & 0o7777, dir_fd=folder)

    def _make_node(self, caller: Caller, start: int, path: int, mode: int) -> None:
        if stat.S_IFMT(mode & 0xFFFF) not in (0, stat.S_IFREG, stat.S_IFIFO):
            raise failure(errno.EPERM)
        folder, name = self._new(caller.entry(start, caller.text(path)))
        _take_umask(caller)
        os.mknod(name, mode & 0xFFFF, dir_fd=folder)

    def _make_link(self, caller: Caller, text: int, start: int, path: int) -> None:
        folder, name = self._new(caller.entry(start, caller.text(path)))
        os.symlink(caller.text(text), name, dir_fd=folder)

    def _add_name(self, caller: Caller, *arguments: int) -> None:
        """A second name for a file is a way to write it."""
        start, old, new_start, new, flags = arguments
        source = self._changed(caller, start, old, flags if flags & _FOLLOW else flags | _NO_FOLLOW)
        folder, name = self._new(caller.entry(new_start, caller.text(new)))
        libc("linkat", AT_FDCWD, source.encode(), folder, os.fsencode(name), _FOLLOW)

    def _remove(self, caller: Caller, start: int, path: int, flags: int) -> None:
        folder, name = caller.entry(start, caller.text(path))
        os.lstat(name, dir_fd=folder)  # that it is missing comes before that it is forbidden
        self._require_free(folder, name)
        libc("unlinkat", folder, os.fsencode(name), as_int(flags))

    def _rename(self, caller: Caller, *arguments: int) -> None:
        start, old, new_start, new, flags = arguments
        folder, name = caller.entry(start, caller.text(old))
        new_folder, new_name = caller.entry(new_start, caller.text(new))
        os.lstat(name, dir_fd=folder)
        self._require_free(folder, name)
        self._require_free(new_folder, new_name)
        libc("renameat2", folder, os.fsencode(name), new_folder, os.fsencode(new_name), as_int(flags))

    def _set_mode(self, caller: Caller, start: int, path: int | None, mode: int) -> None:
        os.chmod(self._changed(caller, start, path), mode & 0o7777)

    def _set_owner(self, caller: Caller, start: int, path: int | None, *rest: int) -> None:
        user, group, flags = rest
        libc("chown", self._changed(caller, start, path, flags).encode(), as_int(user), as_int(group))

    def _set_times(self, caller: Caller, start: int, path: int, times: int, flags: int) -> None:
        file = self._changed(caller, start, path or None, flags)
        libc("utimensat", AT_FDCWD, file.encode(), caller.read(times, 32) if times else None, 0)

    def _changed(self, caller: Caller, start: int, address: int | None, flags: int = 0) -> str:
        """Return a sure path to a file that the caller may change. With no `address`, that is `start`."""
        path = "" if address is None else caller.text(address)
        if address is None or (not path and flags & _EMPTY_PATH):
            found = caller.file(start)
        else:
            found = caller.find(start, path, follows=not flags & _NO_FOLLOW)
        real = real_path(found)
        if not real.startswith(_NAMELESS) and not self._rules.may_write(real):
            raise failure(errno.EACCES)
        return by_descriptor(found)

    def _new(self, entry: tuple[int, str], *, is_folder: bool = False) -> tuple[int, str]:
        """Return an entry, if it is missing and may be made. `mkdir -p` must hear that a folder exists."""
        folder, name = entry
        if os.access(name.rstrip("/"), os.F_OK, dir_fd=folder, follow_symlinks=False):
            raise failure(errno.EEXIST)
        self._require_free(folder, name, may_be_fixed=is_folder)
        return entry

    def _require_free(self, folder: int, name: str, *, may_be_fixed: bool = False) -> None:
        """Refuse unless a name may be put in a folder, or taken from it."""
        holder = real_path(folder)
        path = os.path.join(holder, name.rstrip("/"))
        is_writable = self._rules.may_write(holder) and self._rules.may_write(path)
        if not is_writable or (self._rules.is_fixed(path) and not may_be_fixed):
            raise failure(errno.EACCES)


def _take_umask(caller: Caller) -> None:
    os.umask(int(caller.fact("status", "Umask"), 8))
