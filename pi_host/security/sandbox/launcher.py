"""Starting a process in a sandbox, and ending it. Every worker, and every confined command, starts here.

The host works out the profile, and has the process forked from a template: see `forking`. Where that cannot
be, it puts the mechanism's command before Python's, and writes the setup to stdin. Either way `entry.py`
confines its own process, and hands back the socket on which the host serves the proxy.
So the proxy, and the answer to each denial, are in the host and out of the confined code's reach.
"""

import asyncio
import json
import os
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.permissions import GIT, Permissions
from pi_host.config.places import Places
from pi_host.config.temporary import new_folder
from pi_host.security import sandbox
from pi_host.security.programs import installed_programs
from pi_host.security.sandbox import entry, proof_record
from pi_host.security.sandbox.compiled import discard
from pi_host.security.sandbox.denials import Denials
from pi_host.security.sandbox.descriptors import receive_descriptors
from pi_host.security.sandbox.forking.template import CAN_FORK, TEMPLATE
from pi_host.security.sandbox.forking.transport import Fork
from pi_host.security.sandbox.home import Home
from pi_host.security.sandbox.interface import Access, Profile, Program
from pi_host.security.sandbox.memory import MemoryWatch
from pi_host.security.sandbox.own_git import folder_with_git, top_above
from pi_host.security.sandbox.profile import profile_for
from pi_host.security.sandbox.proxy import Proxy
from pi_host.security.sandbox.survey import survey_since
from pi_host.security.sandbox.watch import PlaceWatch
from pi_sdk.errors import PiError
from pi_sdk.lifeline import Tie
from pi_sdk.network import NetworkRules
from pi_sdk.system import PYTHON

# A package's own sandbox. Given the hosts, paths, variables and proxy port, it says how to start Python.
Backend = Callable[[dict[str, Any]], Awaitable[list[str]]]


@dataclass(frozen=True)
class Confinement:
    """What one process is held to, and by what."""

    mechanism: str | None  # None if there is a `backend`, or if nothing works on this machine
    permissions: Permissions  # with `network` as the hosts themselves, and no `$VARIABLE`
    own: Mapping[str, Access]  # paths that it needs whatever its permissions: its code and its data
    guarded: Sequence[str]  # other packages' code, which it must not be able to change
    env: Mapping[str, str]  # what it starts with, before it has confined itself
    network: NetworkRules  # the user's own proxies, through which its connections go on
    denials: Denials
    memory_mb: int = 0  # 0 for no limit
    backend: Backend | None = None
    is_watched: bool = False  # whether `Launch.lost_place` is going to be asked
    home: Path | None = None  # its data folder, in which it is to find the granted places below `~`


class Stdio(NamedTuple):
    """File descriptors for a command to use in place of pipes to the host."""

    stdin: int
    stdout: int
    stderr: int


class Launch:
    """One process, with its scratch folder and its proxy. Call `close` even if `start` failed."""

    def __init__(self, places: Places) -> None:
        self.scratch = new_folder("pi-worker-")
        self.profile = Profile(paths={}, cwd="", hosts=[], process=True, memory_mb=0)  # until it is confined
        self.has_entered = False  # whether it has said that a mechanism now confines it
        self._places, self._asked = places, time.monotonic()
        self._transport: asyncio.SubprocessTransport | None = None
        self._proxy: Proxy | None = None
        self._watch: PlaceWatch | None = None
        self._memory: MemoryWatch | None = None
        self._home: Home | None = None
        self._tie = Tie()

    async def start(
        self,
        protocol: asyncio.SubprocessProtocol,
        program: Program,
        confinement: Confinement | None,
        streams: Stdio | None = None,
    ) -> asyncio.SubprocessTransport:
        """Start a program, and return once it is confined or has failed to be.

        `protocol` hears its output and its exit. With no `confinement`, it has full access.
        """
        if not confinement:
            return await self._start_afresh(protocol, program, [PYTHON], dict(os.environ), {}, streams)
        transport = await self._start_confined(protocol, program, confinement, streams)
        if confinement.mechanism and not self.has_entered:  # the machine may have changed since its proof
            proof_record.forget(sandbox.MECHANISMS)
        if confinement.memory_mb and self.has_entered:
            self._memory = MemoryWatch(
                transport.get_pid(),
                confinement.memory_mb,
                self._kill_group,
                may_multiply=self.profile.process,
            )
        return transport

    @property
    def has_passed_memory_limit(self) -> bool:
        """Whether the process was killed for the memory that it, or one that it started, used."""
        return self._memory is not None and self._memory.is_passed

    def lost_place(self) -> str | None:
        """Return a place that the process was kept from and is no longer, if there is one."""
        return self._watch.lost_place() if self._watch else None

    def files_being_written(self) -> list[str]:
        """List the files that the process, or one that it started, has open for writing."""
        import psutil

        found: list[str] = []
        with suppress(psutil.Error):
            if self._transport:
                first = psutil.Process(self._transport.get_pid())
                for member in (first, *first.children(recursive=True)):
                    with suppress(psutil.Error):  # only Linux gives the mode
                        found += [
                            each.path for each in member.open_files() if getattr(each, "mode", "") != "r"
                        ]
        return found

    def share_files(self) -> None:
        """Bring the files that the process has copies of into step with the user's."""
        if self._home:
            self._home.keep_in_step()

    def search_path(self, permissions: Permissions, usual: str) -> str:
        """Return the PATH for a process with these permissions."""
        if GIT in permissions.filesystem and (
            folder := folder_with_git(self._places.cwd, Path(self.scratch))
        ):
            return f"{folder}{os.pathsep}{usual}"
        return usual

    def kill(self) -> None:
        """Cut the process off from the network, and kill it with its group."""
        if self._proxy:
            self._proxy.close()
        if self._memory:
            self._memory.close()
        self._kill_group()

    def close(self) -> None:
        """Kill the process if it lives, and give up all that was held for it."""
        self.kill()
        if self._transport:
            self._transport.close()  # a child may still hold its pipes
        self._tie.release()
        self.share_files()
        if self._watch:
            self._watch.close()
        discard(self.scratch)

    def _kill_group(self) -> None:
        if self._transport and self._transport.get_pid() and not self._transport.is_closing():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), signal.SIGKILL)

    async def _start_confined(
        self,
        protocol: asyncio.SubprocessProtocol,
        program: Program,
        confinement: Confinement,
        streams: Stdio | None,
    ) -> asyncio.SubprocessTransport:
        if confinement.mechanism and confinement.mechanism not in TEMPLATE.unforkable:
            TEMPLATE.preload(program.arguments[1])  # while the profile is worked out
        proxy_port = await self._prepare(program, confinement)
        python = await self._confined_python(confinement, proxy_port)
        mechanism = confinement.mechanism
        env = self._variables(confinement) if mechanism else dict(os.environ)
        setup = {"mechanism": mechanism, "proxyPort": proxy_port}
        may_fork = mechanism and not confinement.backend and self._may_fork(mechanism, env)
        if may_fork and (fork := await self._fork(protocol, program, python[:-1], env, setup, streams)):
            return fork
        transport = await self._start_afresh(protocol, program, python, env, setup, streams)
        if mechanism and may_fork and self.has_entered:
            TEMPLATE.unforkable.add(mechanism)
        return transport

    async def _prepare(self, program: Program, confinement: Confinement) -> int | None:
        """Make the profile and the proxy. Return the proxy's port, if that is on the host's own network."""
        own: dict[str, Access] = {path: "read" for path in program.readable if path != str(self._places.cwd)}
        permissions, survey = confinement.permissions, survey_since(self._places, self._asked)
        if permissions.process and confinement.home:
            programs = (f"{folder}:read" for folder in survey.once(installed_programs, self._places.cwd))
            permissions = replace(permissions, filesystem=(*permissions.filesystem, *programs))
        self.profile = profile_for(
            permissions,
            self._places,
            own={**own, **confinement.own, self.scratch: "write"},
            guarded=confinement.guarded,
            memory_mb=confinement.memory_mb + program.reserved_mb if confinement.memory_mb else 0,
            survey=survey,
        )._replace(may_exec=entry.__name__ in program.arguments)
        if GIT in permissions.filesystem and (top := top_above(self._places.cwd)):
            package = confinement.denials.package
            confinement.denials.warn(f"{package} cannot use git from this subfolder. Start pi in {top}.")
        if confinement.home:
            self._home = Home(confinement.home, self._places, confinement.denials)
            self._home.furnish(confinement.permissions.filesystem, self.profile)
        is_seatbelt = confinement.mechanism == "seatbelt"
        if confinement.is_watched and not is_seatbelt:  # whose rules go by name, and so cannot be lost
            self._watch = PlaceWatch(self.profile)
        self._proxy = Proxy(self.profile.hosts, confinement.denials, confinement.network)
        if not is_seatbelt and not confinement.backend:
            return None
        listener = socket.create_server(("127.0.0.1", 0))
        await self._proxy.serve(listener)
        return int(listener.getsockname()[1])

    async def _confined_python(self, confinement: Confinement, proxy_port: int | None) -> list[str]:
        if confinement.backend:
            return await confinement.backend(
                {
                    "hosts": self.profile.hosts,
                    "paths": self.profile.paths,
                    "env": self._variables(confinement),
                    "proxy_port": proxy_port,
                }
            )
        if not confinement.mechanism:
            raise PiError("it must run isolated, and that is not enforced here")
        return [*sandbox.mechanism(confinement.mechanism).command(self.profile, proxy_port), PYTHON]

    def _variables(self, confinement: Confinement) -> dict[str, str]:
        return {**confinement.env, "TMPDIR": self.scratch}

    def _may_fork(self, mechanism: str, env: Mapping[str, str]) -> bool:
        is_python = not self.profile.may_exec  # any other program reads the locale for itself
        return (
            CAN_FORK and mechanism not in TEMPLATE.unforkable and (not is_python or TEMPLATE.has_locale(env))
        )

    async def _fork(
        self,
        protocol: asyncio.SubprocessProtocol,
        program: Program,
        words: list[str],
        env: dict[str, str],
        setup: dict[str, Any],
        streams: Stdio | None,
    ) -> Fork | None:
        """Fork the process from the template. Return None, with none of its code run, if that fails."""
        _, module, *arguments = program.arguments
        more = {"words": words, "arguments": arguments, "variables": env | self._tie.variables}
        setup = (program.setup or {}) | setup | {"profile": self.profile, **more}
        self._transport = fork = Fork()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                has_begun = await fork.begin(module, setup, theirs.fileno(), streams)
            if has_begun:
                self._tie.narrow(fork.get_pid())
                await self._take_handover(ours)
        if not self.has_entered:
            fork.close()
            return None
        await fork.connect(protocol)
        return fork

    async def _start_afresh(
        self,
        protocol: asyncio.SubprocessProtocol,
        program: Program,
        python: list[str],
        env: dict[str, str],
        setup: dict[str, Any],
        streams: Stdio | None,
    ) -> asyncio.SubprocessTransport:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                setup = {"mechanism": None, **setup, "profile": self.profile, "handover": theirs.fileno()}
                transport = await self._spawn(protocol, python, program, env, setup, streams)
            if setup["mechanism"]:
                await self._take_handover(ours)
        return transport

    async def _spawn(
        self,
        protocol: asyncio.SubprocessProtocol,
        python: list[str],
        program: Program,
        env: dict[str, str],
        setup: dict[str, Any],
        streams: Stdio | None,
    ) -> asyncio.SubprocessTransport:
        command, passed = program.arguments, []
        if program.setup is not None:
            command, passed = [*python, "-I", "-B", *program.arguments], [setup["handover"]]
        if streams:  # stdin carries the setup, so the command's own goes beside it
            passed.append(streams.stdin)
            setup = setup | {"stdin": streams.stdin}
        transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: protocol,
            *command,
            stdout=streams.stdout if streams else asyncio.subprocess.PIPE,
            stderr=streams.stderr if streams else asyncio.subprocess.PIPE,
            pass_fds=passed,
            env=env | self._tie.variables,
            cwd=self._places.cwd,
            start_new_session=True,
        )
        self._transport = transport
        self._tie.narrow(transport.get_pid())
        if program.setup is not None:
            data = json.dumps(program.setup | setup).encode()
            stdin: Any = transport.get_pipe_transport(0)
            stdin.write(b"%d\n%s" % (len(data), data))
        return transport

    async def _take_handover(self, handover: socket.socket) -> None:
        """Read the one message that `entry.py` sends, before any foreign code has run."""
        message, descriptors = await receive_descriptors(handover, max_bytes=1, max_descriptors=1)
        self.has_entered = bool(message)
        for descriptor in descriptors:
            assert self._proxy
            source = socket.socket(fileno=descriptor)
            if source.family == socket.AF_UNIX and self._watch:  # from a supervisor, whose rules go by name
                self._watch.close()
                self._watch = None
            await self._proxy.serve(source)
