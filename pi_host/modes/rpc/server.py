"""Reading commands, answering them, and passing on events and dialogs."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pi_host.agent.session import AgentSession
from pi_host.agent.view import View
from pi_host.modes.rpc.commands import Commands
from pi_host.modes.stdout import Stdout
from pi_sdk import PiError
from pi_sdk.errors import describe
from pi_sdk.wire import loads

if TYPE_CHECKING:
    from pi_host.security.asking.question import Answer, Question

MAX_LINE_BYTES = 64 << 20
QUESTION_SECONDS = 600


class RpcView(View):
    mode = "rpc"
    has_ui = can_allow = True

    def __init__(self) -> None:
        self.stdout = Stdout()
        self._dialogs: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self._client_is_gone = False

    async def ask(self, method: str, params: dict[str, Any]) -> Any:
        if self._client_is_gone:
            return None
        request_id = self._request(method, params)
        self._dialogs[request_id] = asyncio.get_running_loop().create_future()
        try:
            answer = await self._dialogs[request_id]
        finally:
            del self._dialogs[request_id]
        return (
            None if answer.get("cancelled") else answer.get("confirmed" if method == "confirm" else "value")
        )

    async def allows(self, question: "Question") -> "Answer":
        """Ask with an ordinary `select`. No extension can give one the field `permission`."""
        options = question.options
        about = {
            "package": question.package,
            "grants": question.wanted.as_typed(),
            "answers": [*options.values()],
        }
        request = {"title": question.text, "options": [*options], "timeout": QUESTION_SECONDS * 1000}
        with suppress(TimeoutError):  # a client may know of no dialogs
            async with asyncio.timeout(QUESTION_SECONDS):
                return options.get(str(await self.ask("select", request | {"permission": about})), "no")
        return "no"

    def show(self, method: str, params: dict[str, Any]) -> None:
        self._request(method, {key: value for key, value in params.items() if value is not None})

    def warn(self, text: str) -> None:
        View().warn(text)

    def answer(self, response: dict[str, Any]) -> None:
        if (dialog := self._dialogs.get(str(response.get("id")))) and not dialog.done():
            dialog.set_result(response)

    def dismiss_all(self) -> None:
        self._client_is_gone, self.can_allow = True, False
        for request_id in self._dialogs:
            self.answer({"id": request_id, "cancelled": True})

    def _request(self, method: str, params: dict[str, Any]) -> str:
        request_id = os.urandom(8).hex()
        self.stdout.write_json({"type": "extension_ui_request", "id": request_id, "method": method, **params})
        return request_id


class RpcMode:
    def __init__(self, agent: AgentSession, view: RpcView) -> None:
        self._agent, self._view = agent, view
        self._commands = Commands(agent, view.stdout.write_json)
        self._handling: set[asyncio.Task[None]] = set()
        self._early: list[dict[str, Any]] | None = []  # commands that came before the session had started
        self._ended = asyncio.Event()

    async def run(self) -> int:
        """The end of stdin lets the work in hand finish. A signal aborts it."""
        agent, stdout = self._agent, self._view.stdout
        signals = stdout.signals(self._stop)
        agent.subscribe(stdout.write_json)
        _read_lines(self._receive)  # before the start, during which an extension may open a dialog
        try:
            await agent.start()
            early, self._early = self._early, None
            for command in early or ():
                self._take(command)
            await self._ended.wait()
            await asyncio.gather(*self._handling, return_exceptions=True)
            with suppress(PiError):  # run_failed has told of it
                await agent.wait()
        finally:
            await agent.close()
            stdout.flush()
        return signals.exit_code or 0

    def _stop(self) -> None:
        self._receive(b"")
        self._early = self._early and []
        for task in self._handling:
            task.cancel()
        self._agent.bus.spawn(self._agent.abort())

    def _receive(self, line: bytes) -> None:
        if not line:
            self._view.dismiss_all()
            self._ended.set()
        elif line.strip() and not self._ended.is_set():
            try:
                command = _parse(line)
            except ValueError as error:
                self._respond({"type": "parse"}, success=False, error=f"Cannot read this command: {error}")
                return
            if command["type"] == "extension_ui_response":
                self._view.answer(command)
            else:
                self._take(command)

    def _take(self, command: dict[str, Any]) -> None:
        if self._early is None:
            self._handling.add(task := asyncio.create_task(self._handle(command)))
            task.add_done_callback(self._handling.discard)
        else:
            self._early.append(command)

    async def _handle(self, command: dict[str, Any]) -> None:
        try:
            outcome = await self._commands.run(command)
        except Exception as error:
            self._respond(command, success=False, error=describe(error))
        else:
            self._respond(command, success=True, **outcome)

    def _respond(self, command: dict[str, Any], **fields: Any) -> None:
        identity = {"id": command["id"]} if "id" in command else {}
        self._view.stdout.write_json({**identity, "type": "response", "command": command["type"], **fields})


def _parse(line: bytes) -> dict[str, Any]:
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_LINE_BYTES >> 20} MiB")
    command = loads(line.removeprefix(b"\xef\xbb\xbf"))
    if not isinstance(command, dict) or not isinstance(command.get("type"), str):
        raise ValueError('it must be an object with a "type"')
    return command


def _read_lines(receive: Callable[[bytes], None]) -> None:
    """Pass each line of stdin to the event loop, and b"" at its end. A thread, as stdin may be a file."""
    loop = asyncio.get_running_loop()
    stdin = open(os.dup(0), "rb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that no extension or child can take a command
    taken = threading.Semaphore(0)

    def deliver(line: bytes) -> None:
        loop.call_soon(taken.release)
        receive(line)

    def read() -> None:
        line = b"\n"
        with suppress(RuntimeError):  # the loop has closed
            while line:
                line = rest = stdin.readline(MAX_LINE_BYTES + 1)
                while len(line) > MAX_LINE_BYTES and rest and not rest.endswith(b"\n"):
                    rest = stdin.readline(1 << 20)
                loop.call_soon_threadsafe(deliver, line)
                taken.acquire()

    threading.Thread(target=read, daemon=True).start()
