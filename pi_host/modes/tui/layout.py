"""The live area, from top to bottom: what is under way, the editor or a dialog, and the footer."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from prompt_toolkit.application import get_app
from prompt_toolkit.layout import DynamicContainer, HSplit, UIContent, UIControl, Window

from pi_host.modes.tui.screen import Line, one_line, plain

if TYPE_CHECKING:
    from pi_host.modes.tui.terminal import Terminal

MAX_WIDGET_LINES = 10


def live_area(terminal: Terminal) -> HSplit:
    view, editor, screen = terminal.view, terminal.editor, terminal.screen

    def border() -> str:
        level = f"thinking{terminal.agent.thinking_level}"
        return f"class:{'bashMode' if editor.buffer.text.startswith('!') else level}"

    return HSplit(
        [
            _shown(lambda: _under_way(terminal)),
            Window(char="─", height=1, style=border),
            DynamicContainer(lambda: view.dialogs.current or editor.window),
            Window(char="─", height=1, style=border),
            _shown(lambda: editor.menu(terminal.settings.get("autocompleteMaxVisible", 5))),
            _shown(lambda: terminal.status.footer(screen.width, list(view.statuses.values()))),
        ]
    )


class _Lines(UIControl):
    """Takes no room while it has no lines, and shows the last when there are too many."""

    def __init__(self, lines: Callable[[], list[Line]]) -> None:
        self._make = lines
        self._lines: list[Line] = []
        self._frame = -1

    def preferred_height(self, *room: Any) -> int:
        if self._frame != get_app().render_counter:
            self._frame, self._lines = get_app().render_counter, self._make()
        return len(self._lines)

    def create_content(self, width: int, height: int) -> UIContent:
        shown = self._lines[-height:]
        return UIContent(shown.__getitem__, len(shown), show_cursor=False)


def _shown(lines: Callable[[], list[Line]]) -> Window:
    return Window(_Lines(lines), dont_extend_height=True)


def _under_way(terminal: Terminal) -> list[Line]:
    agent, keymap = terminal.agent, terminal.view.dialogs.keymap
    lines: list[Line] = []
    for block in terminal.transcript.live(terminal.screen.height):
        lines += [*block, []] * bool(block)
    if terminal.shell:
        lines += [*terminal.view.scrollback.look.message(terminal.shell), []]
    for lane, texts in agent.inbox.texts().items():
        label = "Steering" if lane == "steering" else "Follow-up"
        lines += [[("class:muted", f"{label}: {one_line(text)}")] for text in texts]
    if agent.inbox:
        lines += plain(f"{keymap.name('app.message.dequeue')} takes them back", "dim")
    if agent.is_busy or terminal.shell:
        lines.append(terminal.status.activity(keymap.name("app.interrupt")))
    for widget in terminal.view.widgets.values():
        lines += plain("\n".join(widget))[:MAX_WIDGET_LINES]
    return lines
