"""The system calls that the standard library does not wrap."""

import ctypes
import errno
import os
import signal
import struct
from typing import Any

_libc = ctypes.CDLL(None, use_errno=True)
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 22, 38
_PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER = 24, 36
_OPEN_TREE, _MOVE_MOUNT, _CLOSE_RANGE, AT_FDCWD = 428, 429, 436, -100
_TREE_CLONE, _AT_SYMLINK_NOFOLLOW, _FROM_DESCRIPTOR = 1, 0x100, 4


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
