"""Running one hook or shell line to its end."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.layouts.plugins.commands import plugin_variables, session_variables
from pi_host.packages.store.fence import fence_store
from pi_host.plugins.command.shell_words import ready_to_run
from pi_host.security.sandbox.commands import NO_BYTECODE, CommandLine, PackageCommands
from pi_sdk import Context, PiError
from pi_sdk.errors import describe
from pi_sdk.lifeline import Tie
from pi_sdk.patience import Patience
from pi_sdk.process import discard_output

MAX_OUTPUT_BYTES = 1 << 20
LINGER_SECONDS = 0.5  # for output that is on its way when the command has exited
_BEAT_SECONDS = 0.5
_STDOUT, _STDERR = 1, 2
# A sandbox ends with its first process. This one lasts until all that the command started has had its say.
_UNTIL_OUTPUT_ENDS = ["bash", "-c", 'set -o pipefail; { "$@" 2>&1 >&3 3>&- | cat >&2; } 3>&1 | cat', "bash"]


class Outcome(NamedTuple):
    """How a command ended: its exit code and its output."""

    code: int
    stdout: str
    stderr: str
    is_cut: bool = False  # its stdout passed the limit


class Job(NamedTuple):
    """One command, and what it is given."""

    words: Sequence[str]
    seconds: float
    stdin: bytes = b""
    is_guard: bool = False  # its answer is awaited until its output closes, and not only until it exits
    options: Mapping[str, str | None] = {}  # the plugin's settings by their variables; None has no value


async def run(commands: PackageCommands, job: Job, ctx: Context, **env: str) -> Outcome:
    """Run a plugin's command. Raises if it does not end in time, or if its sandbox does not start."""
    with suppress(OSError):
        commands.home.mkdir(parents=True, exist_ok=True, mode=0o700)
    env |= plugin_variables(commands.readable[0], commands.home, ctx.cwd)
    env |= session_variables(ctx.session_id)
    folders = {name: value for name, value in env.items() if name != "ARGUMENTS"}
    options = {name: value or "" for name, value in job.options.items()}
    words = ready_to_run(job.words, folders, options, Path(commands.readable[0]))
    env = {name: value for name, value in job.options.items() if value is not None} | env
    if commands.permissions is not None:  # a shell is of no use without its children, which are confined too
        commands = replace(commands, permissions=replace(commands.permissions, process=True))
        if job.is_guard:
            words = [*_UNTIL_OUTPUT_ENDS, *words]
    fence_store(commands.places)
    command = commands.resolve(words, env | NO_BYTECODE, ctx.cwd)
    if commands.permissions is None:
        return await _run_with_full_access(command, job, ctx)
    return await _run_confined(commands, command, job, ctx)


async def _run_with_full_access(command: CommandLine, job: Job, ctx: Context) -> Outcome:
    with Tie() as tie:
        transport, process = await asyncio.get_running_loop().subprocess_exec(
            _Process, *command.words, env=command.env | tie.variables, cwd=command.cwd, start_new_session=True
        )
        tie.add(transport.get_pid())
        with closing(process):
            process.give(job.stdin)
            return await _outcome(process, job, ctx)


async def _run_confined(commands: PackageCommands, command: CommandLine, job: Job, ctx: Context) -> Outcome:
    from pi_host.security.sandbox.launcher import Launch

    process = _Process()
    with closing(Launch(commands.places)) as launch:
        try:
            async with asyncio.timeout(job.seconds):
                await commands.start_confined(command, launch, process)
        except TimeoutError:
            raise PiError(f"its sandbox did not start within {job.seconds:g} seconds") from None
        except PiError:
            raise
        except Exception as error:
            raise PiError(f"its sandbox did not start: {describe(error)}") from None
        process.give(job.stdin)
        outcome = await _outcome(process, job, ctx)
    if not launch.has_entered:
        raise PiError(f"its sandbox did not start: {outcome.stderr[-500:]}")
    if outcome.code not in (0, 2):  # 2 is how a hook refuses
        return outcome._replace(stderr=f"{outcome.stderr}\n{commands.arbiter.reminder()}".strip())
    return outcome


async def _outcome(process: "_Process", job: Job, ctx: Context) -> Outcome:
    try:
        async with Patience(job.seconds):
            await _patiently(process.exited, ctx)
            if job.is_guard and process.outcome().code != 2:  # which blocks, whatever follows
                await _patiently(process.silent, ctx)
    except TimeoutError:
        what = "close its output" if process.exited.done() else "end"
        process.kill()
        raise PiError(f"it did not {what} within {job.seconds:g} seconds") from None
    except BaseException:
        process.kill()
        raise
    await asyncio.wait([process.silent], timeout=LINGER_SECONDS)
    return process.outcome()


async def _patiently(event: asyncio.Future[None], ctx: Context) -> None:
    while not event.done():
        await asyncio.wait([event], timeout=_BEAT_SECONDS)
        if not event.done():
            await ctx.context_usage()  # any request tells the host that this has not hung


class _Process(asyncio.SubprocessProtocol):
    """Tells a command's exit from the end of its output, which what it started may keep open."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.silent: asyncio.Future[None] = loop.create_future()
        self._output = {_STDOUT: bytearray(), _STDERR: bytearray()}
        self._open = {_STDOUT, _STDERR}

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self._output[fd]) <= MAX_OUTPUT_BYTES:
            self._output[fd] += data

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open.discard(fd)
        if not self._open and not self.silent.done():
            self.silent.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def give(self, data: bytes) -> None:
        stdin = self._transport.get_pipe_transport(0)
        stdin.write(data)
        stdin.close()

    def outcome(self) -> Outcome:
        stdout, stderr = (
            self._output[fd][:MAX_OUTPUT_BYTES].decode("utf-8-sig", errors="replace").strip()
            for fd in (_STDOUT, _STDERR)
        )
        is_cut = len(self._output[_STDOUT]) > MAX_OUTPUT_BYTES
        return Outcome(self._transport.get_returncode(), stdout, stderr, is_cut)

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), signal.SIGKILL)

    def close(self) -> None:
        """Stop listening. What it left in the background may go on writing."""
        for fd in self._open:
            pipe = self._transport.get_pipe_transport(fd).get_extra_info("pipe")
            discard_output(os.dup(pipe.fileno()))
        self._transport.close()
