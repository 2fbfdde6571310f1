"""Landlock: the process gives up every path but those granted. It needs no program and no privilege.

Its rules can only allow. To keep `.pi` out of a granted workspace, namespaces cover it over. Where those
are forbidden, a supervisor does: see `supervising`.
"""

import os
import signal
import struct
from collections.abc import Mapping
from contextlib import suppress

from pi_host.security.sandbox import namespaces, seccomp
from pi_host.security.sandbox.interface import Profile, WayOut
from pi_host.security.sandbox.linux import (
    DEVICES,
    PR_SET_NO_NEW_PRIVS,
    PR_SET_PDEATHSIG,
    drop_capabilities,
    libc,
    listen_for_proxy,
)
from pi_host.security.sandbox.supervising import supervisor

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_ALL = (1 << 15) - 1
_DEVICES = (1 << 6) | (1 << 11)  # making them
_RIGHTS = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR, "write": _ALL & ~_DEVICES}
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SCOPES = 3  # no signals and no abstract sockets to the outside


def obstacle() -> str | None:
    """Look for Landlock 3, the first version that can stop a file being truncated."""
    if not seccomp.is_supported():
        return "it needs Linux on x86-64 or ARM64"
    return None if _version() >= 3 else "it needs Linux 6.2 or later, with Landlock switched on"


def keeps_signals_in() -> bool:
    """Say whether this kernel can keep a process from signalling those outside its sandbox."""
    return _version() >= 6


def command(profile: Profile, proxy_port: int | None) -> list[str]:
    """Return no words: the process confines itself, in `enter`."""
    return []


def surround(profile: Profile, words: list[str]) -> None:
    """Do nothing: the process confines itself, in `enter`."""


def enter(profile: Profile) -> WayOut:
    """Confine this process for good, in namespaces or else under a supervisor."""
    libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    is_apart = namespaces.enter(profile)
    paths = {path: access for path, access in profile.paths.items() if access != "none"}
    _allow_only({**dict.fromkeys(profile.sealed, "list"), **paths, **DEVICES, "/proc": "read"})
    drop_capabilities()
    if is_apart:
        seccomp.restrict(profile)
        return listen_for_proxy()
    if "PATH" in os.environ:  # a shell would find a hidden program, and fail, before one that it may run
        folders = [each for each in os.get_exec_path() if profile.access(os.path.realpath(each)) != "none"]
        os.environ["PATH"] = os.pathsep.join(folders)
    # The supervisor is held to the grant too. Its child may only run programs, and cannot look into it.
    return supervisor.enter(profile, lambda: _allow_only(dict.fromkeys(paths, "read")))


def _allow_only(allowed: Mapping[str, str]) -> None:
    attributes = struct.pack("QQQ", _ALL, 0, _SCOPES) if keeps_signals_in() else struct.pack("Q", _ALL)
    ruleset = libc("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in allowed.items():
        with suppress(FileNotFoundError, PermissionError):
            rights = _RIGHTS[access] & (_ALL if os.path.isdir(path) else _OF_A_FILE)
            descriptor = os.open(path, os.O_PATH)
            libc("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _version() -> int:
    try:
        return libc("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0
