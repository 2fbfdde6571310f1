"""The host's end of a worker. It starts on first use; one that fails costs its calls, and starts again."""

import asyncio
import signal
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

from pi_host.config.places import Places
from pi_host.plugins.extension import Broken, Declarations, Extension, NoRuntime, SessionFacts
from pi_host.plugins.workers.attempts import KINDS
from pi_host.plugins.workers.channel import Channel, Message
from pi_host.plugins.workers.checks import NotPermitted, WorkerChecks
from pi_host.plugins.workers.conversation import Sent, whole_answer
from pi_host.plugins.workers.process import OUT_OF_MEMORY, Ending, WorkerProcess, WorkerSettings, exit_codes
from pi_host.plugins.workers.retrying import WITHOUT_EFFECT, watched_call
from pi_host.security.sandbox.proxy import look_up
from pi_sdk import PiError
from pi_sdk.context import Link
from pi_sdk.errors import describe
from pi_sdk.network import NetworkRules

CANCEL_SECONDS = 1.5
MAX_CALL_BYTES = 256 << 20
MAX_QUESTIONS = 256
_ONLY = -1  # stands for the extension of a worker that has just one
_AT_START = ("session_start", "resources_discover")


@dataclass
class _Call:
    link: Link | None
    replies: asyncio.Queue[Message] = field(default_factory=asyncio.Queue)
    received: int = 0


class WorkerRunner:
    """Runs an extension in a worker, and puts all that passes either way to `checks`."""

    def __init__(self, extension: Extension, settings: WorkerSettings, checks: WorkerChecks) -> None:
        self._extension, self._settings, self._checks = extension, settings, checks
        self._starting = asyncio.Lock()
        self._waking: asyncio.Task[None] | None = None
        self._worker: tuple[WorkerProcess, asyncio.Task[None]] | None = None
        self._calls: dict[int, _Call] = {}
        self._between_calls = _Call(None)  # for a `ctx` that is used after its call has ended
        self._questions: dict[int, asyncio.Task[None]] = {}
        self._held: set[asyncio.Task[None]] = set()  # its requests that wait for the user, and want no answer
        self._numbers = count()
        self._session_start: list[tuple[Link, Message]] = []
        self._sent = Sent()
        self._missing: NoRuntime | None = None
        self.links: dict[int, Callable[[], Link]] = {}  # where extensions share it: of each, between calls
        self._told: set[int] = set()  # the extensions that may know more by now than they did at the start
        self.forgotten: Counter[int] = Counter()  # for each extension, how often it has lost that

    @property
    def times_forgotten(self) -> int:
        """How often the worker has ended with state that a new one would not have."""
        return self.forgotten[_ONLY]

    @property
    def is_running(self) -> bool:
        """Whether there is a worker now."""
        return self._worker is not None and not self._worker[1].done()

    def leave(self, instance: int) -> bool:
        """Forget one of the extensions that share the worker. Return False if it had already left."""
        self._session_start = [each for each in self._session_start if each[1]["extension"]["id"] != instance]
        return self.links.pop(instance, None) is not None

    async def request(
        self, op: str, facts: SessionFacts | None, patience: float | None = None, **more: Any
    ) -> Any:
        """Send the worker a load, unload or ping, and return its result within `patience` seconds."""
        async with asyncio.timeout(patience):
            return await self._load_or(op, {"facts": facts and self._checks.facts(facts), **more})

    async def load(self) -> Declarations:
        """Return what the extension declares, and end the worker, which may not be needed again."""
        declared: Declarations = await self._load_or("load", {})
        await self.close()
        return declared

    async def call(
        self, kind: str, name: str, payload: Any, facts: SessionFacts, link: Link, **more: Any
    ) -> Any:
        """Run one thing that the extension declared, and ask the user about what it is refused."""
        checks = self._checks
        if kind == "hooks":
            if not await checks.may_hear(payload["event"]):
                return None
            payload = {"event": checks.heard(payload["event"])}
        request = {"kind": kind, "name": name, "payload": payload, "facts": checks.facts(facts), **more}
        value = await watched_call(checks, request, partial(self._call, link, request), self._start_afresh)
        if kind == "tools" or (kind == "hooks" and payload["event"]["type"] not in _AT_START):
            self._told.add(_instance(request))
        if kind == "hooks":
            if name.startswith("session_start#"):
                self._session_start.append((link, request))
            if value is not None:
                await checks.permit(partial(checks.check_answer, payload["event"], value))
        return value

    async def _call(self, link: Link, request: Message) -> Any:
        channel = await self._channel()
        if request["kind"] in ("commands", "shortcuts"):  # one extension may pass the user's word on
            self._told |= {*self.links, _instance(request)}
        if request["kind"] == "hooks":
            value = await self._hear(link, request, channel)
        else:
            value = await self._result("call", link, request, channel)
        if self._held:  # what it has told the host is done, or refused, before the call counts as over
            await asyncio.wait(self._held)
        return value

    async def _start_afresh(self) -> bool:
        """Give the worker the permissions that the user has just allowed. Return False if it is busy."""
        if self._calls:
            return False
        await self._channel()
        return True

    async def stream(
        self, name: str, payload: Any, facts: SessionFacts, link: Link, **more: Any
    ) -> AsyncIterator[Any]:
        """Call one of the extension's providers, and yield what it gives."""
        request = {"name": name, "payload": payload, "facts": self._checks.facts(facts), **more}
        async with aclosing(self._exchange(await self._channel(), "stream", link, request)) as replies:
            async for reply in replies:
                if reply["op"] == "item":
                    yield self._checks.checked_item(payload, reply.get("value"))

    async def start(self) -> None:
        """Start the worker, unless it is running."""
        await self._channel()

    def wake(self) -> None:
        """Start the worker in the background, if this has not been asked before."""

        async def start() -> None:
            with suppress(PiError):  # the call that follows tries again, and reports it
                await self._channel()

        self._waking = self._waking or asyncio.create_task(start())

    async def close(self) -> None:
        """End the worker. Calls that are under way fail, and the next call starts a new one."""
        if self._waking and self._waking.cancel():
            await asyncio.wait([self._waking])
        if self._worker:
            self._worker[1].cancel()
            await asyncio.wait([self._worker[1]])

    async def _load_or(self, op: str, request: Message) -> Any:
        """Send a request that is no call. If it fails, what the worker was refused is no mere probe."""
        try:
            return await self._result(op, None, request)
        except PiError:
            if self._checks.attempts:
                self._checks.attempts.flush(has_failed=True)
            raise

    async def _hear(self, link: Link, request: Message, channel: Channel) -> Any:
        """Call a hook. Of a conversation, only what the worker lacks is sent."""
        event = request["payload"]["event"]
        try:
            abridged = request | {"payload": {"event": self._sent.abridge(event)}}
            return whole_answer(event, await self._result("call", link, abridged, channel))
        except BaseException:
            self._sent.forget()  # it may never have been sent
            raise

    async def _result(
        self, op: str, link: Link | None, request: Message, channel: Channel | None = None
    ) -> Any:
        replies = [
            reply async for reply in self._exchange(channel or await self._channel(), op, link, request)
        ]
        return replies[-1].get("value")

    async def _channel(self) -> Channel:
        async with self._starting:
            await self._stop_if_outdated()
            if self._worker and not self._worker[1].done():
                return self._worker[0].channel
            if self._missing:
                raise self._missing
            extension, allowance = self._extension, self._checks.allowance
            if allowance:
                extension = replace(extension, permissions=allowance.permissions)
            process = WorkerProcess(extension, self._settings, self._checks.hosts(), self._checks.denials)
            try:
                await process.start()
            except BaseException as error:
                await process.end()
                if isinstance(error, NoRuntime):
                    self._missing = error
                elif isinstance(error, OSError | PiError):
                    raise Broken(f"its worker could not start: {describe(error)}") from None
                raise
            self._sent.forget()
            self._checks.profile = process.launch.profile
            if self._checks.attempts:
                code, home = list(self._settings.guarded), extension.data_dir(self._settings.places)
                self._checks.attempts.follow(process.launch, code, home, process.temporary)
            self._worker = process, asyncio.create_task(self._supervise(process))
            # So that a new worker has the tools that the old one added.
            for link, request in self._session_start:
                try:
                    await self._result("call", link, request, process.channel)
                except BaseException:
                    self.forgotten.update({*self.links, _instance(request)})  # some are left half started
                    raise
            return process.channel

    async def _stop_if_outdated(self) -> None:
        """End an idle worker that could now reach a protected place, or that has since been allowed more."""
        if not self._worker or not self.is_running or self._calls:
            return
        (process, supervision), allowance = self._worker, self._checks.allowance
        is_narrow = allowance and allowance.is_widened and not process.is_held_to(allowance.permissions)
        if place := process.launch.lost_place():
            self._settings.note(
                f"{place} was deleted or replaced. To be kept from it, {self._extension.owner.name} "
                "starts again, without what it held in memory."
            )
        if place or is_narrow:
            supervision.cancel()
            await asyncio.wait([supervision])

    async def _exchange(self, channel: Channel, op: str, link: Link | None, request: Message) -> Any:
        number = next(self._numbers)
        self._share_files()
        channel.send(op, id=number, **request)
        call = self._calls[number] = _Call(link)
        reply: Message = {"op": "item"}
        try:
            while reply["op"] == "item":
                reply = await call.replies.get()
                if reply["op"] == "error":
                    kind = Broken if reply.get("broken") else PiError
                    raise kind(str(reply.get("error")))
                yield reply
        finally:
            try:
                if reply["op"] == "item":
                    await self._cancel(channel, number)
            finally:
                del self._calls[number]
                self._between_calls = _Call(link)
                self._share_files()

    def _share_files(self) -> None:
        if self._worker:
            self._worker[0].launch.share_files()

    async def _cancel(self, channel: Channel, number: int) -> None:
        channel.send("cancel", id=number)
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                while (await self._calls[number].replies.get())["op"] == "item":
                    pass
        except TimeoutError:
            await self.close()

    async def _supervise(self, process: WorkerProcess) -> None:
        why: str | None = "its worker was stopped"
        unbroken = 0
        try:
            while True:
                message, size = await process.channel.receive()
                self._receive(process.channel, message, size)
                unbroken += size
                if unbroken > 1 << 14:  # a chatty worker must not keep the loop to itself
                    unbroken = 0
                    await asyncio.sleep(0)
        except EOFError:
            why = None
            await process.exited()
        except (ValueError, LookupError, TypeError) as error:
            why = f"its worker was stopped for sending what it may not: {error}"
        finally:
            self.forgotten.update(self._told)
            self._told = set()
            for question in (*self._questions.values(), *self._held):
                question.cancel()
            if self._checks.attempts:
                self._checks.attempts.flush(has_failed=why is None)
            ending = await process.end()
            if not why or ending.is_over_memory_limit:
                why = self._why_it_ended(ending)
            if ending.is_over_memory_limit and not self._calls:  # so no call will fail, and name it
                self._settings.note(f"{self._extension.owner.name}: {why}")
            for call in self._calls.values():
                call.replies.put_nowait({"op": "error", "error": why, "broken": True})

    def _why_it_ended(self, ending: Ending) -> str:
        limit = self._settings.memory_mb
        if ending.is_over_memory_limit:
            return f"its worker passed the memory limit of {limit} MiB, which workerMemoryMb sets"
        if ending.code == OUT_OF_MEMORY:
            return "its worker ran out of memory"
        crashed = f"its worker crashed with exit code {ending.code}"
        if limit and ending.code in exit_codes(signal.SIGSEGV):  # some libraries end so for want of memory
            return f"{crashed}: it may have passed the memory limit of {limit} MiB"
        return f"{crashed}: {ending.last_words}" if ending.last_words else crashed

    def _receive(self, channel: Channel, message: Message, size: int) -> None:
        call = self._calls.get(message.get("id", -1), self._between_calls)
        call.received += size
        if "instance" in message and (call is self._between_calls or not call.link):
            self._between_calls.received = 0
            make_link = self.links.get(message["instance"])
            call = _Call(make_link() if make_link else None)
        if call.received > MAX_CALL_BYTES or len(self._questions) + len(self._held) > MAX_QUESTIONS:
            raise ValueError(
                f"over {MAX_CALL_BYTES >> 20} MiB in a call, or {MAX_QUESTIONS} requests at once"
            )
        match message:
            case {"op": "item" | "result" | "error"}:
                call.replies.put_nowait(message)
            case {"op": "tell", "method": str(method), "params": dict(params)}:
                self._tell(call.link, method, params)
            case {"op": "ask", "ask": int(number), "method": str(method), "params": dict(params)} if (
                number not in self._questions
            ):
                self._questions[number] = asyncio.create_task(
                    self._answer(channel, call.link, number, method, params)
                )
                self._questions[number].add_done_callback(lambda _: self._questions.pop(number))
            case {"op": "withdraw", "ask": int(number)}:
                if question := self._questions.get(number):
                    question.cancel()
            case {"op": "denied", "denial": [str(kind), str(what)]} if kind in KINDS:
                if self._checks.attempts:
                    self._checks.attempts.note(kind, what)
            case _:
                raise ValueError("a message of no known kind")

    def _tell(self, link: Link | None, method: str, params: Message) -> None:
        """Pass on a request that wants no answer. One that needs the user's word is held until then."""
        check = partial(self._checks.check_request, method, params)

        def pass_on() -> None:
            check()
            self._note_request(method)
            if link:
                link.tell(method, **params)

        async def after_asking() -> None:
            with suppress(PiError):
                await self._checks.permit(check)
                pass_on()

        if not self._checks.would_ask(check):
            with suppress(PiError):  # the user has been told
                pass_on()
        elif len(self._held) < MAX_QUESTIONS // 2:
            self._held.add(task := asyncio.create_task(after_asking()))
            task.add_done_callback(self._held.discard)
        else:
            with suppress(PiError):
                check()  # which names it

    def _note_request(self, method: str) -> None:
        if self._checks.attempts and method not in WITHOUT_EFFECT:
            self._checks.attempts.note_effect()

    async def _look_up(self, name: object) -> list[str]:
        assert self._checks.denials
        try:
            return await look_up(self._checks.hosts(), str(name).lower(), self._checks.denials)
        except PermissionError:
            raise NotPermitted("it may not reach that host") from None

    async def _answer(
        self, channel: Channel, link: Link | None, number: int, method: str, params: Message
    ) -> None:
        try:
            if method == "look_up" and self._checks.denials:
                channel.send("answer", ask=number, value=await self._look_up(params.get("name")))
                return
            if not link:
                raise PiError("there is no session to ask")
            await self._checks.permit(partial(self._checks.check_request, method, params))
            self._note_request(method)
            channel.send(
                "answer", ask=number, value=self._checks.told(method, await link.ask(method, **params))
            )
        except NotPermitted as error:
            channel.send("answer", ask=number, error=describe(error), denied=True)
        except Exception as error:
            channel.send("answer", ask=number, error=describe(error))


def worker_with_full_access(
    extension: Extension, places: Places, note: Callable[[str], None]
) -> WorkerRunner:
    """Return a worker that is not confined. It has no proxy of the host's, and so needs no network rules."""
    return WorkerRunner(extension, WorkerSettings(places, NetworkRules(), note), WorkerChecks())


def _instance(request: Message) -> int:
    number: int = request["extension"]["id"] if "extension" in request else _ONLY
    return number
