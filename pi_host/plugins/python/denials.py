"""Noticing, in the worker, what the sandbox is about to refuse. This only explains: the system enforces."""

import os
import re
import sys
from collections.abc import Callable
from typing import Any

from pi_host.security.sandbox.interface import Profile

_READS = ("os.listdir", "os.scandir")
_WRITES = {  # for each path that an event changes: which argument it is, and which is its folder's descriptor
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(1, 3)],
    "os.chmod": [(0, 2)],
    "os.utime": [(0, 3)],
}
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
        elif event in _READS:
            check_path(arguments[0], "read")
        elif event == "os.truncate":
            check_path(arguments[0], "write")
        elif event in _WRITES:
            for path, folder in _WRITES[event]:
                check_path(_changed(arguments[path], arguments[folder]), "write")
        elif event == "os.symlink":
            check_path(os.path.dirname(_in_folder(*arguments[1:])), "write")
        elif event == "os.mkdir":
            check_path(made := _in_folder(arguments[0], arguments[2]), "make")
            if not os.path.lexists(made):
                check_path(made, "add")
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


def _in_folder(path: Any, folder: int | None) -> str:
    return os.path.join("" if folder in (None, -1) else f"/proc/self/fd/{folder}", os.fsdecode(path))


def _changed(path: Any, folder: int | None) -> Any:
    """Return the path that a change is made to. For a link that is its folder, and not where it leads."""
    if isinstance(path, int):
        return path
    name = _in_folder(path, folder)
    return os.path.dirname(name) if os.path.islink(name) else name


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
