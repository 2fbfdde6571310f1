"""From a session's events to blocks in the scrollback, and to the lines that are still changing."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from pi_host.agent.session import AgentSession
from pi_host.kernel.harness import Event
from pi_host.modes.tui.paragraphs import Paragraphs
from pi_host.modes.tui.screen import Line, plain
from pi_host.modes.tui.scrollback import Block, Scrollback

REPLAYED_MESSAGES = 200
_ROLES = {"text": "text", "thinking": "thinkingText"}


class Transcript:
    def __init__(self, agent: AgentSession, scrollback: Scrollback) -> None:
        self.hides_thinking = False
        self._agent, self._scrollback = agent, scrollback
        self._calls: dict[str, Any] = {}
        self._running: dict[str, Any] = {}  # a call's id, and its result so far
        self._paragraphs, self._kind = Paragraphs(), ""
        self._streamed = self._continues = False

    def replay(self) -> None:
        """Show the conversation as it stands, as when a session has just been opened."""
        messages: list[Any] = [each for each in self._agent.messages if each["role"] != "system"]
        if earlier := len(messages[:-REPLAYED_MESSAGES]):
            self._scrollback.say(f"{earlier} earlier messages are in /tree and /export.")
        for message in messages[-REPLAYED_MESSAGES:]:
            self.add(message)

    def watch(self, event: Event) -> None:
        match event["type"]:
            case "message_update":
                self._update(event["assistantMessageEvent"])
            case "message_end":
                self.add(event["message"])
            case "tool_execution_start" if event["toolCallId"] in self._calls:
                self._running[event["toolCallId"]] = {}
            case "tool_execution_update" | "tool_execution_end" if event["toolCallId"] in self._running:
                self._running[event["toolCallId"]] = event.get("partialResult") or event.get("result", {})
            case "agent_settled":
                self._running.clear()

    def add(self, message: Any) -> None:
        back = self._scrollback
        if message["role"] == "assistant":
            self._add_reply(message)
        elif message["role"] == "toolResult":
            self._running.pop(message.get("toolCallId"), None)
            call = self._calls.pop(message.get("toolCallId"), {"name": message.get("toolName")})
            self._add_rendered(call["name"], message, lambda own: back.look.tool(call, message, own))
        elif message["role"] != "system" and message.get("display", True):
            self._add_rendered(
                message.get("customType"), message, lambda own: back.look.message(message, own)
            )

    def settle(self) -> None:
        self._add_prose(self._paragraphs.take_settled())

    def live(self, height: int) -> Iterable[list[Line]]:
        if (tail := self._paragraphs.tail(height)).strip():
            yield self._prose(tail, self._kind, self._continues)
        for call_id, so_far in self._running.items():
            yield self._scrollback.look.tool(self._calls[call_id], so_far, running=True)

    def _update(self, update: Event) -> None:
        kind, _, step = update["type"].partition("_")
        if step == "delta" and kind in _ROLES:
            if kind != self._kind:
                self._end_prose()
            self._kind, self._streamed = kind, True
            self._paragraphs.add(update["delta"])
        elif step == "end":
            self._end_prose()

    def _add_reply(self, reply: Any) -> None:
        self._end_prose()
        for part in reply["content"]:
            if part["type"] == "toolCall":
                self._calls[part["id"]] = part
            elif part["type"] in _ROLES and not self._streamed:
                self._kind, self._continues = part["type"], False
                self._add_prose(part[part["type"]])
        self._streamed = self._continues = False
        if reply.get("stopReason") == "error":
            self._scrollback.say(f"error: {reply.get('errorMessage')}", "error")
        elif ending := {"aborted": "Stopped.", "length": "Cut short at the output limit."}.get(
            reply.get("stopReason")
        ):
            self._scrollback.say(ending, "warning")

    def _end_prose(self) -> None:
        self._add_prose(self._paragraphs.take_all())
        self._continues = False

    def _add_prose(self, source: str) -> None:
        if source.strip():
            kind, continues, self._continues = self._kind, self._continues, True
            self._scrollback.add(Block(lambda: self._prose(source, kind, continues)))

    def _prose(self, source: str, kind: str, continues: bool) -> list[Line]:
        if kind == "thinking" and self.hides_thinking:
            return [] if continues else plain("Thinking…", "thinkingText")
        return self._scrollback.look.prose(source, _ROLES[kind])

    def _add_rendered(self, name: Any, message: Any, draw: Callable[[str | None], list[Line]]) -> None:
        plugins, is_user = self._agent.workspace.plugins, message["role"] == "user"
        if name in plugins.named["renderers"]:
            own = asyncio.ensure_future(plugins.run("renderers", name, {"message": message}))
            self._scrollback.add(Block(lambda: draw(own.result()), needs=own))
        else:
            self._scrollback.add(Block(lambda: draw(None), starts_exchange=is_user))
