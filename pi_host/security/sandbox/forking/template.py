"""The host's hold on the template. This is imported before most of the host, so it imports little."""

import os
import socket
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

PYTHON = os.path.abspath(sys.executable)  # as in pi_sdk, which takes long to import
CAN_FORK = sys.platform == "linux"
CONTROL = 3  # the descriptor on which the template hears from the host
_LOCALE = ("LANG", "LC_ALL", "LC_CTYPE")  # Python reads these as it starts. Every worker may see them.
_SCRIPT = os.path.join(os.path.dirname(__file__), "read_only.py")


class Template:
    """A Python that is started afresh, and so holds nothing of the host's. It ends when the host does."""

    def __init__(self) -> None:
        self.unforkable: set[str] = set()  # the mechanisms that a fork could not enter, though they work
        self._lock = threading.Lock()
        self._control: socket.socket | None = None
        self._locale = locale_of(os.environ)
        self._pid = 0
        self._modules: set[str] = set()  # that it has been told to import

    def has_locale(self, env: Mapping[str, str]) -> bool:
        """Say whether a fork reads and writes text as a Python started with these variables would."""
        return locale_of(env) == (self._locale if self._control else locale_of(os.environ))

    def preload(self, module: str) -> None:
        """Have the template start and import a module now, for a fork that is about to be asked for."""
        if CAN_FORK and module not in self._modules:
            self.send(module)

    def send(self, module: str, descriptors: Sequence[int] = ()) -> bool:
        """Have the template import a module and, given a keeper's descriptors, fork.

        The template is started if it is not running. Returns False if it cannot be reached.
        """
        with self._lock:
            for _ in range(2):
                try:
                    self._control = self._control or self._start()
                    socket.send_fds(self._control, [module.encode()], descriptors)
                except ConnectionError:  # it has been killed since the last time
                    self._forget()
                except OSError:  # it is far behind, or this process has too many files open
                    break
                else:
                    self._modules.add(module)
                    return True
        return False

    def _start(self) -> socket.socket:
        self._locale = locale_of(os.environ)
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            nowhere = [(os.POSIX_SPAWN_OPEN, each, os.devnull, os.O_RDWR, 0) for each in range(CONTROL)]
            self._pid = os.posix_spawn(
                PYTHON,
                [PYTHON, "-I", "-S", "-B", _SCRIPT, PYTHON, *os.get_exec_path()],
                self._locale | {"HOME": "/"},  # or Python would look the user up, perhaps over the network
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), CONTROL), *nowhere],
            )
        ours.setblocking(False)
        return ours

    def _forget(self) -> None:
        if self._control:
            self._control.close()
            self._control = None
            self._modules.clear()
            threading.Thread(target=_reap, args=[self._pid], daemon=True).start()


def locale_of(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that choose Python's encodings."""
    return {name: env[name] for name in _LOCALE if name in env}


def _reap(pid: int) -> None:
    with suppress(ChildProcessError):  # a program that embeds the host may reap every child itself
        os.waitpid(pid, 0)


TEMPLATE = Template()  # one for the whole program, as it holds nothing of any session's
