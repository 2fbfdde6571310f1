"""From a prompt until the agent is idle: the loop, with recovery, retries and compaction around it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from pi_host.agent import compaction
from pi_host.agent.budget import Budget
from pi_host.agent.prompt import system_text
from pi_host.agent.retry import Retry, is_overflow
from pi_host.kernel.abort import Abort, Aborted
from pi_host.kernel.batch import Batch, open_calls
from pi_host.kernel.harness import Event
from pi_host.kernel.journal import SessionNotSaved
from pi_host.kernel.loop import run_loop
from pi_host.kernel.transcript import Transcript
from pi_sdk import AssistantMessage, Message, PiError, ToolResultMessage, UserMessage, text_of
from pi_sdk.messages import now

if TYPE_CHECKING:
    from pi_host.agent.session import AgentSession


class Run:
    def __init__(self, agent: AgentSession, abort: Abort) -> None:
        self.abort = abort
        self.retry_wait = Abort()
        self.forced_prompt: str | None = None
        self.budget = Budget(agent.workspace.settings.get("budget", {}))
        self._agent, self._harness, self._plugins = agent, agent.harness, agent.workspace.plugins
        self._attempt = 0
        self._overflowed = False
        self._may_compact = True

    async def go(self, prompt: UserMessage | None) -> None:
        with self.budget.clock(self.abort.request):
            messages = await self._opening(prompt) if prompt else []
            while await self._attempt_once(messages):
                messages = []
        if self.budget.exceeded:
            self._agent.tree.append("custom", customType="pi-host.budget", data=self.budget.exceeded)
            self._agent.publish({"type": "budget_exceeded", **self.budget.exceeded})

    async def before_turn(self) -> None:
        self._agent.add_asides()
        if self._may_compact and not self.abort.requested and compaction.is_due(self._agent):
            self._may_compact = await self._compact("threshold")

    async def after_turn(
        self, reply: AssistantMessage, results: list[ToolResultMessage]
    ) -> Literal["stop", "continue"] | None:
        self.budget.count_turn([reply, *results])
        if reply["stopReason"] not in ("error", "aborted"):
            self._overflowed = False
            self._end_retries(success=True)
        again = await self._boundary({"type": "turn_end", "message": reply, "toolResults": results})
        if (results or again or self._agent.inbox) and self.budget.is_spent():
            return "stop"
        return "continue" if again else None

    async def _opening(self, prompt: UserMessage) -> list[Message]:
        if "before_agent_start" not in self._plugins.hooks:
            return [prompt]
        sections: Any = self._agent.system_prompt.sections(self._agent.toolbox.active)
        system = system_text({"role": "system", "content": "", "sections": sections, "timestamp": 0})
        said = {"prompt": text_of(prompt["content"]), "images": prompt["content"][1:]}
        event = await self._plugins.dispatch({"type": "before_agent_start", **said, "systemPrompt": system})
        self.forced_prompt = None if event["systemPrompt"] == system else event["systemPrompt"]
        added = [
            {"display": True, **each, "role": "custom", "timestamp": now()}
            for each in event.get("messages", ())
        ]
        return [prompt, *added]  # type: ignore[list-item]

    async def _attempt_once(self, messages: Sequence[Message]) -> bool:
        """Run the loop, and say whether it should run again."""
        agent = self._agent
        transcript = Transcript(agent.history, self._harness)
        await self._harness.emit({"type": "agent_start"})
        if open_calls(agent.history):
            tools = agent.toolbox.bound(agent.toolbox.active)
            await Batch(transcript, agent.caller, tools, self.abort).finish_after_crash()
        reply = await run_loop(transcript, agent.inbox, agent.caller, self.abort, messages)
        may_go_on = not self.abort.requested and not self.budget.exceeded
        retry = Retry(agent.workspace.settings)
        delay = retry.delay_ms(reply, self._attempt + 1) if may_go_on else None
        ended = {"type": "agent_end", "messages": transcript.added, "willRetry": delay is not None}
        await self._harness.emit(ended)
        if delay is not None:
            return await self._retry(reply, delay, retry.max_attempts)
        self._end_retries(success=False, finalError=reply.get("errorMessage"))
        return may_go_on and await self._before_settling(reply)

    async def _before_settling(self, reply: AssistantMessage) -> bool:
        agent = self._agent
        if reply["stopReason"] != "stop" and is_overflow(reply, agent.require_model()):
            first_time, self._overflowed = not self._overflowed, True
            return first_time and compaction.is_enabled(agent) and await self._compact("overflow")
        await self.before_turn()
        if reply["stopReason"] == "error":
            return False
        again = await self._boundary({"type": "agent_before_settle"}) or bool(agent.inbox)
        return again and not self.abort.requested and not self.budget.is_spent()

    async def _retry(self, reply: AssistantMessage, delay_ms: int, limit: int) -> bool:
        self._attempt += 1
        numbers = {"attempt": self._attempt, "maxAttempts": limit, "delayMs": delay_ms}
        self._agent.publish(
            {"type": "auto_retry_start", **numbers, "errorMessage": reply.get("errorMessage")}
        )
        self.retry_wait = Abort()
        try:
            await self.abort.guard(self.retry_wait.guard(asyncio.sleep(delay_ms / 1000)))
        except Aborted:
            self._end_retries(success=False, finalError="The retry was cancelled")
            return False
        compaction.drop_failed_reply(self._agent)
        return True

    def _end_retries(self, **outcome: Any) -> None:
        if self._attempt:
            self._agent.publish({"type": "auto_retry_end", "attempt": self._attempt, **outcome})
            self._attempt = 0

    async def _compact(self, reason: str) -> bool:
        try:
            await compaction.compact(self._agent, reason, self.abort)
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
            self._agent.publish(
                {"type": "entry_appended", "entry": self._agent.tree.append(entry["type"], **fields)}
            )
        return bool(event.get("continue"))
