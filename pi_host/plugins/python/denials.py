"""Noticing, in the worker, what the sandbox is about to refuse. This only explains: the system enforces."""

import os
import sys
from collections.abc import Callable
from typing import Any

from pi_host.security.sandbox.interface import Profile

_READS = ("os.listdir", "os.scandir")
_WRITES = ("os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.truncate", "os.chmod")
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_HARMLESS = ("/dev/", "/proc/", "/sys/")


def explain_denials(profile: Profile, report: Callable[[str, str], object]) -> None:
    """Install an audit hook that calls `report` for each attempt that the profile does not allow.

    It gets the kind of attempt (read, write, process or network), and the path, program or host.
    """
    own = {os.path.realpath(path) for path in sys.path}

    def check_path(path: Any, wanted: str) -> None:
        if isinstance(path, int) or sys._getframe(2).f_code.co_filename.startswith("<frozen importlib"):
            return
        real = os.path.realpath(os.fsdecode(path or "."))
        if (
            profile.access(real) not in (wanted, "write")
            and not real.startswith(_HARMLESS)
            and real not in own
        ):
            report(wanted, real)

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            check_path(arguments[0], "write" if arguments[2] & (os.O_WRONLY | os.O_RDWR) else "read")
        elif event in _READS or (event in _WRITES and arguments[-1] in (None, -1)):
            if event != "os.mkdir" or not os.path.isdir(arguments[0]):
                check_path(arguments[0], "read" if event in _READS else "write")
        elif event in _PROGRAMS and not profile.process:
            report("process", os.fsdecode(arguments[0]).partition(" ")[0])
        elif event in ("socket.connect", "socket.getaddrinfo"):
            host, port = (arguments[1] if event == "socket.connect" else arguments)[:2]
            if host and not os.environ.get("HTTP_PROXY", "").endswith(f"127.0.0.1:{port}"):
                report("network", os.fsdecode(host) if isinstance(host, bytes) else str(host))

    sys.addaudithook(watch)
