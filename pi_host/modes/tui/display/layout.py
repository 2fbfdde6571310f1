"""The live area, from top to bottom: what is under way, the editor or a dialog, and the footer."""

from collections.abc import Callable
from typing import Any

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition
from prompt_toolkit.layout import (
    AnyContainer,
    ConditionalContainer,
    Dimension,
    DynamicContainer,
    HSplit,
    UIContent,
    UIControl,
    Window,
)

from pi_host.modes.tui.display.lines import Line

Lines = Callable[[], list[Line]]


def live_area(
    above: Lines,
    middle: Callable[[], AnyContainer],
    below: Lines,
    border_role: Callable[[], str],
    stand_in: Callable[[], list[Line] | None],
    is_asking: Callable[[], bool],
) -> HSplit:
    """`stand_in` gives the lines to show in place of the middle and its borders, if there are any."""

    def border() -> Window:
        return Window(char="─", height=1, style=lambda: f"class:{border_role()}")

    frame = _Frame([border(), DynamicContainer(middle), border()], is_asking)
    framed = ConditionalContainer(frame, Condition(lambda: stand_in() is None))
    return HSplit([window_of(above), framed, window_of(lambda: stand_in() or []), window_of(below)])


def window_of(lines: Lines) -> Window:
    """It takes no room while it has no lines, and shows the last when there are too many."""
    return Window(_Lines(lines), dont_extend_height=True)


class _Frame(HSplit):
    """While it holds a question it gets its rows first, so that no tall widget can cut the question short."""

    def __init__(self, parts: list[AnyContainer], is_asking: Callable[[], bool]) -> None:
        super().__init__(parts)
        self._is_asking = is_asking

    def preferred_height(self, width: int, max_available_height: int) -> Dimension:
        usual = super().preferred_height(width, max_available_height)
        if not self._is_asking():
            return usual
        least = max(usual.min, min(usual.preferred, max_available_height))
        return Dimension(min=least, max=usual.max, preferred=usual.preferred)


class _Lines(UIControl):
    def __init__(self, lines: Lines) -> None:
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
