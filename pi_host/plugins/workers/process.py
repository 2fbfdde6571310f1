"""A worker's process: what it runs, what it may reach, and the channel to it. The launcher confines it."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.plugins.extension import Extension
from pi_host.plugins.runtime import Start, runtime_of
from pi_host.plugins.workers.channel import MAX_MESSAGE_BYTES, Channel
from pi_host.security.sandbox.compiled import compiled_dir
from pi_host.security.sandbox.denials import Denials
from pi_host.security.sandbox.interface import Access, Program
from pi_host.security.sandbox.launcher import Backend, Confinement, Launch
from pi_host.security.sandbox.profile import clean_environment, secrets_for
from pi_sdk.network import NetworkRules

OUT_OF_MEMORY = 86  # as in the Python worker, which the host does not import
_LACK_OF_MEMORY = (b"out of memory", b"Fatal process OOM", b"std::bad_alloc")  # as Node says before it dies


def exit_codes(number: int) -> tuple[int, ...]:
    """Return the exit codes of a death by a signal, as each mechanism passes it on."""
    return -number, 128 + number, 256 - number


_FATAL = {
    code
    for each in (signal.SIGABRT, signal.SIGTRAP, signal.SIGILL, signal.SIGSEGV)
    for code in exit_codes(each)
}


class Ending(NamedTuple):
    """How a worker ended."""

    code: int
    last_words: str  # the last line of its stderr
    is_over_memory_limit: bool


@dataclass(frozen=True)
class WorkerSettings:
    """How one extension's workers are started, beyond what its permissions say."""

    places: Places
    network: NetworkRules
    note: Callable[[str], None]  # tells the user something that is no warning
    mechanism: str | None = None
    backend: Backend | None = None  # a package's sandbox, in place of a mechanism
    guarded: Sequence[str] = ()  # other packages' code
    readable: Sequence[str] = ()  # besides its own code
    memory_mb: int = 0


class _Streams(asyncio.subprocess.SubprocessStreamProtocol):
    """A worker's stdin, stdout and stderr, and whether it has exited."""

    def __init__(self, limit: int, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(limit, loop)
        self.has_exited = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.has_exited.set()


class WorkerProcess:
    """One run of a worker, from its start to its end.

    With no `denials` it has full access, and is apart from the host only because its modules clash.
    """

    channel: Channel

    def __init__(
        self, extension: Extension, settings: WorkerSettings, hosts: list[str], denials: Denials | None
    ) -> None:
        self._extension, self._settings, self._denials = extension, settings, denials
        self._data = extension.data_dir(settings.places)
        self._permissions = replace(extension.permissions or Permissions(), network=tuple(hosts))
        self._streams: _Streams | None = None
        self._last_words = b""
        self._has_lacked_memory = False
        self.launch = Launch(settings.places)

    async def start(self) -> None:
        """Start the process, and open `channel` to it."""
        loop, settings = asyncio.get_running_loop(), self._settings
        compiled, home = self._compiled_dir(), self._writable_home()
        start = Start(
            settings.places,
            compiled,
            Path(self.launch.scratch),
            lambda text: loop.call_soon_threadsafe(settings.note, text),
            settings.memory_mb,
            time.monotonic(),
        )
        program = await asyncio.to_thread(runtime_of(self._extension).program, self._extension, start)
        streams = _Streams(MAX_MESSAGE_BYTES, loop)
        confinement = self._confinement(program, home, compiled)
        self._transport = await self.launch.start(streams, program, confinement)
        assert streams.stdin and streams.stdout and streams.stderr
        self._streams, self.channel = streams, Channel(streams.stdout, streams.stdin)
        self._listening = asyncio.create_task(self._listen(streams.stderr))
        if program.check:
            await asyncio.to_thread(program.check)
            self.channel.send("begin")

    async def end(self) -> Ending:
        """Kill the process, if it lives, and say how it ended."""
        code = 0
        self.launch.kill()
        if self._streams:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._listening, 1)
                await self.exited()
            code = self._transport.get_returncode() or 0
        self.launch.close()
        lines = self._last_words.decode(errors="replace").strip().splitlines()
        has_failed_for_memory = code == OUT_OF_MEMORY or (self._has_lacked_memory and code in _FATAL)
        is_over_limit = self.launch.has_passed_memory_limit or has_failed_for_memory
        return Ending(code, lines[-1] if lines else "", is_over_limit and self._settings.memory_mb > 0)

    async def exited(self) -> None:
        """Give the process a moment to exit by itself, so that its exit code is its own."""
        if self._streams:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._streams.has_exited.wait(), 1)

    def _writable_home(self) -> Path:
        """Return its data folder or, where `~/.pi` is read-only, one that lasts as long as the worker."""
        with suppress(OSError):
            self._data.mkdir(parents=True, exist_ok=True, mode=0o700)
        return self._data if os.access(self._data, os.W_OK) else Path(self.launch.scratch)

    def _compiled_dir(self) -> Path:
        extension, settings = self._extension, self._settings
        return compiled_dir(
            settings.places,
            self._data,
            code=[extension.root or extension.target, extension.stamp, extension.import_paths],
            grant=[self._permissions, bool(settings.backend)] if self._denials else False,
        )

    def _confinement(self, program: Program, home: Path, compiled: Path) -> Confinement | None:
        if not self._denials:
            return None
        settings, permissions = self._settings, self._permissions
        cwd, secrets = str(settings.places.cwd), secrets_for(permissions.credentials, settings.places.env)
        code = [*filter(None, [self._extension.root]), *settings.readable]
        if cwd in (*code, *program.readable):  # an author at work in the package's own folder
            permissions = replace(permissions, filesystem=("workspace:read", *permissions.filesystem))
        own: dict[str, Access] = {path: "read" for path in code + self._key_files(secrets) if path != cwd}
        own[str(self._data)] = "read"
        own |= {str(home): "write", str(compiled): "write"}
        # What the loader reads would take effect before the worker has confined itself.
        harmless = {name: value for name, value in secrets.items() if not name.startswith(("LD_", "DYLD_"))}
        env = harmless | clean_environment(settings.places.env, home)
        env["PATH"] = self.launch.search_path(permissions, env["PATH"])
        has_own_files = home == self._data and self._extension.owner.scope != "builtin"
        return Confinement(
            mechanism=settings.mechanism,
            permissions=permissions,
            own=own,
            guarded=settings.guarded,
            env=env,
            network=settings.network,
            denials=self._denials,
            memory_mb=settings.memory_mb,
            backend=settings.backend,
            is_watched=True,
            home=home if has_own_files else None,
        )

    def _key_files(self, secrets: dict[str, str]) -> list[str]:
        """List the files that its granted secrets name, and those of the user's certificate authorities."""
        env = self._settings.places.env
        paths = [path for name, path in secrets.items() if name.endswith(("_FILE", "_PATH"))]
        paths += [env.get("SSL_CERT_FILE", ""), env.get("NODE_EXTRA_CA_CERTS", "")]
        return list(filter(os.path.isfile, paths))

    async def _listen(self, stderr: asyncio.StreamReader) -> None:
        """Keep the end of its stderr. That is never shown as it comes: it could draw on the terminal."""
        while data := await stderr.read(1 << 16):
            data = self._last_words + data
            self._has_lacked_memory |= any(words in data for words in _LACK_OF_MEMORY)
            self._last_words = data[-500:]
