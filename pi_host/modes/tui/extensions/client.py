"""One extension as the terminal knows it: what it has drawn, and what it has yet to hear."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from pi_host.modes.tui.display.floating import FloatingBox
from pi_host.modes.tui.display.lines import Line, one_line
from pi_host.plugins.plugin import Plugin

CTRL_C = "\x03"
WAY_OUT = CTRL_C * 3


@dataclass(eq=False)
class Client:
    plugin: Plugin
    drawn: dict[str, tuple[str, list[Line]]] = field(default_factory=dict)  # by key: the place and the lines
    boxes: list[FloatingBox] = field(default_factory=list)
    has_focus: bool = False  # one of its boxes takes the keys
    news: dict[str, Any] = field(default_factory=dict)
    has_news: asyncio.Event = field(default_factory=asyncio.Event)
    dialog: asyncio.Task[Any] | None = None
    is_slow: bool = False  # it has yet to judge a key that went on without it
    last_keys: str = ""

    def has(self, place: str) -> bool:
        return any(where == place for where, _ in self.drawn.values())

    def lines(self, place: str) -> list[Line]:
        return [line for where, lines in self.drawn.values() if where == place for line in lines]

    def notice(self) -> Line:
        """Say who has the keys. A confined package could otherwise pass for the editor, or for a question."""
        name = one_line(self.plugin.owner.name)
        return [("reverse", f" Your keys go to {name}. To leave, press ctrl+c three times. ")]

    def post(self, **news: Any) -> None:
        self.news |= news
        self.has_news.set()

    def press(self, data: str) -> None:
        """Send it keys. Three presses of ctrl+c take away what was given them, in case that is stuck."""
        self.post(keys=self.news.get("keys", "") + data)
        self.last_keys = (self.last_keys + data)[-len(WAY_OUT) :]
        if self.last_keys != WAY_OUT:
            return
        stuck = "dialog" if self.has_focus or self.has("dialog") else "editor"
        self.drawn = {key: each for key, each in self.drawn.items() if each[0] != stuck}
        self.boxes, self.has_focus, self.last_keys = [], False, ""
        self.close_dialog()
        self.post(dismissed=stuck)

    def close_dialog(self) -> None:
        if self.dialog:
            self.dialog.cancel()
            self.dialog = None


def as_sent(presses: list[KeyPress]) -> str:
    """Return keys as the terminal sent them."""
    return "".join(
        f"\x1b[200~{press.data}\x1b[201~" if press.key == Keys.BracketedPaste else press.data
        for press in presses
    )
