"""Run an extension's program on the user's terminal: `python on_terminal.py DEVICE DESCRIPTORS COMMAND...`.

A worker is in a session of its own, so that terminal cannot control its programs: they would get no ctrl+c
and could not open /dev/tty. Each gets a terminal of its own instead, and this copies between the two.
DESCRIPTORS, such as `012`, are the program's streams that are to be that terminal.
"""

import fcntl
import os
import select
import signal
import sys
import termios
import tty
from contextlib import suppress
from typing import NoReturn

POLL_SECONDS = 0.1  # no signal tells this process of a new size
NOT_FOUND = 127


def run(device: str, descriptors: str, command: list[str]) -> int:
    """Return the program's exit code, or minus the signal that ended it."""
    outer = os.open(device, os.O_RDWR | os.O_NOCTTY)
    usual = termios.tcgetattr(outer)
    master, inner = os.openpty()
    termios.tcsetattr(inner, termios.TCSANOW, usual)
    termios.tcsetwinsize(inner, termios.tcgetwinsize(outer))
    child = os.fork()
    if not child:
        _become(command, inner, descriptors)
    tty.setraw(outer, termios.TCSADRAIN)
    try:
        return _relay(outer, master, child)
    finally:
        termios.tcsetattr(outer, termios.TCSADRAIN, usual)


def _become(command: list[str], terminal: int, descriptors: str) -> NoReturn:
    try:
        os.setsid()
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        for descriptor in descriptors:
            os.dup2(terminal, int(descriptor))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # which Python ignores
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, f"{command[0]}: {error.strerror}\n".encode())
    finally:
        os._exit(NOT_FOUND)


def _relay(outer: int, master: int, child: int) -> int:
    """Copy both ways until the program has ended, and its last output is shown."""
    os.set_blocking(master, False)  # a program that reads nothing must not hold up its own output
    typed = b""
    while True:
        ended, status = os.waitpid(child, os.WNOHANG)
        if termios.tcgetwinsize(master) != termios.tcgetwinsize(outer):
            termios.tcsetwinsize(master, termios.tcgetwinsize(outer))
        if ended:
            while _show(master, outer):
                pass
            return os.waitstatus_to_exitcode(status)
        readable, writable, _ = select.select([outer, master], [master] if typed else [], [], POLL_SECONDS)
        if outer in readable:
            keys = os.read(outer, 1 << 16)
            if not keys:
                return -signal.SIGHUP
            typed += keys
        if writable:
            with suppress(BlockingIOError):
                typed = typed[os.write(master, typed) :]
        _show(master, outer)


def _show(master: int, outer: int) -> bool:
    """Copy what the program has written, and say whether there was anything."""
    try:
        output = os.read(master, 1 << 16)
    except OSError:
        return False
    rest = output
    while rest:
        rest = rest[os.write(outer, rest) :]
    return bool(output)


if __name__ == "__main__":
    code = run(sys.argv[1], sys.argv[2], sys.argv[3:])
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)
