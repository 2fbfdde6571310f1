"""Giving the terminal to an extension for a while, so that it can run a program there."""

import asyncio
import os
import re

from pi_host.modes.tui.display.screen import Screen
from pi_host.plugins.plugin import Plugin
from pi_sdk import PiError

# A title, a notification, progress or the clipboard, but no question, whose answer would come in as keys.
_SIGNAL = re.compile(r"\x1b\](?:0|2|9|99|777|52);[^\x00-\x1f\x7f-\x9f]*(?<!\?)(?:\x07|\x1b\\)")
_ANY_COMMAND = re.compile(r"\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x07")


class Lending:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._loans: dict[Plugin, asyncio.Task[None]] = {}

    async def lend_terminal(self, plugin: Plugin) -> str:
        """Stop drawing and reading keys, and return the path of the terminal's device."""
        if self._screen.is_handed_over:
            raise PiError("another program has the terminal")
        path, is_lent = os.ttyname(0), asyncio.Event()

        async def loan() -> None:
            async with self._screen.handed_over():
                is_lent.set()
                await asyncio.Future()

        self._loans[plugin] = asyncio.create_task(loan())
        await is_lent.wait()
        return path

    def return_terminal(self, plugin: Plugin) -> None:
        if loan := self._loans.pop(plugin, None):
            loan.cancel()

    def take_back(self) -> list[Plugin]:
        """End any loan, and list who had one."""
        borrowers = list(self._loans)
        for plugin in borrowers:
            self.return_terminal(plugin)
        return borrowers

    def signal_terminal(self, plugin: Plugin, text: str) -> None:
        found = _ANY_COMMAND.findall(text)
        self._screen.send("".join(each for each in found if each == "\x07" or _SIGNAL.fullmatch(each)))
