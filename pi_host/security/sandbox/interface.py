"""What every mechanism is given, and what it must do."""

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

Access = Literal["none", "read", "write"]
LEAST_FIRST: tuple[Access, ...] = ("none", "read", "write")
SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /nix/store /opt/homebrew /System /Library/Frameworks /etc/alternatives
    /etc/ca-certificates /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/ca-trust
    /etc/ld.so.cache /etc/localtime /etc/passwd /etc/group /etc/hosts /etc/nsswitch.conf /etc/mime.types
    /etc/os-release /etc/gitconfig /etc/pki/tls/certs
""".split()  # noqa: SIM905


class Profile(NamedTuple):
    """All that one confined process may reach. It is plain JSON, so that the process can be sent it."""

    # Real paths, parents first. The nearest decides, and what has none above it is out of reach.
    paths: dict[str, Access]
    cwd: str
    hosts: list[str]  # reached through the host's proxy
    process: bool
    memory_mb: int  # that it may reserve, which is more than it may use; 0 for no limit
    may_exec: bool = False  # even without `process`, it may become another program, confined the same
    sealed: Sequence[str] = ()  # folders whose rule is "none", but which list the entries that have a rule
    links: Sequence[str] = ()  # links that must work although their folder is out of reach
    pinned: Sequence[str] = ()  # links in writable folders that must not be replaced
    absent: Sequence[str] = ()  # missing paths not to be made, where a mechanism can refuse a name

    def access(self, path: str) -> Access:
        """Say what the process may do with a real path."""
        return access_to(self.paths, path)

    def sealed_around(self, path: str) -> str | None:
        """Return the sealed folder whose sealing is what limits a real path, if there is one."""
        while path != os.path.dirname(path):
            folder = os.path.dirname(path)
            if path in self.paths and (self.paths[path] != "read" or os.path.isdir(path)):
                return None
            if folder in self.sealed:
                return folder
            path = folder
        return None


def access_to(paths: Mapping[str, Access], path: str) -> Access:
    """Return the rule of the nearest path at or above this one."""
    while path not in paths:
        if path == "/":
            return "none"
        path = path.rpartition("/")[0] or "/"
    return paths[path]


class Program(NamedTuple):
    """What a launched process runs."""

    # For the host's Python: `-m`, a module, and its arguments. As a program, the module calls `entry.confine`
    # and gives the result to its `run`. In a fork, the template has called its `prepare`, if it has one.
    arguments: list[str]
    readable: list[str]  # its own code
    setup: dict[str, object] | None  # for it to read; with None, `arguments` are a whole command
    reserved_mb: int = 256  # that it may reserve beyond the memory that it uses, as for its threads' stacks
    check: Callable[[], object] | None = None  # is called while it starts, and it waits to be told `begin`


class WayOut(NamedTuple):
    """How a process that has confined itself reaches the proxy."""

    source: socket.socket  # for the host: it listens, or each message on it brings a connection
    port: int  # at 127.0.0.1, as the process sees it


class Mechanism(Protocol):
    """One of the operating system's ways to hold a process to a profile."""

    def obstacle(self) -> str | None:
        """Say why it cannot be used on this machine, if a first look, before any proof, shows that."""

    def command(self, profile: Profile, proxy_port: int | None) -> list[str]:
        """Return the words that go before the command line of the process to be confined."""

    def surround(self, profile: Profile, words: list[str]) -> None:
        """Do for this process's next child what the `words` of `command` do for a new program.

        This runs in a fork of the template. It raises OSError where that cannot be done in full.
        """

    def enter(self, profile: Profile) -> WayOut | None:
        """Confine the calling process. Return its way to the proxy, unless the host's own port is that.

        This runs in the new process, before any thread or foreign code.
        """
