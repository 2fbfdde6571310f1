"""The worker's program: confine itself, then run one extension for the host."""

import asyncio
import importlib
import os
import sys
from itertools import count
from pathlib import Path
from typing import Any

from pi_host.config.owners import Owner
from pi_host.plugins.extension import Broken, Extension
from pi_host.plugins.python import threads
from pi_host.plugins.python.conversation import Conversation
from pi_host.plugins.python.denials import explain_denials
from pi_host.plugins.python.imported import Imported, prepare_a_manager
from pi_host.plugins.workers.channel import MAX_MESSAGE_BYTES, Channel, Message, sendable
from pi_host.plugins.workers.conversation import EVENTS
from pi_host.security.sandbox.entry import confine
from pi_host.security.sandbox.interface import Profile
from pi_sdk import PiError
from pi_sdk.errors import describe

OUT_OF_MEMORY = 86  # an exit code


class Worker:
    """The worker's end of the channel. It runs the host's calls side by side."""

    def __init__(self, channel: Channel, runner: Imported) -> None:
        self._channel, self._runner = channel, runner
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._questions: dict[int, asyncio.Future[Message]] = {}
        self._numbers = count()
        self._conversations = {kind: Conversation() for kind in EVENTS}

    async def serve(self) -> None:
        """Act on the host's messages until the channel ends."""
        while True:
            message, _ = await self._channel.receive()
            if message["op"] == "answer":
                question = self._questions.get(message["ask"])
                if question and not question.done():
                    question.set_result(message)
            elif message["op"] != "cancel":
                self._calls[message["id"]] = asyncio.create_task(self._work(**self._restored(message)))
            elif call := self._calls.get(message["id"]):
                asyncio.get_running_loop().call_soon(call.cancel)  # once it has begun, so that it can answer

    async def ask(self, call: int, method: str, params: Message) -> Any:
        """Send the host a request on behalf of a call, and wait for its answer."""
        number = next(self._numbers)
        self._channel.send("ask", id=call, ask=number, method=method, params=params)
        self._questions[number] = asyncio.get_running_loop().create_future()
        try:
            answer = await self._questions[number]
        except asyncio.CancelledError:
            self._channel.send("withdraw", ask=number)
            raise
        finally:
            del self._questions[number]
        if "error" in answer:
            raise PiError(answer["error"])
        return answer["value"]

    def _restored(self, request: Message) -> Message:
        """Return a request with the whole conversation, if it brings only what has changed in that."""
        event = request["payload"]["event"] if request.get("kind") == "hooks" else None
        if not event or event["type"] not in EVENTS:
            return request
        event, abridge = self._conversations[event["type"]].restore(event)
        return request | {"payload": {"event": event}, "abridge": abridge}

    async def _work(self, op: str, id: int, **arguments: Any) -> None:
        link, value = _Link(self, self._channel, id), None
        try:
            if op == "stream":
                async for item in self._runner.stream(**arguments, link=link):
                    self._channel.send("item", id=id, value=item)
                    await self._channel.drain()
            elif op == "load":
                value = await self._runner.load()
            else:
                value = await self._runner.call(**arguments, link=link)
            await asyncio.sleep(0)  # so that what it has tried is sent first
            self._channel.send("result", id=id, value=value)
        except MemoryError:
            os._exit(OUT_OF_MEMORY)
        except asyncio.CancelledError:
            if not threads.any_abandoned():  # else the host hears nothing, and ends this process
                self._channel.send("error", id=id, error="cancelled")
        except Exception as error:
            if isinstance(error, Broken) and isinstance(error.__cause__, MemoryError):  # at its import
                os._exit(OUT_OF_MEMORY)
            failure = {"error": describe(error), "broken": isinstance(error, Broken)}
            # In turn after any denial that caused it, so that the host can put the two together.
            asyncio.get_running_loop().call_soon(lambda: self._channel.send("error", id=id, **failure))
        finally:
            del self._calls[id]


class _Link:
    def __init__(self, worker: Worker, channel: Channel, call: int) -> None:
        self._worker, self._channel, self._call = worker, channel, call

    def tell(self, method: str, /, **params: Any) -> None:
        self._channel.send("tell", id=self._call, method=method, params=params)

    async def ask(self, method: str, /, **params: Any) -> Any:
        return await self._worker.ask(self._call, method, params)


async def _serve(setup: Message, profile: Profile, incoming: int, outgoing: int) -> None:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(MAX_MESSAGE_BYTES)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(incoming, "rb", 0))
    pipe = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, os.fdopen(outgoing, "wb", 0))
    channel = Channel(reader, asyncio.StreamWriter(*pipe, None, loop))
    if setup["mechanism"]:
        explain_denials(
            profile, lambda *denial: loop.call_soon_threadsafe(lambda: channel.send("denied", denial=denial))
        )
    folders = dict.fromkeys(setup["importPaths"], "")
    extension = Extension(Owner(*setup["owner"]), setup["target"], "", folders, setup["root"])
    # What is locked goes before whatever else is installed beside the host.
    site = next((n for n, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    sys.path[site:site] = folders
    try:
        runner = Imported(extension, Path(setup["bytecode"]), lambda: Path(setup["dataDir"]), sendable)
        runner.begin_import()  # workers that are woken together are called in turn
        await Worker(channel, runner).serve()
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    finally:
        os._exit(0)


def prepare() -> None:
    """Do once, in the template, what nearly every worker would do for itself."""
    importlib.import_module("pi_sdk.events")
    prepare_a_manager()


def run(setup: Message, profile: Profile) -> None:
    """Move the channel off stdin and stdout, and serve the host. The process is confined by now."""
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # see pi_host.cli.main
    sys.dont_write_bytecode = False  # the extension's goes to its own folder, and saves compiling it again
    incoming, outgoing = os.dup(0), os.dup(1)
    os.dup2(2, 1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    asyncio.run(_serve(setup, profile, incoming, outgoing))


if __name__ == "__main__":
    run(*confine())
