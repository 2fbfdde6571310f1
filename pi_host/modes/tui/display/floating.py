"""Boxes that float over the conversation. The scrollback cannot be drawn on, so its end is drawn again."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from prompt_toolkit.layout import (
    AnyContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    UIContent,
    UIControl,
    Window,
)
from prompt_toolkit.layout.mouse_handlers import MouseHandlers
from prompt_toolkit.layout.screen import Screen as Cells
from prompt_toolkit.layout.screen import WritePosition

from pi_host.modes.tui.display.lines import Line, joined

_ON_TOP = 1000  # a z-index above every window's


class FloatingBox(NamedTuple):
    row: int
    column: int
    width: int
    lines: list[Line]
    may_cover_editor: bool


class Floating(HSplit):
    """The live area, with `behind` above it and `boxes` over both."""

    def __init__(
        self,
        live_area: AnyContainer,
        behind: Callable[[], Sequence[Line]],
        boxes: Callable[[], list[FloatingBox]],
        hides_cursor: Callable[[], bool],
    ) -> None:
        backdrop = Window(_Backdrop(behind), height=lambda: Dimension(preferred=0, max=len(behind())))
        super().__init__([backdrop, live_area])
        self._backdrop = backdrop
        self._boxes, self._hides_cursor = boxes, hides_cursor

    def write_to_screen(self, screen: Cells, mouse_handlers: MouseHandlers, *where: Any, **more: Any) -> None:
        super().write_to_screen(screen, mouse_handlers, *where, **more)
        room = where[0] if where else more["write_position"]
        screen.draw_with_z_index(_ON_TOP, partial(self._draw_boxes, screen, mouse_handlers, room))

    def _draw_boxes(self, screen: Cells, mouse_handlers: MouseHandlers, room: WritePosition) -> None:
        backdrop = screen.visible_windows_to_write_positions.get(self._backdrop)
        rows_behind = backdrop.height if backdrop else 0
        for box in self._boxes():
            rows = room.height if box.may_cover_editor else rows_behind
            width, height = min(box.width, room.width - box.column), min(len(box.lines), rows - box.row)
            if min(box.row, box.column) >= 0 and min(width, height) > 0:
                window = Window(FormattedTextControl(joined(box.lines)))
                place = WritePosition(box.column, box.row, width, height)
                window.write_to_screen(screen, mouse_handlers, place, "", True, None)
        if self._hides_cursor():
            screen.show_cursor = False


class _Backdrop(UIControl):
    def __init__(self, lines: Callable[[], Sequence[Line]]) -> None:
        self._lines = lines

    def create_content(self, width: int, height: int) -> UIContent:
        shown = [
            [fragment for fragment in line if "[ZeroWidthEscape]" not in fragment[0]]  # which draws an image
            for line in list(self._lines())[-height:]
        ]
        return UIContent(shown.__getitem__, len(shown), show_cursor=False)
