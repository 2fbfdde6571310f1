"""One stopped system call: its arguments, the files that they name, and its answer."""

import ctypes
import errno
import fcntl
import os
import struct
from functools import cached_property

from pi_host.security.sandbox.linux import AT_FDCWD, libc

_RECEIVE, _ANSWER, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_IN_PLACE_OF, _AS_ANSWER = 1, 2
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_OPENAT2, _NO_LINKS = 437, 4
_MAX_PATH, _MAX_LINKS = 4096, 40


def failure(code: int) -> OSError:
    """Return the error that makes a call fail with this number."""
    return OSError(code, os.strerror(code))


def as_int(argument: int) -> int:
    """Read an argument as the kernel reads an `int`."""
    return ctypes.c_int(argument).value


def by_descriptor(descriptor: int) -> str:
    """Return a path that leads to an open file, whatever becomes of its name."""
    return f"/proc/self/fd/{descriptor}"


def real_path(descriptor: int) -> str:
    """Return where an open file is now."""
    return os.readlink(by_descriptor(descriptor))


class Caller:
    """A thread that waits for the answer to one call. The descriptors that this gives last until `close`."""

    def __init__(self, listener: int) -> None:
        """Wait for the next call."""
        notification = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, notification)
        self._id, self._thread, _, self.number, _, _, *self.arguments = _NOTIFICATION.unpack(notification)
        self._listener, self._links = listener, 0
        self._held: list[int] = []

    def close(self) -> None:
        """Close what was opened for the call."""
        while self._held:
            os.close(self._held.pop())

    def hold(self, descriptor: int) -> int:
        """Keep a descriptor until `close`, and return it."""
        self._held.append(descriptor)
        return descriptor

    def answer(self, code: int = 0, value: int = 0) -> None:
        """End the call, with an error's number or with a value."""
        fcntl.ioctl(self._listener, _ANSWER, struct.pack("QqiI", self._id, value, -code, 0))

    def answer_with(self, descriptor: int, flags: int) -> None:
        """End the call with a file that was opened with these flags, and that this caller holds."""
        if not flags & os.O_ACCMODE:
            self._add(_AS_ANSWER, descriptor, 0, flags)
            return
        theirs = self._add(0, descriptor, 0, flags)
        self.close()  # first, since a program cannot be run while anyone has it open for writing
        self.answer(value=theirs)

    def replace(self, theirs: int, descriptor: int, flags: int) -> None:
        """Put an open file in place of one of the caller's."""
        self._add(_IN_PLACE_OF, descriptor, theirs, flags)

    def read(self, address: int, size: int) -> bytes:
        """Copy exactly this much of the caller's memory."""
        data = self._read_up_to(address, size)
        if len(data) < size:
            raise failure(errno.EFAULT)
        return data

    def text(self, address: int) -> str:
        """Copy a path from the caller's memory."""
        text, end, _ = self._read_up_to(address, _MAX_PATH).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def fact(self, file: str, name: str) -> str:
        """Return one field of a file in the caller's folder in /proc."""
        lines = os.read(self.hold(os.open(f"/proc/{self._thread}/{file}", os.O_RDONLY)), 1 << 16)
        return lines.partition(f"\n{name}:".encode())[2].split()[0].decode()

    @cached_property
    def process(self) -> str:
        """The id of the caller's process."""
        return self.fact("status", "Tgid")

    def is_about_itself(self, path: str) -> bool:
        """Say whether a real path is in the caller's own part of /proc."""
        return path.startswith("/proc/") and path.split("/")[2] == self.process

    def file(self, theirs: int) -> int:
        """Find what one of the caller's descriptors, or AT_FDCWD, stands for."""
        name = "cwd" if as_int(theirs) == AT_FDCWD else f"fd/{as_int(theirs)}"
        try:
            return self.hold(os.open(f"/proc/{self._thread}/{name}", os.O_PATH))
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def find(self, theirs: int, path: str, *, follows: bool) -> int:
        """Find the file that a path names for the caller, from one of its folders, without opening it."""
        return self._find(self._start(theirs, path), path, follows)

    def entry(self, theirs: int, path: str, *, follows: bool = False) -> tuple[int, str]:
        """Find the folder that holds a path's last name, and return both. The name need not exist."""
        folder = self._start(theirs, path)
        while True:
            head, name = _split(path)
            folder = self._find(folder, head, follows=True)
            link = self._link(folder, name) if follows else None
            if link is None:
                return folder, f"{name}/" if path.endswith("/") else name
            path = link

    def _start(self, theirs: int, path: str) -> int:
        if not path:
            raise failure(errno.ENOENT)
        return AT_FDCWD if path.startswith("/") else self.file(theirs)

    def _find(self, start: int, path: str, follows: bool) -> int:
        """The kernel is left to follow no link, since it would take /proc/self to mean the supervisor."""
        how = struct.pack("QQQ", os.O_PATH if follows else os.O_PATH | os.O_NOFOLLOW, 0, _NO_LINKS)
        try:
            return self.hold(libc("syscall", _OPENAT2, start, os.fsencode(path), how, len(how)))
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
        head, name = _split(path)
        folder = self._find(start, head, follows=True)
        link = self._link(folder, name) if follows or path.endswith("/") else None
        if link is None:
            return self.hold(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder))
        where = real_path(folder)
        if where == "/proc":
            own = {"self": self.process, "thread-self": f"{self.process}/task/{self._thread}"}
            link = own.get(name, link)
        elif self.is_about_itself(where):  # such a link leads to an open file, which may have no name
            return self.hold(os.open(name, os.O_PATH, dir_fd=folder))
        return self._find(folder, link, follows=True)

    def _link(self, folder: int, name: str) -> str | None:
        try:
            link = os.readlink(name, dir_fd=folder)
        except OSError:
            return None
        self._links += 1
        if self._links > _MAX_LINKS:
            raise failure(errno.ELOOP)
        return link

    def _read_up_to(self, address: int, size: int) -> bytes:
        memory = self.hold(os.open(f"/proc/{self._thread}/mem", os.O_RDONLY))
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None

    def _add(self, how: int, ours: int, theirs: int, flags: int) -> int:
        request = bytearray(struct.pack("QIIII", self._id, how, ours, theirs, flags & os.O_CLOEXEC))
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request))


def _split(path: str) -> tuple[str, str]:
    head, name = os.path.split(path.rstrip("/") or "/")
    return head or ".", name or "."
