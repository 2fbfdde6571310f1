"""Running one hook or shell line to its end."""

import asyncio
import os
import shlex
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, NamedTuple

from pi_common.layouts.plugins.commands import plugin_variables, with_variables
from pi_host.security.sandbox.commands import Commands
from pi_host.security.sandbox.supervisor import NO_SANDBOX
from pi_sdk import Context, PiError

MAX_OUTPUT_BYTES = 1 << 20


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str


async def run(
    commands: Commands, words: Sequence[str], ctx: Context, seconds: float, given: bytes = b"", **env: str
) -> Outcome:
    """Files stand in for pipes, so that what it leaves running in the background holds nothing up."""
    with suppress(OSError):
        commands.home.mkdir(parents=True, exist_ok=True, mode=0o700)
    env |= plugin_variables(commands.readable[0], commands.home, ctx.cwd)
    env |= dict.fromkeys(("CLAUDE_SESSION_ID", "CLAUDE_CODE_SESSION_ID", "GEMINI_SESSION_ID"), ctx.session_id)
    words = _filled(words, {name: value for name, value in env.items() if name != "ARGUMENTS"})
    if commands.permissions is not None:  # a shell is of no use without its children, which are confined too
        commands = replace(commands, permissions={**commands.permissions, "process": True})
    start = commands.start(words, env, ctx.cwd)
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        stdin.write(given)
        stdin.seek(0)
        process = await asyncio.create_subprocess_exec(
            *start.pop("command"), stdin=stdin, stdout=out, stderr=err, start_new_session=True, **start
        )
        try:
            async with asyncio.timeout(seconds):
                while process.returncode is None:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(process.wait(), 0.5)
                    if process.returncode is None:
                        await ctx.context_usage()  # any request tells the host that this has not hung
        except TimeoutError:
            raise PiError(f"it did not end within {seconds:g} seconds") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if commands.permissions is not None and process.returncode == NO_SANDBOX:
            raise PiError(f"its sandbox did not start: {_text(err)[-500:]}")
        return Outcome(process.returncode, _text(out), _text(err))


def _filled(words: Sequence[str], variables: dict[str, str]) -> list[str]:
    """A value that would be code to a shell is left for it to read from its environment."""
    if list(words[:2]) != ["bash", "-c"]:
        return [with_variables(word, variables) for word in words]
    plain = {name: value for name, value in variables.items() if shlex.quote(value) == value}
    return ["bash", "-c", with_variables(words[2], plain), *words[3:]]


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(MAX_OUTPUT_BYTES).decode(errors="replace").strip()
