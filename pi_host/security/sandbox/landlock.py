"""Landlock: the process gives up every path but those granted. It needs no program and no privilege.

Its rules can only allow. To keep `.pi` out of a granted workspace, namespaces cover it over. Where those
are forbidden, each of its neighbours is allowed in turn, so no new file can be made directly beside it,
and there is no network at all.
"""

import os
import signal
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pi_host.security.sandbox import namespaces, seccomp
from pi_host.security.sandbox.interface import Access, Profile
from pi_host.security.sandbox.linux import PR_SET_NO_NEW_PRIVS, PR_SET_PDEATHSIG, drop_capabilities, libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_ALL = (1 << 15) - 1
_DEVICES = (1 << 6) | (1 << 11)  # making them
_RIGHTS = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR, "write": _ALL & ~_DEVICES}
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SCOPES = 3  # no signals and no abstract sockets to the outside
_KERNEL: dict[str, Access] = {
    "/dev/null": "write",
    "/dev/zero": "read",
    "/dev/urandom": "read",
    "/dev/random": "read",
}


def works() -> bool:
    """Say whether the kernel has Landlock 3, the first version that can stop a file being truncated."""
    return seccomp.is_supported() and _version() >= 3


def command(profile: Profile, proxy_port: int | None) -> list[str]:
    """Return no words: the process confines itself, in `enter`."""
    return []


def surround(profile: Profile, words: list[str]) -> None:
    """Do nothing: the process confines itself, in `enter`."""


def enter(profile: Profile) -> bool:
    """Confine this process for good. Return whether it got namespaces, and so a network of its own."""
    libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    apart = namespaces.enter(profile)
    allowed: dict[str, str] = dict.fromkeys(profile.sealed, "list")
    paths = {path: access for path, access in profile.paths.items() if access != "none"}
    if apart:
        allowed |= paths
    else:
        mixed = _folders_with_exceptions(profile)
        allowed |= dict(pair for path in paths for pair in _around_exceptions(profile, path, mixed))
    attributes = struct.pack("QQQ", _ALL, 0, _SCOPES) if _version() >= 6 else struct.pack("Q", _ALL)
    ruleset = libc("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in {**allowed, **_KERNEL, "/proc" if apart else "/proc/self": "read"}.items():
        with suppress(FileNotFoundError, PermissionError):
            rights = _RIGHTS[access] & (_ALL if os.path.isdir(path) else _OF_A_FILE)
            descriptor = os.open(path, os.O_PATH)
            libc("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    drop_capabilities()
    seccomp.restrict(profile, network=apart)
    return apart


def _folders_with_exceptions(profile: Profile) -> set[str]:
    """Return the folders that have, somewhere below them, a path with less access than they have."""
    mixed = set()
    for path, access in {**profile.paths, **dict.fromkeys(profile.pinned, "read")}.items():
        for parent in map(str, Path(path).parents) if access != "write" else ():
            if access == "none" or profile.access(parent) == "write":
                mixed.add(parent)
    return mixed


def _around_exceptions(profile: Profile, path: str, mixed: set[str]) -> Iterator[tuple[str, str]]:
    if path not in mixed:
        yield path, profile.access(path)
        return
    yield path, "list"
    for entry in os.scandir(path):
        if entry.path not in profile.paths and not entry.is_symlink():
            yield from _around_exceptions(profile, entry.path, mixed)


def _version() -> int:
    try:
        return libc("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0
