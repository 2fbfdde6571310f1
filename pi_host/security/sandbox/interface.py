"""What every mechanism is given, and what it must do."""

from pathlib import PurePath
from typing import Literal, NamedTuple, Protocol

Access = Literal["none", "read", "write"]
SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /nix/store /opt/homebrew /System /Library/Frameworks /etc/alternatives
    /etc/ca-certificates /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/ca-trust
    /etc/ld.so.cache /etc/localtime /etc/passwd /etc/group /etc/hosts /etc/nsswitch.conf /etc/mime.types
    /etc/os-release /etc/gitconfig /etc/pki/tls/certs
""".split()  # noqa: SIM905


class Profile(NamedTuple):
    """JSON, so that the confined process can be sent its own."""

    # Real paths, parents first. The nearest decides, and what has none above it is out of reach.
    paths: dict[str, Access]
    cwd: str
    hosts: list[str]  # reached through the host's proxy
    process: bool
    memory_mb: int  # 0 for no limit
    may_exec: bool = (
        False  # even without `process`, it may become another program, which is confined the same
    )

    def access(self, path: str) -> Access:
        above = map(str, (PurePath(path), *PurePath(path).parents))
        return next((self.paths[each] for each in above if each in self.paths), "none")


class Mechanism(Protocol):
    def works(self) -> bool: ...

    def command(self, profile: Profile, proxy_port: int | None) -> list[str]:
        """What goes before the command line of the process to be confined."""

    def enter(self, profile: Profile) -> bool:
        """Runs in that process, before any thread or foreign code. Says whether it has its own network."""
