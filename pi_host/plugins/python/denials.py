"""Noticing, in the worker, what the sandbox is about to refuse. This only explains: the system enforces."""

import os
import re
import sys
from collections.abc import Callable
from typing import Any

from pi_host.security.sandbox.interface import Profile

_READS = ("os.listdir", "os.scandir")
_WRITES = ("os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.truncate", "os.chmod")
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|_PAT$")
_HARMLESS = ("/dev/", "/proc/", "/sys/")


def explain_denials(profile: Profile, report: Callable[[str, str], object]) -> None:
    """Call `report` for each attempt that the profile does not allow, and each that changes something.

    It gets the kind of attempt, as in `attempts.KINDS`, and the path, program, host or variable.
    """
    own = {os.path.realpath(path) for path in sys.path}

    def check_path(path: Any, wanted: str) -> None:
        if isinstance(path, int) or sys._getframe(2).f_code.co_filename.startswith("<frozen importlib"):
            return
        real = os.path.realpath(os.fsdecode(path or "."))
        may_matter = wanted != "read" or profile.access(real) == "none" or not os.path.lexists(real)
        if may_matter and not real.startswith(_HARMLESS) and real not in own:
            report(wanted, real)

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            check_path(arguments[0], "write" if arguments[2] & (os.O_WRONLY | os.O_RDWR) else "read")
        elif event in _READS or (event in _WRITES and arguments[-1] in (None, -1)):
            kind = "read" if event in _READS else "write"
            check_path(arguments[0], "make" if event == "os.mkdir" else kind)
            if event == "os.rename":
                check_path(arguments[1], "write")
        elif event == "sqlite3.connect" and arguments[0] not in ("", ":memory:"):
            check_path(arguments[0], "write")
        elif event == "socket.bind" and isinstance(arguments[1], tuple) and arguments[1][1]:
            report("listen", "")  # but for port 0, which libraries bind to see whether IPv6 works
        elif event in _PROGRAMS:
            report("process", os.fsdecode(arguments[0]).partition(" ")[0])
        elif event in ("socket.connect", "socket.getaddrinfo"):
            host, port = (arguments[1] if event == "socket.connect" else arguments)[:2]
            if host and not os.environ.get("HTTP_PROXY", "").endswith(f"127.0.0.1:{port}"):
                report("network", os.fsdecode(host) if isinstance(host, bytes) else str(host))

    sys.addaudithook(watch)
    _watch_looks(lambda path: check_path(path, "look"))
    _watch_secrets(report)


def _watch_looks(missed: Callable[[Any], None]) -> None:
    """Hear of each path that `os.stat`, and so `exists` and its like, does not find. No audit event does."""
    original = os.stat

    def stat(path: Any, **options: Any) -> os.stat_result:
        try:
            return original(path, **options)
        except (FileNotFoundError, PermissionError):
            if options.get("dir_fd") is None:
                missed(path)
            raise

    for supporting in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if original in supporting:
            supporting.add(stat)
    setattr(os, "stat", stat)  # noqa: B010


def _watch_secrets(report: Callable[[str, str], object]) -> None:
    """Hear of each variable that is looked for and missing, if its name is that of a secret."""

    class Environment(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            try:
                return super().__getitem__(name)
            except KeyError:
                if _SECRET.search(name) and name != "SSLKEYLOGFILE":
                    report("secret", name)
                raise

    os.environ.__class__ = Environment
