"""Where extensions' components appear. They send lines when they like, so nothing here waits for one."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, HSplit, Window

from pi_host.modes.tui.display.coloured import coloured
from pi_host.modes.tui.display.lines import Line, joined
from pi_host.modes.tui.display.screen import Screen
from pi_host.modes.tui.display.scrollback import Block, Scrollback
from pi_host.modes.tui.input.dialogs import Dialogs, PendingAnswer
from pi_sdk import PiError

MAX_SURFACES = 64  # of one extension
JUDGE_SECONDS = 0.05  # how long a key waits for an extension that watches them
_WAY_OUT = "\x03" * 3


@dataclass
class _Client:
    """One extension."""

    drawn: dict[str, tuple[str, list[Line]]] = field(default_factory=dict)
    news: dict[str, Any] = field(default_factory=dict)
    has_news: asyncio.Event = field(default_factory=asyncio.Event)
    dialog: asyncio.Task[Any] | None = None
    is_slow: bool = False  # it has yet to judge a key that went on without it

    def has(self, place: str) -> bool:
        return any(where == place for where, _ in self.drawn.values())

    def post(self, **news: Any) -> None:
        self.news |= news
        self.has_news.set()


class Surfaces:
    def __init__(self, screen: Screen, scrollback: Scrollback, dialogs: Dialogs) -> None:
        self._screen, self._scrollback, self._dialogs = screen, scrollback, dialogs
        self._clients: dict[Hashable, _Client] = {}
        self._verdicts: dict[int, asyncio.Future[bool]] = {}
        self._numbers = count()
        self._held: list[KeyPress] = []
        self._offering: asyncio.Task[None] | None = None
        screen.app.after_render += self._tell_of_size
        screen.intercept = self._intercept
        self._size = screen.width, screen.height

    def lines(self, place: str) -> list[Line]:
        drawn = (each for client in self._clients.values() for each in client.drawn.values())
        return [line for where, lines in drawn if where == place for line in lines]

    def text(self, place: str) -> str:
        return "".join(fragment[1] for line in self.lines(place)[-1:] for fragment in line)

    def draw(self, owner: Hashable, key: str, place: str, lines: Sequence[str] | None) -> None:
        client = self._clients.setdefault(owner, _Client())
        if lines is None:
            client.drawn.pop(key, None)
        elif len(client.drawn) >= MAX_SURFACES and key not in client.drawn:
            raise PiError(f"an extension can draw at most {MAX_SURFACES} things")
        else:
            is_new, shown = key not in client.drawn, coloured(lines, self._screen.width)
            client.drawn[key] = place, shown
            if place == "header" and is_new:
                self._scrollback.add(Block(lambda: shown))
        is_asking = client.has("dialog")
        if is_asking and not client.dialog:
            client.dialog = asyncio.create_task(self._dialog(client))
        elif client.dialog and not is_asking:
            client.dialog.cancel()
            client.dialog = None
        self._screen.app.invalidate() if place == "dialog" else self._screen.refresh()

    async def next_input(self, owner: Hashable, width: int, height: int) -> dict[str, Any]:
        """Keys, or a size other than the one given. When nobody listens any more, what was drawn goes."""
        client = self._clients.setdefault(owner, _Client())
        try:
            if (width, height) == (self._screen.width, self._screen.height):
                await client.has_news.wait()
        except asyncio.CancelledError:
            self._forget(owner)
            raise
        news, client.news = client.news, {}
        client.has_news.clear()
        return news | {"width": self._screen.width, "height": self._screen.height}

    def judge_key(self, owner: Hashable, number: int, taken: bool) -> None:
        if (client := self._clients.get(owner)) and client.has("keys"):
            client.is_slow = False
            if (verdict := self._verdicts.get(number)) and not verdict.done():
                verdict.set_result(taken)

    def clear(self) -> None:
        for owner in list(self._clients):
            self._forget(owner)

    def _forget(self, owner: Hashable) -> None:
        if (client := self._clients.pop(owner, None)) and client.dialog:
            client.dialog.cancel()
        self._screen.refresh()

    async def _dialog(self, client: _Client) -> None:
        keys, answer, last = KeyBindings(), PendingAnswer(), ""

        @keys.add(Keys.Any, eager=True)
        def pass_on(event: KeyPressEvent) -> None:
            nonlocal last
            client.post(keys=client.news.get("keys", "") + _as_sent(event.key_sequence[0]))
            if (last := (last + event.data)[-len(_WAY_OUT) :]) == _WAY_OUT:
                client.drawn = {key: each for key, each in client.drawn.items() if each[0] != "dialog"}
                client.post(dismissed=True)
                client.dialog = None
                answer(None)

        def text() -> Line:
            return joined(next((lines for place, lines in client.drawn.values() if place == "dialog"), []))

        control = FormattedTextControl(text, focusable=True, key_bindings=keys, show_cursor=False)
        if self._screen.app.is_running:
            await self._dialogs.show(HSplit([Window(control, dont_extend_height=True)]), answer)

    def _intercept(self, presses: list[KeyPress]) -> list[KeyPress]:
        """Keys for the editor wait a moment for the extensions that watch them, in their order."""
        if not self._offering and (self._dialogs.current or not self._watchers()):
            return presses
        self._held += presses
        self._offering = self._offering or asyncio.create_task(self._offer())
        return []

    def _watchers(self) -> list[_Client]:
        return [each for each in self._clients.values() if each.has("keys") and not each.is_slow]

    async def _offer(self) -> None:
        try:
            while presses := self._held:
                self._held = []
                if not await self._is_taken("".join(map(_as_sent, presses))):
                    self._screen.app.key_processor.feed_multiple(presses)
                    self._screen.app.key_processor.process_keys()
        finally:
            self._offering = None

    async def _is_taken(self, data: str) -> bool:
        for client in self._watchers() if data != _WAY_OUT[0] else ():
            verdict = self._verdicts[number := next(self._numbers)] = asyncio.Future()
            client.post(typed={"id": number, "data": data})
            await asyncio.wait([verdict], timeout=JUDGE_SECONDS)
            del self._verdicts[number]
            client.is_slow = not verdict.done()
            if verdict.done() and verdict.result():
                return True
        return False

    def _tell_of_size(self, app: object) -> None:
        if self._size != (size := (self._screen.width, self._screen.height)):
            self._size = size
            for client in self._clients.values():
                client.post()


def _as_sent(press: KeyPress) -> str:
    return f"\x1b[200~{press.data}\x1b[201~" if press.key == Keys.BracketedPaste else press.data
