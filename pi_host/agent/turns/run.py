"""From a prompt until the agent is idle: the loop, with recovery, retries and compaction around it."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Literal

from pi_host.agent.context.compaction import Compactor
from pi_host.agent.models.retry import Retry
from pi_host.agent.state.budget import Budget
from pi_host.agent.turns.harness import SessionHarness
from pi_host.kernel.abort import Abort, Aborted
from pi_host.kernel.batch import Batch, open_calls
from pi_host.kernel.calls import Caller
from pi_host.kernel.harness import Event
from pi_host.kernel.inbox import Inbox
from pi_host.kernel.journal import SessionNotSaved
from pi_host.kernel.loop import run_loop
from pi_host.kernel.transcript import Transcript
from pi_sdk import AssistantMessage, Message, PiError, ToolResultMessage, UserMessage, text_of
from pi_sdk.messages import blocks_of, now
from pi_sdk.providers.failures import is_overflow


class AgentRun:
    def __init__(
        self,
        harness: SessionHarness,
        caller: Caller,
        inbox: Inbox,
        compactor: Compactor,
        add_asides: Callable[[], None],
        budget: Budget,
        abort: Abort,
    ) -> None:
        self.abort, self.budget = abort, budget
        self.retry_wait = Abort()
        self.forced_prompt: str | None = None
        self.failed: AssistantMessage | None = None
        self._harness, self._caller, self._inbox, self._compactor = harness, caller, inbox, compactor
        self._plugins, self._events, self._history = harness.plugins, harness.events, harness.history
        self._add_asides = add_asides
        self.turn = 0  # the number of the one under way
        self._attempt = 0
        self._overflowed = False
        self._may_compact = True

    async def go(self, prompt: UserMessage | None) -> None:
        with self.budget.clock(self.abort.request):
            messages = [prompt, *await self._announce(prompt)] if prompt else await self._taking_up()
            while await self._attempt_once(messages):
                messages = []
        if self.budget.exceeded:
            self._history.session.append("custom", customType="pi-host.budget", data=self.budget.exceeded)
            self._events.publish({"type": "budget_exceeded", **self.budget.exceeded})

    async def before_turn(self) -> None:
        self._add_asides()
        if self._may_compact and not self.abort.requested and self._compactor.is_due():
            self._may_compact = await self._compact("threshold")

    async def after_turn(
        self, reply: AssistantMessage, results: list[ToolResultMessage]
    ) -> Literal["stop", "continue"] | None:
        self.budget.count_turn([reply, *results])
        self.failed = reply if reply["stopReason"] == "error" else None
        if reply["stopReason"] not in ("error", "aborted"):
            self._overflowed = False
            self._end_retries(success=True)
        again = await self._boundary({"type": "turn_end", "message": reply, "toolResults": results})
        self.turn += 1
        if (results or again or self._inbox) and self.budget.is_spent():
            return "stop"
        return "continue" if again else None

    async def _taking_up(self) -> list[Message]:
        """Begin a run that has no new prompt: one that was cut short, or one for what waits in the queue."""
        if "before_agent_start" not in self._plugins.hooks:
            return []
        history: list[Any] = self._history.messages
        if history and history[-1]["role"] == "assistant" and not open_calls(self._history):
            queued: list[Any] = self._inbox.take("steering") or self._inbox.take("followUp")
            if queued:
                return [*queued, *await self._announce(queued[0])]
        prompts = [place for place, each in enumerate(history) if each["role"] == "user"]
        if not prompts:
            return []
        had = {each["customType"] for each in history[prompts[-1] :] if each["role"] == "custom"}
        added: list[Any] = await self._announce(history[prompts[-1]])
        return [each for each in added if each.get("customType") not in had]

    async def _announce(self, prompt: UserMessage) -> list[Message]:
        """Let hooks set the system prompt for this run, and return the messages that they add to it."""
        if "before_agent_start" not in self._plugins.hooks:
            return []
        system = self._harness.prompt.text(self._harness.toolbox.active)
        said = {"prompt": text_of(prompt["content"]), "images": blocks_of(prompt["content"], "image")}
        event = await self._plugins.dispatch({"type": "before_agent_start", **said, "systemPrompt": system})
        self.forced_prompt = None if event["systemPrompt"] == system else event["systemPrompt"]
        added: list[Any] = [
            {"display": True, **each, "role": "custom", "timestamp": now()}
            for each in event.get("messages", ())
        ]
        return added

    async def _attempt_once(self, messages: Sequence[Message]) -> bool:
        """Run the loop, and say whether it should run again."""
        transcript = Transcript(self._history, self._harness)
        await self._harness.emit({"type": "agent_start"})
        if open_calls(self._history):
            tools = self._harness.toolbox.bound(self._harness.toolbox.active)
            await Batch(transcript, self._caller, tools, self.abort).finish_after_crash()
        reply = await run_loop(transcript, self._inbox, self._caller, self.abort, messages)
        may_go_on = not self.abort.requested and not self.budget.exceeded
        retry = Retry(self._harness.config.settings.retry)
        delay = retry.delay_ms(reply, self._attempt + 1) if may_go_on else None
        ended = {"type": "agent_end", "messages": transcript.added, "willRetry": delay is not None}
        await self._harness.emit(ended)
        if delay is not None:
            return await self._retry(reply, delay, retry.max_attempts)
        self._end_retries(success=False, finalError=reply.get("errorMessage"))
        return may_go_on and await self._before_settling(reply)

    async def _before_settling(self, reply: AssistantMessage) -> bool:
        if reply["stopReason"] != "stop" and is_overflow(reply, self._harness.choice.require()):
            first_time, self._overflowed = not self._overflowed, True
            return (
                first_time
                and self._harness.config.settings.compaction.enabled
                and await self._compact("overflow")
            )
        await self.before_turn()
        if reply["stopReason"] == "error":
            return False
        again = await self._boundary({"type": "agent_before_settle"}) or bool(self._inbox)
        return again and not self.abort.requested and not self.budget.is_spent()

    async def _retry(self, reply: AssistantMessage, delay_ms: int, limit: int) -> bool:
        self._attempt += 1
        numbers = {"attempt": self._attempt, "maxAttempts": limit, "delayMs": delay_ms}
        self._events.publish(
            {"type": "auto_retry_start", **numbers, "errorMessage": reply.get("errorMessage")}
        )
        self.retry_wait = Abort()
        try:
            await self.abort.guard(self.retry_wait.guard(asyncio.sleep(delay_ms / 1000)))
        except Aborted:
            self._end_retries(success=False, finalError="The retry was cancelled")
            return False
        self._compactor.drop_failed_reply()
        return True

    def _end_retries(self, **outcome: Any) -> None:
        if self._attempt:
            self._events.publish({"type": "auto_retry_end", "attempt": self._attempt, **outcome})
            self._attempt = 0

    async def _compact(self, reason: str) -> bool:
        try:
            await self._compactor.compact(reason, self.abort)
        except SessionNotSaved:
            raise
        except (PiError, Aborted):  # compaction_end has told of it
            return False
        return True

    async def _boundary(self, event: Event) -> bool:
        """Let hooks add entries, and say whether one asked for another turn."""
        event = await self._plugins.dispatch(event | {"entries": [], "continue": False})
        for entry in event.get("entries", ()):
            fields = {key: value for key, value in entry.items() if key not in ("type", "id", "parentId")}
            self._events.publish(
                {"type": "entry_appended", "entry": self._history.session.append(entry["type"], **fields)}
            )
        return bool(event.get("continue"))
