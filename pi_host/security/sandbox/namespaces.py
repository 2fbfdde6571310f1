"""Namespaces for Landlock: a network and processes of its own, and mounts that hide or freeze paths."""

import fcntl
import os
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path

from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.linux import PR_SET_PDEATHSIG, libc

_USER, _MOUNTS, _NETWORK, _PROCESSES, _IPC = 0x10000000, 0x20000, 0x40000000, 0x20000000, 0x8000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000
_SIOCSIFFLAGS = 0x8914


def enter(profile: Profile) -> bool:
    """False, with nothing changed, where the system forbids them."""
    if not (trial := os.fork()):
        try:
            _unshare()
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(trial, 0)[1]:
        return False
    _unshare()
    if child := os.fork():  # only a child is in the new space of processes, and all there die with it
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))
        os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) & 0xFF)
    libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    _mount(profile)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 1))
    return True


def _unshare() -> None:
    user, group = os.getuid(), os.getgid()
    libc("unshare", _USER | _MOUNTS | _NETWORK | _PROCESSES | _IPC)
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        Path("/proc/self", name).write_text(text)
    libc("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)


def _mount(profile: Profile) -> None:
    sources = {path: os.open(path, os.O_PATH) for path in profile.paths}
    for path, access in profile.paths.items():
        source, target = f"/proc/self/fd/{sources[path]}", os.fsencode(path)
        if not os.path.exists(path):  # it is inside something hidden
            os.makedirs(path if os.path.isdir(source) else os.path.dirname(path), exist_ok=True)
            if not os.path.isdir(source):
                Path(path).touch()
        if access == "none" and os.path.isdir(path):
            libc("mount", b"none", target, b"tmpfs", 0, b"mode=0111")
        else:
            libc(
                "mount",
                (os.devnull if access == "none" else source).encode(),
                target,
                None,
                _BIND | _RECURSIVE,
                None,
            )
        os.close(sources[path])
    with suppress(PermissionError):  # in a container; Landlock still keeps other processes' secrets
        libc("mount", b"proc", b"/proc", b"proc", 0, None)
    _set_read_only("/", True)  # Landlock alone would let a file's mode and times be changed
    for path in (path for path, access in profile.paths.items() if access == "write"):
        with suppress(PermissionError):  # it was read-only outside too
            _set_read_only(path, False)
    os.chdir(profile.cwd)  # the old one leads under the mounts


def _set_read_only(path: str, on: bool) -> None:
    change = struct.pack("QQQQ", on, not on, 0, 0)
    libc(
        "syscall",
        _MOUNT_SETATTR,
        _AT_FDCWD,
        os.fsencode(path),
        _AT_RECURSIVE if on else 0,
        change,
        len(change),
    )
