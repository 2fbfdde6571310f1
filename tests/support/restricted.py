"""Runs a command under a seccomp filter that makes this machine like a more restricted one.

python restricted.py KIND COMMAND...
"""

import ctypes
import errno
import os
import struct
import sys

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, FAIL, NEW_USER = 0x7FFF0000, 0x50000, 0x10000000
NUMBERS = {
    "x86_64": {"unshare": 272, "clone": 56, "mount": 165},
    "aarch64": {"unshare": 97, "clone": 220, "mount": 40},
}
CLONE3, PIDFD_GETFD, LANDLOCK = 435, 438, 444


def refusal(number, code=errno.EPERM):
    return [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL | code)]


def rules(kind):
    numbers = NUMBERS[os.uname().machine]
    if kind == "ubuntu":  # where a user namespace can be made, and is of no use
        return refusal(numbers["mount"], errno.EACCES)
    found = refusal(CLONE3, errno.ENOSYS) + refusal(PIDFD_GETFD)
    for name in ("unshare", "clone"):
        found += [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 3, numbers[name]), (LOAD, 0, 0, 16)]
        found += [(IF_ANY_BIT, 0, 1, NEW_USER), (RETURN, 0, 0, FAIL | errno.EPERM)]
    return found + (refusal(LANDLOCK, errno.ENOSYS) if kind == "old docker" else [])


def restricted(kind="docker"):
    """The words that go before a command. `kind` is "docker", "ubuntu", or "old docker" for no Landlock."""
    import pytest

    from pi_host.security import sandbox

    if not sandbox.works("landlock"):
        pytest.skip("this needs Landlock")
    return [sys.executable, "-I", "-S", __file__, kind]


def restrict(pi, kind="docker"):
    """Have the `pi` fixture run on such a machine from now on."""
    import shlex

    script = pi.home.parent / "restricted-pi"
    script.write_text(f'#!/bin/sh\nexec {shlex.join([*restricted(kind), pi.program])} "$@"\n')
    script.chmod(0o755)
    pi.program = str(script)


if __name__ == "__main__":
    libc, program = ctypes.CDLL(None), [*rules(sys.argv[1]), (RETURN, 0, 0, ALLOW)]
    # Root needs no user namespace to make the others, and in a container lacks CAP_SYS_ADMIN.
    libc.prctl(24, 21, 0, 0, 0)
    assert libc.prctl(38, 1, 0, 0, 0) == 0
    # A proof is kept by the number of filters, so each kind has its own.
    for _ in range(["docker", "ubuntu", "old docker"].index(sys.argv[1]) + 1):
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
        assert libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0) == 0
    os.execvp(sys.argv[2], sys.argv[2:])
