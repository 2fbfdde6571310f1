"""How each kind of message looks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from pi_common.colors import Color
from pi_host.modes.calls import Message, call_title, long_arguments, shell_faults, time_taken
from pi_host.modes.diffs import diff_of, diff_rows
from pi_host.modes.outline import ENDINGS
from pi_host.modes.tui.conversation import drawing
from pi_host.modes.tui.conversation.drawing import markdown, text
from pi_host.modes.tui.display.coloured import coloured
from pi_host.modes.tui.display.images import image_lines
from pi_host.modes.tui.display.lines import Line
from pi_sdk.messages import blocks_of, text_of
from pi_sdk.text import plain_output

FOLDED_LINES, FOLDED_DIFF_LINES, FOLDED_LINE_CHARS, ARRIVING_LINES = 6, 40, 400, 10
_MARKS = {"Pending": ("… ", "muted"), "Error": ("✗ ", "error"), "Success": ("✓ ", "success")}


@dataclass
class Look:
    width: int
    expanded: bool = False
    expand_key: str = ""
    colors: Mapping[str, Color] = field(default_factory=dict)
    image_protocol: str | None = None
    image_room: tuple[int, int] = (0, 0)  # in columns and rows

    def prose(self, source: str, role: str = "text") -> list[Line]:
        return drawing.lines(markdown(source, role), self.width)

    def reply(self, reply: Message) -> list[Line]:
        """All of one at once, but for its calls."""
        roles = {"text": "text", "thinking": "thinkingText"}
        parts = [
            self.prose(each[kind], roles[kind])
            for each in reply["content"]
            if (kind := each["type"]) in roles
        ]
        if ending := ENDINGS.get(reply.get("stopReason", "")):
            why = reply.get("errorMessage") if reply["stopReason"] == "error" else None
            parts.append(
                drawing.lines(text(f"error: {why}", "error") if why else text(ending, "warning"), self.width)
            )
        return [line for part in parts if part for line in (*part, [])][:-1]

    def message(self, message: Message, rendered: str = "") -> list[Line]:
        """Any message but a reply or a tool's result. `rendered` is an extension's Markdown for it."""
        if message["role"] == "user":
            said = _text_with_images(message["content"])
            head, closed, request = said.partition("\n</skill>")
            if closed and head.startswith('<skill name="') and not self.expanded:
                said = f"/skill:{head.split(chr(34))[1]} {request.strip()}"
            line = text("> ", "accent") + text(self._fold(said, 40), "userMessageText")
            return self._panel([line], "userMessageBg") + self._images(message)
        if message["role"] == "bashExecution":
            title = text(f"$ {message.get('command')}", "bashMode") + _note(time_taken(message))
            output = self._fold(plain_output(message.get("output", "")).rstrip(), 20, from_end=True)
            faults = [text(f"({fault})", "warning") for fault in shell_faults(message)]
            return self._panel([title, text(output.lstrip("\n"), "toolOutput"), *faults], "toolPendingBg")
        labels = {"compactionSummary": "earlier messages, summarised", "branchSummary": "another branch"}
        label = labels.get(message["role"]) or message.get("customType") or message["role"]
        body = rendered or self._fold(message.get("summary") or _text_with_images(message.get("content", "")))
        parts = [text(f"[{label}]", "customMessageLabel"), markdown(body, "customMessageText")]
        return self._panel(parts, "customMessageBg") + self._images(message)

    def proposal(self, source: str) -> list[Line]:
        """What a tool shows of a call before it runs. It is never folded, since it may be up for approval."""
        return self._panel([markdown(source, "customMessageText")], "customMessageBg")

    def arriving(self, call: Message) -> list[Line]:
        """A call that is still being written: its title so far, and the end of its longest argument."""
        written = str(call["arguments"].get("content", "")) if call["name"] == "write" else ""
        diff = diff_of(call, {})
        source = written or diff or max(long_arguments(call).values(), key=len, default="")
        rows = source.rstrip("\n").rsplit("\n", ARRIVING_LINES)[-ARRIVING_LINES:]
        end = "\n".join(row[: self.width * 2] for row in rows)
        count = source.rstrip("\n").count("\n") + 1
        title = self._title(call_title(call), "Pending") + _note(f"{count} lines so far" * (count > 1))
        return self._panel(
            [title, _diff(end) if diff else drawing.code(end, _language(call))], "toolPendingBg"
        )

    def tool(
        self,
        call: Message,
        result: Message,
        header: str = "",
        rendered: str = "",
        *,
        running: bool = False,
        drawn: tuple[list[str] | None, list[str] | None] = (None, None),
    ) -> list[Line]:
        """An extension makes `header` and `rendered` of the call and its result, or has `drawn` them."""
        state = "Pending" if running else "Error" if result.get("isError") else "Success"
        if drawn != (None, None):
            return self._drawn_tool(call, result, state, *drawn) + ([] if running else self._images(result))
        words = f"{call['name']} {header}" if header else call_title(call, None if running else result)
        parts: list[RenderableType] = [self._title(words, state) + _note(time_taken(result))]
        if self.expanded and not header:
            parts += [
                text(f"{name}: ", "dim") + text(value, "muted")
                for name, value in long_arguments(call).items()
            ]
        if rendered:
            parts.append(markdown(self._fold(rendered, FOLDED_DIFF_LINES), "toolOutput"))
        else:
            parts += self._outcome(call, result, state)
        return self._panel(parts, f"tool{state}Bg") + ([] if running else self._images(result))

    def _drawn_tool(
        self, call: Message, result: Message, state: str, top: list[str] | None, rest: list[str] | None
    ) -> list[Line]:
        title = drawing.lines(self._title(call_title(call), state), self.width)
        if top:
            first, *more = coloured(top, self.width - 2)
            mark, role = _MARKS[state]
            title = [[(f"class:{role}", mark), *first], *_indented(more)]
        if rest is not None:
            return title + _indented(coloured(rest, self.width - 2))
        outcome = filter(None, self._outcome(call, result, state))
        return title + _indented([line for part in outcome for line in drawing.lines(part, self.width - 2)])

    def _title(self, words: str, state: str) -> Text:
        return text(*_MARKS[state]) + text(self._fold(words, 3), "toolTitle")

    def _outcome(self, call: Message, result: Message, state: str) -> list[Text]:
        output = plain_output(_text_with_images(result.get("content", ""))).rstrip()
        said = text(self._fold(output, from_end=call["name"] == "bash"), "toolOutput")
        if state == "Error" and not self.expanded:
            return [said]
        if diff := diff_of(call, result):
            change = _diff(self._fold(diff, FOLDED_DIFF_LINES))
        elif call["name"] == "write" and "content" in (arguments := call.get("arguments") or {}):
            change = drawing.code(self._fold(str(arguments["content"]).rstrip()), _language(call))
        elif call["name"] == "read" and state == "Success":
            change = drawing.code(self._fold(output), _language(call))
        else:
            return [said]
        return [change] if state == "Success" else [change, said]

    def _fold(self, source: str, limit: int = FOLDED_LINES, *, from_end: bool = False) -> str:
        if self.expanded:
            return source
        rows = source.split("\n")
        kept = rows[-limit:] if from_end else rows[:limit]
        room = (FOLDED_LINE_CHARS if limit > FOLDED_LINES else 2 * self.width) * max(1, limit // len(kept))
        kept = [row[:room] + "…" * (len(row) > room) for row in kept]
        more = [f"… {len(rows) - limit} more lines ({self.expand_key})"] * (len(rows) > limit)
        return "\n".join(more + kept if from_end else kept + more)

    def _panel(self, parts: list[RenderableType], background: str) -> list[Line]:
        filled = self.colors.get(background, "") != ""
        return drawing.lines(drawing.panel(list(filter(None, parts)), background), self.width, filled=filled)

    def _images(self, message: Message) -> list[Line]:
        if not (protocol := self.image_protocol):
            return []
        images = blocks_of(message.get("content"), "image")
        return [line for each in images for line in image_lines(each["data"], protocol, *self.image_room)]


def _indented(lines: list[Line]) -> list[Line]:
    return [[("", "  "), *line] for line in lines]


def _diff(source: str) -> Text:
    def row(role: str, pieces: list[tuple[str, bool]]) -> Text:
        return Text("", drawing.role(role)).join(
            text(piece, "changed" if changed else role) for piece, changed in pieces
        )

    return Text("\n").join(row(*each) for each in diff_rows(source))


def _note(words: str) -> Text:
    return text(f" · {words}" * bool(words), "dim")


def _language(call: Message) -> str:
    return PurePath(str((call.get("arguments") or {}).get("path"))).suffix[1:]


def _text_with_images(content: Any) -> str:
    marks = (f"[{each.get('mimeType')}]" for each in blocks_of(content, "image"))
    return "\n".join(filter(None, [text_of(content), *marks]))
