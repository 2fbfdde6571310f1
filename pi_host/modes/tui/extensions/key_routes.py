"""Who gets a key: a dialog, an extension's floating box, one that watches keys, or an editor."""

import asyncio
from collections.abc import Callable
from itertools import count

from prompt_toolkit.key_binding import KeyPress

from pi_host.modes.tui.display.screen import Screen
from pi_host.modes.tui.extensions.client import CTRL_C, Client, as_sent
from pi_host.modes.tui.extensions.surfaces import Surfaces
from pi_host.modes.tui.input.dialogs import Dialogs
from pi_host.plugins.plugin import Plugin

JUDGE_SECONDS = 0.05  # how long a key waits for an extension that watches them


class KeyRoutes:
    def __init__(self, screen: Screen, surfaces: Surfaces, dialogs: Dialogs) -> None:
        self._screen, self._surfaces, self._dialogs = screen, surfaces, dialogs
        # Gives keys to an extension's editor, and returns those that are the host's all the same.
        self.to_editor: Callable[[Client, list[KeyPress]], list[KeyPress]] = lambda client, presses: presses
        self._verdicts: dict[int, asyncio.Future[bool]] = {}
        self._numbers = count()
        self._held: list[KeyPress] = []
        self._offering: asyncio.Task[None] | None = None
        screen.intercept = self._intercept

    def judge_key(self, plugin: Plugin, number: int, taken: bool) -> None:
        if (client := self._surfaces.clients.get(plugin)) and client.has("keys"):
            client.is_slow = False
            if (verdict := self._verdicts.get(number)) and not verdict.done():
                verdict.set_result(taken)

    def _intercept(self, presses: list[KeyPress]) -> list[KeyPress]:
        """Keys for the editor wait a moment for the extensions that watch them, in their order."""
        if not self._offering and not self._watchers():
            return self._deliver(presses)
        self._held += presses
        self._offering = self._offering or asyncio.create_task(self._offer())
        return []

    def _deliver(self, presses: list[KeyPress]) -> list[KeyPress]:
        """Send keys to the extension that has the focus, and return those that are left for the host."""
        if self._dialogs.current or not (self._surfaces.focused or self._surfaces.editor):
            return presses
        self._screen.refresh()  # the keys may be those that take a stuck component away
        if focused := self._surfaces.focused:
            focused.press(as_sent(presses))
            return []
        editor = self._surfaces.editor
        return self.to_editor(editor, presses) if editor else presses

    def _watchers(self) -> list[Client]:
        """List who is asked first. None hears what is typed into another's dialog, which may be a secret."""
        surfaces = self._surfaces
        if self._dialogs.current or surfaces.focused:
            return []
        watching = (each for each in surfaces.clients.values() if each.has("keys") and not each.is_slow)
        return [each for each in watching if each is not surfaces.editor]  # which gets the keys anyway

    async def _offer(self) -> None:
        try:
            while presses := self._held:
                self._held = []
                if not await self._is_taken(as_sent(presses)):
                    self._screen.app.key_processor.feed_multiple(self._deliver(presses))
                    self._screen.app.key_processor.process_keys()
        finally:
            self._offering = None

    async def _is_taken(self, data: str) -> bool:
        for client in self._watchers() if data != CTRL_C else ():
            verdict = self._verdicts[number := next(self._numbers)] = asyncio.Future()
            client.post(typed={"id": number, "data": data})
            await asyncio.wait([verdict], timeout=JUDGE_SECONDS)
            del self._verdicts[number]
            client.is_slow = not verdict.done()
            if verdict.done() and verdict.result():
                return True
        return False
