"""The host's question about a denial. A package chooses its moment, so it is wary of keys."""

import asyncio
from collections.abc import Callable
from functools import partial

from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, HSplit, Window

from pi_host.modes.tui.display.lines import Line, joined, plain
from pi_host.modes.tui.display.screen import Screen
from pi_host.modes.tui.input.dialogs import Dialogs, PendingAnswer
from pi_host.modes.tui.input.menu import Menu, Row
from pi_host.security.asking.question import Answer, Question

QUIET_SECONDS = 0.6
_BANNER = " pi-host asks: allow a confined package more? "


class _Readiness:
    """Keys count only once the question has been on the screen for a moment in which none was pressed."""

    def __init__(self, screen: Screen) -> None:
        self.is_ready = False
        self._screen = screen
        self._timer: asyncio.TimerHandle | None = None

    def drawn(self) -> None:
        if not self._timer:
            self.wait_again()

    def wait_again(self) -> None:
        self.is_ready = False
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._become_ready)

    def _become_ready(self) -> None:
        self.is_ready = True
        self._screen.app.invalidate()


async def ask_permission(question: Question, dialogs: Dialogs, screen: Screen) -> Answer:
    """Ask in front of any other dialog. It opens on No, and only the arrow keys lead away from that."""
    keys, answer, readiness = KeyBindings(), PendingAnswer(), _Readiness(screen)
    menu = Menu([Row(label, value) for label, value in question.options.items()], "no", lambda value: None)

    def if_ready(action: Callable[[], object], event: object) -> None:
        if readiness.is_ready:
            action()
        else:
            readiness.wait_again()

    actions: dict[str, Callable[[], object]] = {
        "up": partial(menu.move, -1),
        "down": partial(menu.move, 1),
        "confirm": lambda: answer(menu.value),
        "cancel": lambda: answer("no"),
    }
    for name, action in actions.items():
        dialogs.keymap.bind(keys, f"tui.select.{name}", partial(if_ready, action))
    for other in (Keys.Any, Keys.BracketedPaste):
        keys.add(other)(lambda event: readiness.wait_again())

    def lines() -> list[Line]:
        readiness.drawn()
        hint = dialogs.keymap.hint({"tui.select.confirm": "choose", "tui.select.cancel": "no"})
        return [
            [("class:warning reverse", _BANNER)],
            *plain(question.text, "strong", screen.width),
            *menu.lines(screen.width, len(menu.rows)),
            *plain(hint if readiness.is_ready else "One moment…", "dim"),
        ]

    control = FormattedTextControl(
        lambda: joined(lines()), focusable=True, key_bindings=keys, show_cursor=False
    )
    chosen: Answer = await dialogs.interrupt(HSplit([Window(control, dont_extend_height=True)]), answer)
    return chosen
