"""Taking turns: what is said starts a run or waits for one, and one thing happens at a time."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from pi_host.agent.context.compaction import Compactor
from pi_host.agent.context.summaries import Summariser
from pi_host.agent.state.budget import Meter
from pi_host.agent.turns.harness import SessionHarness
from pi_host.agent.turns.run import AgentRun
from pi_host.kernel.abort import Abort, Aborted
from pi_host.kernel.batch import open_calls
from pi_host.kernel.calls import Caller
from pi_host.kernel.inbox import Inbox, Lane
from pi_host.kernel.transcript import save_message
from pi_host.resources.library import Library
from pi_sdk import AssistantMessage, ImageContent, Message, PiError, UserMessage
from pi_sdk.errors import describe
from pi_sdk.messages import blocks_of, now, text_of
from pi_sdk.tools import is_content

Disposition = Literal["started", "queued", "handled"]


class Conversation:
    def __init__(self, harness: SessionHarness, library: Library, meter: Meter) -> None:
        self.harness, self.meter, self.library = harness, meter, library
        config, events, choice = harness.config, harness.events, harness.choice
        self.history, self.tree, self._events, self._plugins = (
            harness.history,
            harness.history.session,
            events,
            harness.plugins,
        )
        self.caller = Caller(harness, config.places.cwd)
        self.inbox = Inbox(self.tree, events.publish, self._delivers_all)
        self.summariser = Summariser(config, choice, events, meter)
        self.compactor = Compactor(config, self.history, choice, self._plugins, events, self.summariser)
        self.run: AgentRun | None = None
        self._asides: list[Message] = []
        self._with_next_prompt: list[Message] = []
        self._on_their_way: set[asyncio.Task[Any]] = set()
        self._occupation: Abort | None = None
        self._free = asyncio.Event()
        self._free.set()

    @property
    def is_busy(self) -> bool:
        return self._occupation is not None

    @property
    def last_reply(self) -> AssistantMessage | None:
        return next((each for each in reversed(self.history.messages) if each["role"] == "assistant"), None)

    async def submit(
        self,
        text: str,
        *,
        images: Sequence[ImageContent] = (),
        when_busy: str | None = None,
        source: str = "interactive",
        may_command: bool = False,
    ) -> Disposition:
        plugins = self._plugins
        name, arguments = split_command(text)
        if name in plugins.named["commands"] and (may_command or source != "extension"):
            if output := await plugins.run("commands", name, {"args": arguments}):
                self.harness.view.output(output)
            if self._on_their_way:  # so that whoever gave the command sees the run that it started
                await asyncio.wait(self._on_their_way)
            return "handled"
        if self.is_busy and when_busy:
            return await self.queue(text, when_busy, images=images, source=source)
        if not (message := await self._heard(text, images, source, None)):
            return "handled"
        if self.is_busy and when_busy:  # another run began while the hooks were at work
            self.inbox.put(_lane(when_busy), message)
            return "queued"
        self.start(message)
        return "started"

    async def queue(
        self, text: str, lane: str, *, images: Sequence[ImageContent] = (), source: str = "interactive"
    ) -> Disposition:
        chosen, was_busy = _lane(lane), self.is_busy
        if not (message := await self._heard(text, images, source, lane)):
            return "handled"
        self.inbox.put(chosen, message)
        if was_busy and not self.is_busy:  # the run ended while the hooks were at work
            self.start(None)
        return "queued"

    async def abort(self) -> None:
        if self._occupation:
            self._occupation.request()
            await self._free.wait()

    @property
    def is_interrupted(self) -> bool:
        said = [
            message["role"]
            for message in self.history.messages
            if message["role"] in ("user", "assistant", "toolResult")
        ]
        return not self.is_busy and bool(
            said[-1:] in (["user"], ["toolResult"]) or open_calls(self.history) or self.inbox
        )

    def set_name(self, name: str) -> None:
        name = " ".join(name.split())
        self.tree.append("session_info", name=name)
        self.harness.emit_soon({"type": "session_info_changed", "name": name})

    async def compact(self, instructions: str | None = None) -> dict[str, Any]:
        await self.abort()
        with self.occupied() as abort:
            try:
                return await self.compactor.compact("manual", abort, instructions)
            except Aborted:
                raise PiError("The compaction was cancelled.") from None

    @contextmanager
    def occupied(self) -> Iterator[Abort]:
        """Hold off runs while the tree is being changed. What was queued meanwhile starts afterwards."""
        abort = self._occupy()
        try:
            yield abort
        finally:
            self._release()
            if self.inbox and not abort.requested:
                self.start(None)

    async def wait_for_run(self) -> None:
        await self._free.wait()

    async def wait_until_idle(self) -> None:
        """Also for what extensions have said, and the hooks are still looking at."""
        while self._on_their_way or self.is_busy:
            await (asyncio.wait(self._on_their_way) if self._on_their_way else self.wait_for_run())

    def say(self, message: Any, deliver_as: str, starts_run: bool | None, expand: bool) -> None:
        """From an extension. A custom one starts a run if `starts_run`, and joins one unless False."""
        if message["role"] == "user":
            content = message["content"]
            images = blocks_of(content, "image")
            said = self.submit(
                text_of(content), images=images, when_busy=deliver_as, source="extension", may_command=expand
            )
            task = self._events.spawn(said)
            if not expand:  # or a command would wait for itself
                self._on_their_way.add(task)
                task.add_done_callback(self._on_their_way.discard)
        elif deliver_as == "nextTurn":
            self._with_next_prompt.append(message)
        elif self.is_busy and starts_run is not False:
            self.inbox.put(_lane(deliver_as), message)
        elif starts_run:
            self.start(message)
        else:
            self.add_aside(message)

    def add_aside(self, message: Message) -> None:
        """Add a message that starts no run. It waits, so as not to part a call from its result."""
        self._asides.append(message)
        if not self.is_busy:
            self.add_asides()

    def add_asides(self) -> None:
        while self._asides and not open_calls(self.history):
            save_message(self.tree, message := self._asides.pop(0))
            if message["role"] == "custom":
                self._events.publish({"type": "message_start", "message": message})
                self._events.publish({"type": "message_end", "message": message})

    async def _heard(
        self, text: str, images: Sequence[ImageContent], source: str, lane: str | None
    ) -> UserMessage | None:
        """The message after hooks and templates, unless a hook dealt with it."""
        if not isinstance(images, Sequence) or not is_content(list(images)):
            raise PiError('Each image must be {"type": "image", "data": ..., "mimeType": ...}.')
        said = {"text": text, "images": list(images), "source": source, "streamingBehavior": lane}
        event = await self._plugins.dispatch({"type": "input", **said})
        if event.get("action") == "handled":
            return None
        text = self.library.expand(*split_command(event["text"])) or event["text"]
        return {
            "role": "user",
            "content": [{"type": "text", "text": text}, *event["images"]],
            "timestamp": now(),
        }

    def _delivers_all(self, lane: Lane) -> bool:
        settings = self.harness.config.settings
        return (settings.steering_mode if lane == "steering" else settings.follow_up_mode) == "all"

    def start(self, prompt: UserMessage | None) -> None:
        self.harness.choice.require()
        abort, budget = self._occupy(), self.meter.begin(self.harness.config.settings.budget)
        self.run = AgentRun(
            self.harness, self.caller, self.inbox, self.compactor, self.add_asides, budget, abort
        )
        self.harness.run = self.run
        if self.harness.guards:
            self.harness.guards.new_run()
        if prompt:
            self._asides, self._with_next_prompt = self._asides + self._with_next_prompt, []
        self._events.spawn(self._run(self.run, prompt))

    async def _run(self, run: AgentRun, prompt: UserMessage | None) -> None:
        try:
            await run.go(prompt)
            self.add_asides()
        except Exception as error:
            self._events.publish({"type": "run_failed", "error": describe(error)})
            raise
        finally:
            self.run = self.harness.run = self.meter.budget = None
            self._release()
            await self.harness.emit({"type": "agent_settled", "aborted": run.abort.requested})

    def _occupy(self) -> Abort:
        if self._occupation:
            raise PiError(
                "The agent is busy.", 'Wait, abort it, or queue the message as "steer" or "followUp".'
            )
        self._occupation = Abort()
        self._free.clear()
        return self._occupation

    def _release(self) -> None:
        self._occupation = None
        self._free.set()


def _lane(name: str) -> Lane:
    if name not in ("steer", "followUp"):
        raise PiError(f'A message is queued as "steer" or "followUp", not as {name!r}.')
    return "steering" if name == "steer" else "followUp"


def split_command(text: str) -> tuple[str, str]:
    """The name and the rest of `/name rest`. Other text has no name."""
    name, *rest = text[1:].split(None, 1) or [""] if text.startswith("/") else [""]
    return name, "".join(rest).strip()
