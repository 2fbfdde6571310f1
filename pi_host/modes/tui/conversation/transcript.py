"""From a session's events to blocks in the scrollback, and to the lines that are still changing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pi_common.colors import Color
from pi_host.kernel.harness import Event
from pi_host.modes.outline import ENDINGS
from pi_host.modes.tui.conversation.arriving import ArrivingCall
from pi_host.modes.tui.conversation.paragraphs import Paragraphs
from pi_host.modes.tui.conversation.renderers import (
    Latest,
    Rendering,
    render_call,
    render_message,
    render_result,
    rendered,
    rendered_lines,
    transform,
    transformed,
    transformers,
)
from pi_host.modes.tui.display.coloured import coloured
from pi_host.modes.tui.display.lines import Line, plain
from pi_host.modes.tui.display.screen import Screen
from pi_host.modes.tui.display.scrollback import Block, Scrollback, drawn
from pi_host.plugins.manager import Plugins
from pi_sdk.messages import blocks_of, text_of

if TYPE_CHECKING:
    from pi_host.modes.tui.conversation.blocks import Look

REPLAYED_MESSAGES = 200
_ROLES = {"text": "text", "thinking": "thinkingText"}
# What Pi's transformers call each kind of Markdown, by the type of a reply's part or the role of a message.
_MARKDOWN = {
    "text": "assistant",
    "thinking": "assistant-thinking",
    "user": "user",
    "custom": "custom",
    "compactionSummary": "summary",
    "branchSummary": "summary",
}


class _Call(NamedTuple):
    request: Any
    rendering: Rendering | None = None
    progress: Latest | None = None  # the look of its result so far

    @property
    def header(self) -> str:
        return rendered(self.rendering).partition("\n")[0]

    @property
    def proposal(self) -> str:
        return rendered(self.rendering).partition("\n")[2].strip()


class TranscriptView:
    def __init__(self, screen: Screen, scrollback: Scrollback, plugins: Callable[[], Plugins]) -> None:
        self.hides_thinking = self.expanded = False
        self.expand_key = ""
        self.thinking_label: Callable[[], str] = str
        self.colors: Mapping[str, Color] = {}
        self.image_protocol: str | None = None
        self.image_columns = 0
        self._screen, self._scrollback, self._plugins = screen, scrollback, plugins
        self._arriving: dict[int, ArrivingCall] = {}
        self._calls: dict[str, _Call] = {}
        self._running: dict[str, Any] = {}  # a call's id, and its result so far
        self._paragraphs, self._kind = Paragraphs(), ""
        self._streamed = self._continues = False
        self._unsettled: list[str] = []  # paragraphs that wait, since transformers are given a whole text
        self._streaming = Latest(screen.refresh)

    @property
    def look(self) -> Look:
        from pi_host.modes.tui.conversation.blocks import Look  # start-up does without Rich

        width = self._screen.width
        room = min(self.image_columns, width - 2), self._screen.height * 2 // 3
        return Look(width, self.expanded, self.expand_key, self.colors, self.image_protocol, room)

    def replay(self, messages: Sequence[Any]) -> None:
        """Show the conversation as it stands, as when a session has just been opened."""
        messages = [each for each in messages if each["role"] != "system"]
        if earlier := len(messages[:-REPLAYED_MESSAGES]):
            self._scrollback.say(f"{earlier} earlier messages are in /transcript.")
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
            case "entry_appended" if event["entry"]["type"] == "custom":
                self.add(event["entry"] | {"role": "entry"})
            case "agent_settled":
                self._running.clear()
                self._arriving.clear()

    def add(self, message: Any) -> None:
        if message["role"] == "assistant":
            self._add_reply(message)
        elif message["role"] == "toolResult":
            self._add_result(message)
        elif message["role"] != "system" and message.get("display", True):
            self._add_message(message)

    def _add_message(self, message: Any) -> None:
        plugins, width = self._plugins(), self._screen.width
        own, changed = render_message(plugins, message, width), None
        if not own and message["role"] in _MARKDOWN:
            changed = transform(plugins, _text(message), _MARKDOWN[message["role"]], width)
        draw = partial(self._message, message, own, changed)
        self._scrollback.add(Block(draw, message["role"] == "user", own or changed))

    def _message(self, message: Any, own: Rendering | None, changed: Rendering | None) -> list[Line]:
        if (lines := rendered_lines(own, self.expanded)) is not None:
            return coloured(lines, self._screen.width)
        if changed:
            message = _with_text(message, transformed(changed, _text(message)))
        return [] if message["role"] == "entry" else self.look.message(message, rendered(own))

    def _tool(self, call: _Call, result: Any, own: Rendering | None, *, running: bool = False) -> list[Line]:
        drawn = rendered_lines(call.rendering, self.expanded), rendered_lines(own, self.expanded)
        return self.look.tool(call.request, result, call.header, rendered(own), running=running, drawn=drawn)

    def settle(self) -> None:
        settled = self._paragraphs.take_settled()
        if settled and self._is_transformed:
            self._unsettled.append(settled)
        else:
            self._add_prose(settled)

    @property
    def _is_transformed(self) -> bool:
        return bool(self._kind and transformers(self._plugins(), _MARKDOWN[self._kind]))

    def live(self) -> Iterable[list[Line]]:
        tail = self._paragraphs.tail(self._screen.height)
        if self._is_transformed:
            tail = self._transformed_so_far("\n".join([*self._unsettled, tail]))
        if tail.strip():
            yield self._prose(tail, self._kind, self._continues)
        for arriving in list(self._arriving.values())[-3:]:
            yield drawn(partial(self.look.arriving, arriving.so_far()))
        for call_id, so_far in self._running.items():
            call = self._calls[call_id]
            own = None
            if so_far and call.progress:
                result = {**so_far, "toolCallId": call_id, "toolName": call.request["name"]}
                ask = partial(render_result, self._plugins(), result, self._screen.width, is_partial=True)
                own = call.progress.of(so_far, ask)
            yield drawn(partial(self._tool, call, so_far, own, running=True))

    def _transformed_so_far(self, source: str) -> str:
        if not source.strip():
            return ""
        plugins, kind, width = self._plugins(), _MARKDOWN[self._kind], self._screen.width
        latest = self._streaming.of(
            source, partial(transform, plugins, source, kind, width, is_streaming=True)
        )
        end = Paragraphs()
        end.add(transformed(latest, ""))
        earlier = end.take_settled().split("\n")[-self._screen.height :]
        return "\n".join([*earlier, end.tail(self._screen.height)])

    def _update(self, update: Event) -> None:
        kind, _, step = update["type"].partition("_")
        if step == "delta" and kind in _ROLES:
            if kind != self._kind:
                self._end_prose()
            self._kind, self._streamed = kind, True
            self._paragraphs.add(update["delta"])
        elif step == "delta" and update["contentIndex"] in self._arriving:
            self._arriving[update["contentIndex"]].add(update["delta"])
        elif update["type"] == "toolcall_start":
            self._arriving[update["contentIndex"]] = ArrivingCall(str(update.get("toolName", "")))
        elif step == "end":
            self._end_prose()

    def _add_reply(self, reply: Any) -> None:
        self._end_prose()
        self._arriving.clear()
        for part in reply["content"]:
            if part["type"] == "toolCall":
                rendering = render_call(self._plugins(), part, self._screen.width)
                self._add_call(_Call(part, rendering, Latest(self._screen.refresh)))
            elif part["type"] in _ROLES and not self._streamed:
                self._kind, self._continues = part["type"], False
                self._add_prose(part[part["type"]])
        self._streamed = self._continues = False
        if reply.get("stopReason") == "error":
            self._scrollback.say(f"error: {reply.get('errorMessage')}", "error")
        elif ending := ENDINGS.get(reply.get("stopReason")):
            self._scrollback.say(ending, "warning")

    def _add_call(self, call: _Call) -> None:
        self._calls[call.request["id"]] = call
        if call.rendering:
            self._scrollback.add(
                Block(
                    lambda: self.look.proposal(call.proposal) if call.proposal else [], needs=call.rendering
                )
            )

    def _add_result(self, result: Any) -> None:
        self._running.pop(result.get("toolCallId"), None)
        call = self._calls.pop(result.get("toolCallId"), _Call({"name": result.get("toolName")}))
        own = render_result(self._plugins(), result, self._screen.width)
        self._scrollback.add(Block(partial(self._tool, call, result, own), needs=own))

    def _end_prose(self) -> None:
        self._add_prose("\n".join([*self._unsettled, self._paragraphs.take_all()]))
        self._unsettled, self._streaming = [], Latest(self._screen.refresh)
        self._continues = False

    def _add_prose(self, source: str) -> None:
        if source.strip():
            kind, continues, self._continues = self._kind, self._continues, True
            changed = transform(self._plugins(), source, _MARKDOWN[kind], self._screen.width)
            self._scrollback.add(
                Block(lambda: self._prose(transformed(changed, source), kind, continues), needs=changed)
            )

    def _prose(self, source: str, kind: str, continues: bool) -> list[Line]:
        if kind == "thinking" and self.hides_thinking:
            return [] if continues else plain(self.thinking_label() or "Thinking…", "thinkingText")
        return self.look.prose(source, _ROLES[kind])


def _text(message: Any) -> str:
    return str(message.get("summary") or text_of(message.get("content") or ""))


def _with_text(message: Any, text: str) -> Any:
    if "summary" in message:
        return {**message, "summary": text}
    return {
        **message,
        "content": [{"type": "text", "text": text}, *blocks_of(message.get("content"), "image")],
    }
