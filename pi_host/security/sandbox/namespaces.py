"""Namespaces for Landlock: a network and processes of its own, and mounts that hide or freeze paths."""

import fcntl
import os
import resource
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path

from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.linux import AT_FDCWD, PR_SET_PDEATHSIG, close_from, libc, pin_link

_USER, _MOUNTS, _NETWORK, _PROCESSES, _IPC = 0x10000000, 0x20000, 0x40000000, 0x20000000, 0x8000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_RECURSIVE = 442, 0x8000
_READ_ONLY, _NO_DEVICES = 1, 4
_SIOCSIFFLAGS = 0x8914


def enter(profile: Profile) -> bool:
    """Move into new namespaces, as a child process. Where they are forbidden, return False instead."""
    trial = os.fork()
    if not trial:
        try:
            _unshare()
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(trial, 0)[1]:
        return False
    _unshare()
    if child := os.fork():  # only a child is in the new space of processes, and all there die with it
        close_from(0)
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
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))  # every path is open at once
    sources = _open_all(profile)
    links = {link: os.readlink(link) for link in profile.links if os.path.islink(link)}
    for path in sources:
        access = profile.paths[path]
        source, target = f"/proc/self/fd/{sources[path]}", os.fsencode(path)
        if not os.path.exists(path):  # it is inside something hidden
            os.makedirs(path if os.path.isdir(source) else os.path.dirname(path), exist_ok=True)
            if not os.path.isdir(source):
                Path(path).touch()
        if access == "none" and os.path.isdir(path):
            libc(
                "mount",
                b"none",
                target,
                b"tmpfs",
                0,
                b"mode=0555" if path in profile.sealed else b"mode=0111",
            )
        else:
            libc(
                "mount",
                (os.devnull if access == "none" else source).encode(),
                target,
                None,
                _BIND | _RECURSIVE,
                None,
            )
            if access == "none":  # so that it fails to open, and neither reads as empty nor swallows writes
                _set_attributes(path, _NO_DEVICES, 0, 0)
        os.close(sources[path])
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for link, leads_to in links.items():
        if not os.path.lexists(link):  # it is inside something hidden
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(leads_to, link)
    for link in profile.pinned:
        pin_link(link)
    with suppress(PermissionError):  # in a container; Landlock still keeps other processes' secrets
        libc("mount", b"proc", b"/proc", b"proc", 0, None)
    # Landlock alone would let a file's mode and times be changed.
    _set_attributes("/", _READ_ONLY, 0, _AT_RECURSIVE)
    for path in (path for path in sources if profile.paths[path] == "write"):
        with suppress(PermissionError):  # it was read-only outside too
            _set_attributes(path, 0, _READ_ONLY, 0)
    os.chdir(profile.cwd)  # the old one leads under the mounts


def _open_all(profile: Profile) -> dict[str, int]:
    sources = {}
    for path in profile.paths:
        try:
            sources[path] = os.open(path, os.O_PATH)
        except FileNotFoundError:
            if os.path.dirname(path) not in profile.sealed:  # there, the user's files come and go
                raise
    return sources


def _set_attributes(path: str, added: int, removed: int, flags: int) -> None:
    change = struct.pack("QQQQ", added, removed, 0, 0)
    libc("syscall", _MOUNT_SETATTR, AT_FDCWD, os.fsencode(path), flags, change, len(change))
