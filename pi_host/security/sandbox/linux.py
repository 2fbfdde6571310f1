"""The system calls that the standard library does not wrap."""

import ctypes
import errno
import os
import signal
import socket
import struct
from typing import Any

from pi_host.security.sandbox.interface import Access, WayOut

_libc = ctypes.CDLL(None, use_errno=True)
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 22, 38
_PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 24, 36
_OPEN_TREE, _MOVE_MOUNT, _CLOSE_RANGE, AT_FDCWD = 428, 429, 436, -100
_TREE_CLONE, _AT_SYMLINK_NOFOLLOW, _FROM_DESCRIPTOR = 1, 0x100, 4
DEVICES: dict[str, Access] = {
    "/dev/null": "write",
    "/dev/zero": "read",
    "/dev/urandom": "read",
    "/dev/random": "read",
}


def libc(name: str, *arguments: Any) -> int:
    """Call a C function, with Python's whole numbers at full width. Failure is an OSError."""
    result: int = getattr(_libc, name)(
        *(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    )
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def pin_link(path: str) -> None:
    """Mount a symbolic link on itself. It still leads where it did, and cannot be removed or replaced."""
    name = os.fsencode(path)
    copy = libc("syscall", _OPEN_TREE, AT_FDCWD, name, _TREE_CLONE | _AT_SYMLINK_NOFOLLOW)
    libc("syscall", _MOVE_MOUNT, copy, b"", AT_FDCWD, name, _FROM_DESCRIPTOR)
    os.close(copy)


def drop_capabilities() -> None:
    """Give up every capability, even as root."""
    libc("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def forgo_capabilities() -> None:
    """See that no program which this process starts can be given a capability. It keeps those that it has."""
    for capability in range(64):
        try:
            libc("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
        except OSError as error:
            if error.errno != errno.EINVAL:  # which follows the last that the kernel knows
                raise
            return


def die_with_parent(parent: int) -> None:
    """Have this process killed when its parent ends, or end it now if that has happened."""
    libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Become the parent of each descendant whose own parent ends."""
    libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def close_from(lowest: int) -> None:
    """Close every descriptor from this one up. Some builds of Python would try each possible number."""
    try:
        libc("syscall", _CLOSE_RANGE, lowest, 2**31 - 1, 0)
    except OSError:  # before Linux 5.9
        os.closerange(lowest, os.sysconf("SC_OPEN_MAX"))


def close_all_but(kept: list[int]) -> None:
    """Close every descriptor but these and the standard three."""
    lowest = 3
    for descriptor in sorted(kept):
        os.closerange(lowest, descriptor)
        lowest = descriptor + 1
    close_from(lowest)


def exit_code_of(child: int) -> int:
    """Wait for one child, reaping any other that ends meanwhile, and return its code as a shell would."""
    while True:
        ended, status = os.wait()
        if ended == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def listen_for_proxy() -> WayOut:
    """Open the proxy's port, in a process that has a network of its own."""
    listener = socket.create_server(("127.0.0.1", 0))
    return WayOut(listener, listener.getsockname()[1])
