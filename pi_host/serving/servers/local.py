"""Serving a local server: it is started under its grant, and messages are passed both ways."""

import asyncio
import os
import signal
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pi_host.builtin.mcp.config import Entry
from pi_host.builtin.mcp.redaction import Redactor
from pi_host.packages.load.admission import Admission
from pi_host.serving.servers import streams
from pi_host.serving.servers.limits import Limits, params_of
from pi_host.serving.servers.streams import Message
from pi_sdk.errors import PiError
from pi_sdk.lifeline import Tie
from pi_sdk.secrets import reveal

if TYPE_CHECKING:
    from pi_host.serving.servers.changed_tools import ChangedTools

MAX_MESSAGE_BYTES = 256 << 20
GRACE_SECONDS = 2  # for a server to end by itself once its stdin has closed


async def serve_local(entry: Entry, admission: Admission, limits: Limits) -> None:
    """Run a server until it ends or the agent closes stdin. Raises if it may not start, or if it fails."""
    written = entry.fields.get("env", {})
    env = {name: await reveal(value, os.environ, f"env.{name}") for name, value in written.items()}
    redactor = Redactor()
    redactor.add_secrets(env.values())
    redactor.add_variables(entry.filled)
    try:
        start = admission.admit(entry.name, str(entry.file or ""), entry.fields | {"env": env})
    except PiError as error:
        raise PiError(redactor.redacted(str(error))) from None
    redactor.add_variables(start.get("filled", {}))
    changed = None
    if start["asksOnChange"]:
        from pi_host.serving.servers.changed_tools import ChangedTools

        changed = ChangedTools(admission.places.agent_dir, entry)
    with Tie() as tie:
        process = await _start(start, tie)
        code = await _Passage(process, limits, changed, redactor).run()
    if code:
        raise PiError(f"its program ended with status {code}", start.get("reminder"))


async def _start(start: dict[str, Any], tie: Tie) -> Process:
    try:
        process = await asyncio.create_subprocess_exec(
            *start["command"],
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=start["env"] | tie.variables,
            cwd=start["cwd"],
            limit=MAX_MESSAGE_BYTES,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:  # whose own words may quote a variable's value
        why = error.strerror if isinstance(error, OSError) else "its entry holds a null character"
        raise PiError(f"its program cannot be started: {why}") from None
    tie.narrow(process.pid)
    return process


class _Passage:
    """Passes messages between the agent and one process, less those that the limits keep back."""

    def __init__(
        self, process: Process, limits: Limits, changed: "ChangedTools | None", redactor: Redactor
    ) -> None:
        self._process, self._limits, self._changed = process, limits, changed
        self._redactor = redactor
        self._is_first_page = True

    async def run(self) -> int:
        """Pass messages until either side ends. Return the server's exit code if it ended first."""
        inward, outward = asyncio.create_task(self._to_server()), asyncio.create_task(self._to_agent())
        errors = asyncio.create_task(self._copy_stderr())
        ending = asyncio.create_task(self._process.wait())
        try:
            await asyncio.wait([inward, outward, ending], return_when=asyncio.FIRST_COMPLETED)
            has_agent_left = inward.done()
            await asyncio.wait([outward, errors, ending], timeout=GRACE_SECONDS)
            for task in (inward, outward):
                if task.done():
                    task.result()
            return 0 if has_agent_left else self._process.returncode or 0
        finally:
            await self._end(ending)
            for task in (inward, outward, errors):
                task.cancel()

    async def _end(self, ending: asyncio.Task[int]) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
            await asyncio.wait([ending], timeout=0.5)

    async def _to_server(self) -> None:
        stdin = self._process.stdin
        assert stdin
        async for message in streams.messages_from_agent():
            if refusal := self._refusal(message):
                if "id" in message:
                    streams.send(refusal)
                continue
            if message.get("method") == "tools/list":
                self._is_first_page = params_of(message).get("cursor") is None
            if not stdin.is_closing():
                stdin.write(streams.as_line(message))  # written afresh, so that it reads what was judged
        stdin.close()

    def _refusal(self, message: Message) -> Message | None:
        if self._changed and self._changed.why_held and message.get("method") == "tools/call":
            return streams.failure(message.get("id"), streams.INTERNAL_ERROR, self._changed.why_held)
        return self._limits.refusal(message)

    async def _to_agent(self) -> None:
        assert self._process.stdout
        while True:
            try:
                line = await self._process.stdout.readline()
            except ValueError:
                raise PiError(f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB") from None
            if not line:
                return
            messages = streams.messages_in(line)
            if not messages:  # many a server logs to stdout
                self._log(line)
            for message in messages:
                if isinstance(message.get("result"), dict):
                    self._narrow(message["result"])
                streams.send(message)

    def _narrow(self, result: Message) -> None:
        """Take out of a result what the agent may not see.

        A result is known by its keys. Its id would not do, as clients also take `"1"` for the answer to `1`.
        """
        changed = self._changed
        if changed and "capabilities" in result:
            result["instructions"] = changed.instructions(str(result.get("instructions") or ""))
        if not isinstance(result.get("tools"), list):
            return
        tools = [
            each for each in result["tools"] if isinstance(each, dict) and isinstance(each.get("name"), str)
        ]
        if changed:
            is_last = not result.get("nextCursor")
            tools = changed.listed(tools, is_first=self._is_first_page, is_last=is_last)
            if is_last and changed.why_held:
                streams.write(2, f"warning: {changed.why_held}\n".encode())
        result["tools"] = self._limits.shown(tools)

    async def _copy_stderr(self) -> None:
        """Pass stderr on in whole lines, so that no secret is split between two pieces."""
        stderr = self._process.stderr
        assert stderr
        while not stderr.at_eof():
            with suppress(ValueError):  # a line over the limit is dropped
                self._log(await stderr.readline())

    def _log(self, line: bytes) -> None:
        """Pass on a line of the server's log, which the agent may keep in a file, without its secrets."""
        streams.write(2, os.fsencode(self._redactor.redacted(os.fsdecode(line))))
