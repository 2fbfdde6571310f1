"""Moving this process into the namespaces of another, as `nsenter` does."""

import fcntl
import os
from contextlib import ExitStack

from pi_host.security.sandbox.linux import libc

_NS_GET_USERNS = 0xB701
_ALWAYS_APART = ("mnt", "pid", "net", "ipc", "uts")
_APART_IF_POSSIBLE = ("cgroup",)


def join_namespaces(pid: int) -> None:
    """Join every namespace of a sandbox's first process, or raise OSError. Only children get its `pid`."""
    if os.readlink("/proc/self") != str(os.getpid()):
        raise OSError("/proc shows another space of processes")
    with ExitStack() as held:

        def keep(descriptor: int) -> int:
            held.callback(os.close, descriptor)
            return descriptor

        kinds = ["user", *_ALWAYS_APART, *_APART_IF_POSSIBLE]
        theirs = {kind: keep(os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)) for kind in kinds}
        ours = {kind: os.stat(f"/proc/self/ns/{kind}").st_ino for kind in kinds}
        if any(os.fstat(theirs[kind]).st_ino == ours[kind] for kind in _ALWAYS_APART):
            raise OSError("the sandbox shares a namespace with the host")
        # bwrap may end in a second user namespace, and only the first gives the right to join the rest.
        owner = keep(fcntl.ioctl(theirs["mnt"], _NS_GET_USERNS))
        for kind, descriptor in [("user", owner), *reversed(theirs.items())]:
            if os.fstat(descriptor).st_ino != ours[kind]:
                libc("setns", descriptor, 0)
                ours[kind] = os.fstat(descriptor).st_ino
