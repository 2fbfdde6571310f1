"""Starting a worker's process in its sandbox, with a clean environment and a proxy, and ending it."""

import asyncio
import os
import signal
import socket
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.plugins.extension import Broken, Extension
from pi_host.plugins.runtime import Program, Start, runtime_of
from pi_host.plugins.workers.channel import MAX_MESSAGE_BYTES, Channel
from pi_host.security import sandbox
from pi_host.security.sandbox import launcher
from pi_host.security.sandbox.compiled import compiled_dir, discard
from pi_host.security.sandbox.interface import Access, Profile
from pi_host.security.sandbox.profile import clean_environment, profile_for, secrets_for
from pi_host.security.sandbox.proxy import Proxy
from pi_host.security.sandbox.watch import Watch
from pi_sdk.lifeline import Tie
from pi_sdk.network import NetworkRules
from pi_sdk.system import PYTHON
from pi_sdk.wire import dumps


@dataclass(frozen=True)
class Confinement:
    """How one extension's workers are to be confined, beyond its permissions."""

    places: Places
    mechanism: str | None
    guarded: Sequence[str]  # other packages' code
    memory_mb: int
    readable: Sequence[str] = ()
    network: NetworkRules | None = None
    is_wanted: bool = True  # not for a package with full access, which is apart only for its modules' sake
    backend: Callable[[dict[str, Any]], Awaitable[list[str]]] | None = None  # a package's, for the mechanism
    note: Callable[[str], None] = lambda text: None


class Process:
    channel: Channel
    profile: Profile

    def __init__(
        self,
        extension: Extension,
        confinement: Confinement,
        hosts: list[str],
        on_denial: Callable[[str, str], object],
    ):
        self._extension, self._confinement = extension, confinement
        self._env = confinement.places.env
        self._scratch = tempfile.mkdtemp(prefix="pi-worker-", dir=_short_temporary_folder())
        self._home = self._data = extension.data_dir(confinement.places)
        self._permissions = replace(extension.permissions or Permissions(), network=tuple(hosts))
        self._secrets = secrets_for(self._permissions.credentials, self._env)
        self._proxy = Proxy(hosts, lambda host: on_denial("network", host), confinement.network)
        self._process: asyncio.subprocess.Process | None = None
        self._watch: Watch | None = None
        self._last_words = b""
        self._tie = Tie()

    async def start(self) -> None:
        confinement, (ours, theirs) = self._confinement, socket.socketpair()
        compiled, self._home = self._compiled_dir(), self._writable_home()
        soon = asyncio.get_running_loop().call_soon_threadsafe
        start = Start(
            confinement.places, compiled, Path(self._scratch), lambda text: soon(confinement.note, text)
        )
        program = await asyncio.to_thread(runtime_of(self._extension).program, self._extension, start)
        self.profile = (
            self._profile(program, compiled) if confinement.is_wanted else Profile({}, "", [], True, 0)
        )
        if confinement.mechanism != "seatbelt":  # whose rules go by name
            self._watch = Watch(self.profile)
        shares_network = confinement.mechanism == "seatbelt" or confinement.backend
        port = await self._shared_proxy_port() if shares_network else None
        python = [] if program.setup is None else [*await self._python(port), "-I", "-B"]
        env = self._environment() if confinement.mechanism else dict(os.environ)
        with ours, theirs:
            self._process = process = await asyncio.create_subprocess_exec(
                *python,
                *program.arguments,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                limit=MAX_MESSAGE_BYTES,
                pass_fds=[theirs.fileno()] if python else [],
                env=env | self._tie.variables,
                cwd=confinement.places.cwd,
                start_new_session=True,
            )
            self._tie.narrow(process.pid)
            assert process.stdin and process.stdout and process.stderr
            setup = dumps(
                (program.setup or {})
                | {
                    "mechanism": confinement.mechanism,
                    "profile": list(self.profile),
                    "handover": theirs.fileno(),
                    "proxyPort": port,
                }
            )
            if python:
                process.stdin.write(b"%d\n%s" % (len(setup), setup))
            self.channel = Channel(process.stdout, process.stdin)
            self._listening = asyncio.create_task(self._listen(process.stderr))
            theirs.close()
            if confinement.mechanism:
                for descriptor in (await asyncio.to_thread(socket.recv_fds, ours, 1, 1))[1]:
                    os.set_inheritable(descriptor, False)
                    await self._proxy.serve(socket.socket(fileno=descriptor))

    async def end(self) -> tuple[int, str]:
        """Kill it, if it lives. Returns its exit code and the last line that it wrote."""
        code = 0
        self._proxy.close()
        if process := self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._listening, 1)
                code = await asyncio.wait_for(process.wait(), 1)
            process._transport.close()  # type: ignore[attr-defined]  # a child may still hold its pipes
        self._tie.release()
        if self._watch:
            self._watch.close()
        discard(self._scratch)
        return code, "".join(self._last_words.decode(errors="replace").strip().splitlines()[-1:])

    def lost_place(self) -> str | None:
        """Return a place that it was kept from and is no longer, if there is one."""
        return self._watch.lost_place() if self._watch else None

    async def exited(self) -> None:
        if self._process:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 1)

    async def _python(self, proxy_port: int | None) -> list[str]:
        confinement = self._confinement
        if confinement.backend:
            return await confinement.backend(
                {
                    "hosts": self.profile.hosts,
                    "paths": self.profile.paths,
                    "env": self._environment(),
                    "proxy_port": proxy_port,
                }
            )
        if not confinement.is_wanted:
            return [PYTHON]
        if not confinement.mechanism:
            raise Broken("it must run isolated, and that is not enforced here")
        return [*sandbox.mechanism(confinement.mechanism).command(self.profile, proxy_port), PYTHON]

    def _writable_home(self) -> Path:
        """Where `~/.pi` is read-only, a folder that lasts as long as the worker."""
        with suppress(OSError):
            self._home.mkdir(parents=True, exist_ok=True, mode=0o700)
        return self._home if os.access(self._home, os.W_OK) else Path(self._scratch)

    def _compiled_dir(self) -> Path:
        extension, confinement = self._extension, self._confinement
        return compiled_dir(
            confinement.places,
            self._data,
            code=[extension.root or extension.target, extension.stamp, extension.import_paths],
            grant=confinement.is_wanted and [self._permissions, bool(confinement.backend)],
        )

    def _profile(self, program: Program, compiled: Path) -> Profile:
        extension, confinement = self._extension, self._confinement
        named = self._secrets | {
            f"{name}_FILE": self._env.get(name, "") for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")
        }
        key_files = [
            path for name, path in named.items() if name.endswith(("_FILE", "_PATH")) and os.path.isfile(path)
        ]
        code = [*filter(None, [extension.root]), *program.readable, *confinement.readable]
        own: dict[str, Access] = {
            path: "read" for path in code + key_files if path != str(confinement.places.cwd)
        }
        own |= {str(self._data): "read"}
        own |= {self._scratch: "write", str(self._home): "write", str(compiled): "write"}
        if str(confinement.places.cwd) in code:  # an author at work in the package's own folder
            filesystem = ("workspace:read", *self._permissions.filesystem)
            self._permissions = replace(self._permissions, filesystem=filesystem)
        return profile_for(
            self._permissions,
            confinement.places,
            own=own,
            guarded=confinement.guarded,
            memory_mb=confinement.memory_mb,
        )._replace(may_exec=launcher.__name__ in program.arguments)

    def _environment(self) -> dict[str, str]:
        # What the loader reads takes effect before the worker has confined itself.
        secrets = {
            name: value for name, value in self._secrets.items() if not name.startswith(("LD_", "DYLD_"))
        }
        return secrets | clean_environment(self._env, self._home) | {"TMPDIR": self._scratch}

    async def _shared_proxy_port(self) -> int:
        listener = socket.create_server(("127.0.0.1", 0))
        await self._proxy.serve(listener)
        return int(listener.getsockname()[1])

    async def _listen(self, stderr: asyncio.StreamReader) -> None:
        """What it prints is never shown as it comes: it could draw on the user's terminal."""
        while data := await stderr.read(1 << 16):
            self._last_words = (self._last_words + data)[-500:]


def _short_temporary_folder() -> str:
    """A worker may keep a socket there, whose whole path must fit in about 100 bytes."""
    usual = tempfile.gettempdir()
    return usual if len(os.fsencode(usual)) <= 70 or not os.access("/tmp", os.W_OK) else "/tmp"
