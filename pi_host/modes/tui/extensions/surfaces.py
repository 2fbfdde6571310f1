"""Where extensions' components appear. They send lines when they like, so nothing here waits for one."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, HSplit, Window

from pi_host.modes.tui.display.coloured import coloured
from pi_host.modes.tui.display.floating import FloatingBox
from pi_host.modes.tui.display.lines import Line, joined
from pi_host.modes.tui.display.screen import Screen
from pi_host.modes.tui.display.scrollback import Block, Scrollback
from pi_host.modes.tui.extensions.client import Client, as_sent
from pi_host.modes.tui.input.dialogs import Dialogs, PendingAnswer
from pi_host.plugins.plugin import Plugin
from pi_sdk import PiError
from pi_sdk.components import Box

MAX_SURFACES = 64  # of one extension


class Surfaces:
    def __init__(self, screen: Screen, scrollback: Scrollback, dialogs: Dialogs) -> None:
        self._screen, self._scrollback, self._dialogs = screen, scrollback, dialogs
        self.clients: dict[Plugin, Client] = {}
        self.on_new_editor: Callable[[Client], None] = lambda client: None
        self.on_forget: Callable[[Plugin], None] = lambda plugin: None
        self._in_front: list[Client] = []  # the last to open a box or an editor comes last
        self._asking: dict[object, Client] = {}  # whose each open dialog is, by its container
        screen.app.after_render += self._tell_of_size
        screen.boxes = self._boxes
        self._size = screen.width, screen.height

    @property
    def editor(self) -> Client | None:
        """The extension whose editor stands in the place of ours."""
        return next((each for each in reversed(self._in_front) if each.has("editor")), None)

    @property
    def focused(self) -> Client | None:
        """The extension whose floating box takes the keys."""
        return next((each for each in reversed(self._in_front) if each.has_focus), None)

    def has(self, place: str) -> bool:
        return any(client.has(place) for client in self.clients.values())

    def lines(self, place: str) -> list[Line]:
        return [line for client in self.clients.values() for line in client.lines(place)]

    def text(self, place: str) -> str:
        return "".join(fragment[1] for line in self.lines(place)[-1:] for fragment in line)

    def draw(self, plugin: Plugin, key: str, place: str, lines: Sequence[str] | None) -> None:
        client = self._client(plugin)
        if lines is None:
            client.drawn.pop(key, None)
        elif len(client.drawn) >= MAX_SURFACES and key not in client.drawn:
            raise PiError(f"an extension can draw at most {MAX_SURFACES} things")
        else:
            is_new, shown = key not in client.drawn, coloured(lines, self._screen.width)
            client.drawn[key] = place, shown
            if place == "header" and is_new:
                self._scrollback.add(Block(lambda: shown))
            if place == "editor" and is_new:
                self._bring_forward(client)
                self.on_new_editor(client)
        if not client.has("dialog"):
            client.close_dialog()
        elif not client.dialog:
            client.dialog = asyncio.create_task(self._dialog(client))
        if place in ("dialog", "editor"):
            self._screen.app.invalidate()
        else:
            self._screen.refresh()

    def float(self, plugin: Plugin, boxes: list[Box], has_focus: bool) -> None:
        """Replace the boxes that an extension has floating over the screen."""
        client = self._client(plugin)
        if len(boxes) > MAX_SURFACES:
            raise PiError(f"an extension can draw at most {MAX_SURFACES} things")
        if len(boxes) > len(client.boxes):
            self._bring_forward(client)
        # Keys must not go to an editor whose text a confined package is hiding.
        may_cover_editor = has_focus or not plugin.grant
        client.boxes = [
            FloatingBox(
                box["row"],
                box["column"],
                box["width"],
                coloured(box["lines"], box["width"]),
                may_cover_editor,
            )
            for box in boxes
        ]
        client.has_focus = has_focus and bool(boxes)
        self._screen.app.invalidate()

    async def next_input(self, plugin: Plugin, width: int, height: int) -> dict[str, Any]:
        """Keys, or a size other than the one given. When nobody listens any more, what was drawn goes."""
        client = self._client(plugin)
        try:
            if (width, height) == (self._screen.width, self._screen.height):
                await client.has_news.wait()
        except asyncio.CancelledError:
            self._forget(plugin)
            raise
        news, client.news = client.news, {}
        client.has_news.clear()
        return news | {"width": self._screen.width, "height": self._screen.height}

    def nudge(self) -> None:
        """Have components drawn again, since something that they may show has changed."""
        for client in self.clients.values():
            if client.boxes or client.drawn:
                client.post()

    def clear(self) -> None:
        for plugin in list(self.clients):
            self._forget(plugin)

    def _client(self, plugin: Plugin) -> Client:
        if plugin not in self.clients:
            self.clients[plugin] = Client(plugin)
        return self.clients[plugin]

    def _bring_forward(self, client: Client) -> None:
        self._in_front = [*(each for each in self._in_front if each is not client), client]

    def _forget(self, plugin: Plugin) -> None:
        if client := self.clients.pop(plugin, None):
            client.close_dialog()
        self._in_front = [each for each in self._in_front if each is not client]
        self.on_forget(plugin)
        self._screen.refresh()

    def _boxes(self) -> list[FloatingBox]:
        """List what floats now. Nothing may cover another's question, which could then read otherwise."""
        if self._dialogs.current:
            has_keys = self._asking.get(self._dialogs.current)
            boxes = list(has_keys.boxes) if has_keys else []
        else:
            has_keys, boxes = self.focused, [box for client in self._in_front for box in client.boxes]
        if has_keys and has_keys.has_focus and has_keys.plugin.grant:
            boxes.append(
                FloatingBox(self._screen.height - 1, 0, self._screen.width, [has_keys.notice()], True)
            )
        return boxes

    async def _dialog(self, client: Client) -> None:
        keys = KeyBindings()

        @keys.add(Keys.Any, eager=True)
        def pass_on(event: KeyPressEvent) -> None:
            client.press(as_sent(event.key_sequence))

        control = FormattedTextControl(
            lambda: joined(client.lines("dialog")), focusable=True, key_bindings=keys, show_cursor=False
        )
        notice = [Window(FormattedTextControl(client.notice()), height=1)] if client.plugin.grant else []
        dialog = HSplit([*notice, Window(control, dont_extend_height=True)])
        self._asking[dialog] = client
        try:
            if self._screen.app.is_running:
                await self._dialogs.show(dialog, PendingAnswer())
        finally:
            del self._asking[dialog]

    def _tell_of_size(self, app: object) -> None:
        if self._size != (size := (self._screen.width, self._screen.height)):
            self._size = size
            for client in self.clients.values():
                client.post()
