"""A seccomp filter for what neither mounts nor Landlock stop: other programs, and sockets that lead out."""

import ctypes
import errno
import os
import socket
import struct

from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.linux import PR_SET_NO_NEW_PRIVS, PR_SET_SECCOMP, libc

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # a column of _CALLS, and AUDIT_ARCH
_CALLS = {
    "execve": (59, 221),
    "execveat": (322, 281),
    "fork": (57, None),
    "vfork": (58, None),
    "clone": (56, 220),
    "clone3": (435, 435),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "io_uring_setup": (425, 425),  # its requests would pass no filter
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),  # bubblewrap's first process has no filter
    "mount": (165, 40),
    "umount2": (166, 39),
    "pivot_root": (155, 41),
    "open_tree": (428, 428),
    "open_tree_attr": (467, 467),
    "move_mount": (429, 429),
    "fsmount": (432, 432),
}
# A mount keeps a path from being renamed only for a process that has the mount, so none may shed its own.
_MOUNTING = ("mount", "umount2", "pivot_root", "open_tree", "open_tree_attr", "move_mount", "fsmount")
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32, _CLONE_THREAD = 0x40000000, 0x10000
Instruction = tuple[int, int, int, int]  # the operation, how many to skip if true and if false, its operand


def is_supported() -> bool:
    """Say whether this is Linux on a processor whose system calls the filter knows."""
    return os.uname().sysname == "Linux" and os.uname().machine in _ARCHITECTURES


def restrict(profile: Profile, *, network: bool) -> None:
    """Install the filter in this process and all that it starts, for good.

    `network` allows IP sockets, which is safe only in a network namespace of the process's own.
    """
    rules = {name: [_fail()] for name in ("io_uring_setup", "add_key", "request_key", "keyctl", "ptrace")}
    rules |= {name: [_fail()] for name in (*_MOUNTING, "process_vm_writev")}
    # No Unix sockets: one in a granted folder may be Docker's or an ssh agent's.
    # A pair of datagram sockets could reach those too.
    rules["socket"] = _only(0, 0xFFFFFFFF, [socket.AF_INET, socket.AF_INET6] if network else [])
    rules["socketpair"] = _only(1, 0xF, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET])
    if not profile.process:
        refused = ["fork", "vfork"] if profile.may_exec else ["fork", "vfork", "execve", "execveat"]
        rules |= {name: [_fail()] for name in refused}
        rules["clone"] = _only(0, _CLONE_THREAD, [_CLONE_THREAD])
        rules["clone3"] = [_fail(errno.ENOSYS)]  # a filter cannot read its flags; libc then uses clone
    column, architecture = _ARCHITECTURES[os.uname().machine]
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), _fail()]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32), _fail()]
    for name, body in rules.items():
        number = _CALLS[name][column]
        if number is not None:
            program += [(_IF_EQUAL, 0, len(body), number), *body]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc("prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _fail(code: int = errno.EPERM) -> Instruction:
    return _RETURN, 0, 0, _FAIL | code


def _only(argument: int, mask: int, values: list[int]) -> list[Instruction]:
    """Allow the call only if this argument, masked, is one of the values."""
    tests = [(_IF_EQUAL, len(values) - place, 0, value) for place, value in enumerate(values)]
    return [(_LOAD, 0, 0, 16 + 8 * argument), (_AND, 0, 0, mask), *tests, _fail(), (_RETURN, 0, 0, _ALLOW)]
