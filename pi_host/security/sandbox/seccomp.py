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
    "seccomp": (317, 277),
    "ioctl": (16, 29),
    "bind": (49, 200),
    "listen": (50, 201),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
}
_SUPERVISED = {
    "openat": (257, 56),
    "open": (2, None),
    "creat": (85, None),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "link": (86, None),
    "linkat": (265, 37),
    "unlink": (87, None),
    "rmdir": (84, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "chown": (92, None),
    "lchown": (94, None),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "utimensat": (280, 88),
    "connect": (42, 203),
}
# Other ways to do the same. Told that the kernel lacks one, a program uses those above.
_UNSUPERVISED = {
    "openat2": (437, 437),
    "fchmodat2": (452, 452),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "setxattrat": (463, 463),
    "removexattrat": (466, 466),
    "file_setattr": (469, 469),
}
_OF_ATTRIBUTES = {
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
}
_NUMBERS = {**_CALLS, **_SUPERVISED, **_UNSUPERVISED, **_OF_ATTRIBUTES}
# A mount keeps a path from being renamed only for a process that has the mount, so none may shed its own.
_MOUNTING = ("mount", "umount2", "pivot_root", "open_tree", "open_tree_attr", "move_mount", "fsmount")
# These change a file that is open only for reading: its flags, version, attributes, verity and encryption.
_CHANGING_IOCTLS = (0x40086602, 0x40087602, 0x40086604, 0x401C5820, 0x40806685, 0x800C6613)
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _FAIL, _NOTIFY = 0x7FFF0000, 0x00050000, 0x7FC00000
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLY = 1, 8, 32
_X32, _CLONE_THREAD = 0x40000000, 0x10000
Instruction = tuple[int, int, int, int]  # the operation, how many to skip if true and if false, its operand


def is_supported() -> bool:
    """Say whether this is Linux on a processor whose system calls the filter knows."""
    return os.uname().sysname == "Linux" and os.uname().machine in _ARCHITECTURES


def number_of(call: str) -> int | None:
    """Return a system call's number, or None if this processor has no such call."""
    return _NUMBERS[call][_ARCHITECTURES[os.uname().machine][0]]


def restrict(profile: Profile) -> None:
    """Install the filter for good, in a process that has a network of its own, and in all that it starts."""
    code = _compiled(_rules(profile))
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc("prctl", PR_SET_SECCOMP, 2, _described(code), 0, 0)


def restrict_and_supervise(profile: Profile) -> int:
    """Install the filter of a process with no namespaces. Return the descriptor on which its calls wait."""
    notify = (_RETURN, 0, 0, _NOTIFY)
    rules = _rules(profile) | {name: [notify] for name in _SUPERVISED}
    rules |= {name: [_fail(errno.ENOSYS)] for name in _UNSUPERVISED}
    rules |= {name: [_fail(errno.ENOTSUP)] for name in _OF_ATTRIBUTES}
    for name, flags in (("open", 1), ("openat", 2)):  # O_PATH gives no access, and cannot be handed over
        rules[name] = _only(flags, os.O_PATH, [os.O_PATH], notify)
    # Only TCP, and only by way of `connect`. Each `_only` but the last goes on to the next.
    rules["socket"] = [
        *_only(0, 0xFFFFFFFF, [socket.AF_INET, socket.AF_INET6])[:-1],
        *_only(1, 0xF, [socket.SOCK_STREAM])[:-1],
        *_only(2, 0xFFFFFFFF, [0, socket.IPPROTO_TCP]),
    ]
    rules |= {"bind": [_fail()], "listen": [_fail()]}
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        rules[name] = _only(flags, socket.MSG_FASTOPEN, [0])
    rules["seccomp"] = _only(1, _NEW_LISTENER, [0])  # or, with its supervisor gone, it could be its own
    rules["ioctl"] = _all_but(1, _CHANGING_IOCTLS)
    code = _compiled(rules)
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    return libc(
        "syscall", number_of("seccomp"), _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLY, _described(code)
    )


def _rules(profile: Profile) -> dict[str, list[Instruction]]:
    rules = {name: [_fail()] for name in ("io_uring_setup", "add_key", "request_key", "keyctl", "ptrace")}
    rules |= {name: [_fail()] for name in (*_MOUNTING, "process_vm_writev")}
    # No Unix sockets: one in a granted folder may be Docker's or an ssh agent's.
    # A pair of datagram sockets could reach those too.
    rules["socket"] = _only(0, 0xFFFFFFFF, [socket.AF_INET, socket.AF_INET6])
    rules["socketpair"] = _only(1, 0xF, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET])
    if not profile.process:
        refused = ["fork", "vfork"] if profile.may_exec else ["fork", "vfork", "execve", "execveat"]
        rules |= {name: [_fail()] for name in refused}
        rules["clone"] = _only(0, _CLONE_THREAD, [_CLONE_THREAD])
        rules["clone3"] = [_fail(errno.ENOSYS)]  # a filter cannot read its flags; libc then uses clone
    return rules


def _compiled(rules: dict[str, list[Instruction]]) -> "ctypes.Array[ctypes.c_char]":
    _, architecture = _ARCHITECTURES[os.uname().machine]
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), _fail()]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32), _fail()]
    for name, body in rules.items():
        number = number_of(name)
        if number is not None:
            program += [(_IF_EQUAL, 0, len(body), number), *body]
    program.append((_RETURN, 0, 0, _ALLOW))
    return ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))


def _described(code: "ctypes.Array[ctypes.c_char]") -> bytes:
    """Return the `sock_fprog` of a filter, which must outlive it."""
    return struct.pack("HP", len(code) // 8, ctypes.addressof(code))


def _fail(code: int = errno.EPERM) -> Instruction:
    return _RETURN, 0, 0, _FAIL | code


def _only(
    argument: int, mask: int, values: list[int], otherwise: Instruction | None = None
) -> list[Instruction]:
    """Allow the call only if this argument, masked, is one of the values."""
    tests = [(_IF_EQUAL, len(values) - place, 0, value) for place, value in enumerate(values)]
    return [
        (_LOAD, 0, 0, 16 + 8 * argument),
        (_AND, 0, 0, mask),
        *tests,
        otherwise or _fail(),
        (_RETURN, 0, 0, _ALLOW),
    ]


def _all_but(argument: int, values: tuple[int, ...]) -> list[Instruction]:
    """Allow the call unless this argument is one of the values."""
    *tests, refusal, allowance = _only(argument, 0xFFFFFFFF, list(values))
    return [*tests, allowance, refusal]
