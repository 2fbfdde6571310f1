"""How each kind of message looks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from rich.console import RenderableType

from pi_host.modes.outline import call_title
from pi_host.modes.palette import Color, diff_role
from pi_host.modes.tui import drawing
from pi_host.modes.tui.drawing import markdown, text
from pi_host.modes.tui.screen import Line
from pi_sdk import text_of

FOLDED_LINES, FOLDED_DIFF_LINES, FOLDED_LINE_CHARS = 6, 40, 400
Message = Mapping[str, Any]


@dataclass
class Look:
    width: int
    expanded: bool = False
    expand_key: str = ""
    colors: Mapping[str, Color] = field(default_factory=dict)

    def prose(self, source: str, role: str = "text") -> list[Line]:
        return drawing.lines(markdown(source, role), self.width)

    def message(self, message: Message, rendered: str | None = None) -> list[Line]:
        """Any message but a reply or a tool's result. `rendered` is an extension's Markdown for it."""
        if message["role"] == "user":
            said = _text_with_images(message["content"])
            head, closed, request = said.partition("\n</skill>")
            if closed and head.startswith('<skill name="') and not self.expanded:
                said = f"/skill:{head.split(chr(34))[1]} {request.strip()}"
            mark = text("> ", "accent")
            return self._panel([mark + text(self._fold(said, 40), "userMessageText")], "userMessageBg")
        if message["role"] == "bashExecution":
            code = message.get("exitCode")
            ending = "\n(cancelled)" if message.get("cancelled") else f"\n(exit code {code})" * bool(code)
            output = self._fold(message.get("output", "").rstrip() + ending, 20, from_end=True)
            parts = [text(f"$ {message.get('command')}", "bashMode"), text(output.lstrip("\n"), "toolOutput")]
            return self._panel([part for part in parts if part], "toolPendingBg")
        labels = {"compactionSummary": "earlier messages, summarised", "branchSummary": "another branch"}
        label = labels.get(message["role"]) or message.get("customType") or message["role"]
        body = rendered or self._fold(message.get("summary") or _text_with_images(message.get("content", "")))
        heading = text(f"[{label}]", "customMessageLabel")
        return self._panel([heading, markdown(body, "customMessageText")], "customMessageBg")

    def tool(
        self, call: Message, result: Message, rendered: str | None = None, *, running: bool = False
    ) -> list[Line]:
        state = "Pending" if running else "Error" if result.get("isError") else "Success"
        mark = {"Pending": ("… ", "muted"), "Error": ("✗ ", "error"), "Success": ("✓ ", "success")}[state]
        title = text(*mark) + text(self._fold(call_title(call), 3), "toolTitle")
        body = markdown(rendered, "toolOutput") if rendered else self._outcome(call, result, state)
        return self._panel([title, body] if body else [title], f"tool{state}Bg")

    def _outcome(self, call: Message, result: Message, state: str) -> RenderableType:
        arguments, details = call.get("arguments") or {}, result.get("details")
        output = _text_with_images(result.get("content", "")).rstrip()
        if state == "Success" and isinstance(details, dict) and isinstance(details.get("diff"), str):
            rows = self._fold(details["diff"], FOLDED_DIFF_LINES).split("\n")
            return text("\n").join(text(row, diff_role(row)) for row in rows)
        if state == "Success" and call["name"] in ("read", "write"):
            shown = str(arguments.get("content", output)).rstrip()
            return drawing.code(self._fold(shown), PurePath(str(arguments.get("path"))).suffix[1:])
        return text(self._fold(output, from_end=call["name"] == "bash"), "toolOutput")

    def _fold(self, source: str, limit: int = FOLDED_LINES, *, from_end: bool = False) -> str:
        if self.expanded:
            return source
        rows = source.split("\n")
        kept = rows[-limit:] if from_end else rows[:limit]
        room = FOLDED_LINE_CHARS * max(1, limit // len(kept))
        kept = [row[:room] + "…" * (len(row) > room) for row in kept]
        more = [f"… {len(rows) - limit} more lines ({self.expand_key})"] * (len(rows) > limit)
        return "\n".join(more + kept if from_end else kept + more)

    def _panel(self, parts: list[RenderableType], background: str) -> list[Line]:
        filled = self.colors.get(background, "") != ""
        return drawing.lines(drawing.panel(parts, background), self.width, filled=filled)


def _text_with_images(content: Any) -> str:
    images = [] if isinstance(content, str) else [each for each in content if each["type"] == "image"]
    return "\n".join(filter(None, [text_of(content), *(f"[{each.get('mimeType')}]" for each in images)]))
