"""The supervisor's process: it forks the confined one, answers its calls, and ends all that it left."""

import errno
import fcntl
import gc
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from pi_host.security.sandbox import seccomp
from pi_host.security.sandbox.interface import Profile, WayOut
from pi_host.security.sandbox.linux import (
    PR_SET_PDEATHSIG,
    adopt_orphans,
    close_all_but,
    close_from,
    die_with_parent,
    exit_code_of,
    libc,
)
from pi_host.security.sandbox.supervising.caller import Caller
from pi_host.security.sandbox.supervising.connections import PROXY_PORT, connect
from pi_host.security.sandbox.supervising.files import Files, Opening

_SET_FLAGS, _WAKE_ON_THIS_CORE = 0x40082104, 1
Calls = dict[int, Callable[..., Opening | None]]  # by number


def enter(profile: Profile, narrow: Callable[[], None]) -> WayOut:
    """Become a supervisor. This returns only in its child, which has called `narrow` and is supervised."""
    if os.getpgrp() == os.getpid() and (supervisor := os.fork()):  # a group's leader could not leave it
        close_from(0)
        os._exit(exit_code_of(supervisor))
    for_host, to_host = socket.socketpair(type=socket.SOCK_SEQPACKET)
    from_child, to_parent = socket.socketpair()
    supervisor, parent = os.getpid(), os.getppid()
    adopt_orphans()  # many systems let a process read the memory only of its descendants
    if child := os.fork():
        try:
            _outlast(parent, child)
            _supervise(profile, child, from_child, to_host)
        finally:
            os._exit(1)
    die_with_parent(supervisor)
    with to_host, from_child, to_parent:
        narrow()
        listener = seccomp.restrict_and_supervise(profile)
        socket.send_fds(to_parent, [b"."], [listener])
        os.close(listener)
    return WayOut(for_host, PROXY_PORT)


def _outlast(parent: int, child: int) -> None:
    """See that what kills the sandbox kills only the child, so that the supervisor can end the rest."""

    def end_child(*_: object) -> None:
        # A parent with threads sends this more than once, and perhaps after the child has been reaped.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    signal.signal(signal.SIGHUP, end_child)
    libc("prctl", PR_SET_PDEATHSIG, signal.SIGHUP, 0, 0, 0)
    os.setpgid(0, 0)
    if os.getppid() != parent:
        os.kill(child, signal.SIGKILL)


def _end_descendants() -> None:
    """Kill each child, and then each that is adopted from those, until there is none."""
    own = str(os.getpid()).encode()
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for name in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError), open(f"/proc/{name}/stat", "rb") as status:
                    if status.read().rpartition(b")")[2].split()[1:2] == [own]:
                        os.kill(int(name), signal.SIGKILL)
            time.sleep(0.001)


def _supervise(profile: Profile, child: int, from_child: socket.socket, host: socket.socket) -> NoReturn:
    gc.freeze()  # no object from before may close a descriptor whose number is used again
    gc.enable()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    close_all_but([from_child.fileno(), host.fileno()])
    host.settimeout(5)
    _, listeners, _, _ = socket.recv_fds(from_child, 1, 1)
    by_name = Files(profile).calls() | {"connect": partial(connect, host)}
    calls = {number: call for name, call in by_name.items() if (number := seccomp.number_of(name))}
    for listener in listeners:  # there is none if the child failed, and it says why
        threading.Thread(target=_serve, args=[listener, calls], daemon=True).start()
    code = exit_code_of(child)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    _end_descendants()
    os._exit(code)


def _serve(listener: int, calls: Calls) -> None:
    with suppress(OSError):  # before Linux 6.6
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)
    try:
        while True:
            with suppress(FileNotFoundError, InterruptedError):  # the caller has given up
                _make_call(Caller(listener), calls)
    finally:
        os.close(listener)  # so that calls fail, and do not wait for ever


def _make_call(caller: Caller, calls: Calls) -> None:
    try:
        opening = calls[caller.number](caller, *caller.arguments)
    except Exception as error:
        opening = partial(caller.answer, _code_of(error)), False
    finish, may_wait = opening or (caller.answer, False)
    if may_wait:
        with suppress(RuntimeError):  # there is no room for a thread
            threading.Thread(target=_finish, args=[caller, finish], daemon=True).start()
            return
        finish = partial(caller.answer, errno.ENOMEM)
    _finish(caller, finish)


def _finish(caller: Caller, finish: Callable[[], None]) -> None:
    try:
        finish()
    except Exception as error:
        with suppress(OSError):  # the caller has been killed
            caller.answer(_code_of(error))
    finally:
        caller.close()


def _code_of(error: Exception) -> int:
    return getattr(error, "errno", None) or errno.EINVAL
