"""What has been shown, as blocks that can be drawn again in another width, theme or state of folding."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pi_host.modes.palette import Color
from pi_host.modes.tui.screen import Line, Screen, plain

if TYPE_CHECKING:
    from pi_host.modes.tui.blocks import Look

KEPT_BLOCKS = 400


class Block(NamedTuple):
    draw: Callable[[], list[Line]]
    starts_exchange: bool = False
    needs: asyncio.Future[Any] | None = None  # later blocks wait behind it, to keep their order


class Scrollback:
    def __init__(self, screen: Screen) -> None:
        self.expanded, self.expand_key = False, ""
        self.colors: Mapping[str, Color] = {}
        self._screen = screen
        self._shown: deque[Block] = deque(maxlen=KEPT_BLOCKS)
        self._waiting: deque[Block] = deque()

    @property
    def look(self) -> Look:
        from pi_host.modes.tui.blocks import Look  # with it comes Rich, which start-up does without

        return Look(self._screen.width, self.expanded, self.expand_key, self.colors)

    def add(self, block: Block) -> None:
        self._waiting.append(block)
        self._screen.refresh()
        if block.needs:
            block.needs.add_done_callback(lambda _: self._screen.refresh())

    def say(self, text: str, role: str = "muted") -> None:
        self.add(Block(lambda: plain(text, role)))

    def take(self) -> list[Line]:
        lines: list[Line] = []
        while self._waiting and not (self._waiting[0].needs and not self._waiting[0].needs.done()):
            self._shown.append(block := self._waiting.popleft())
            if drawn := _drawn(block):
                lines += [*drawn, []]
        return lines

    def redraw(self, *, whole_exchange: bool = False) -> None:
        """Draw a screenful again and, if asked, all that has followed the user's last message."""
        room = self._screen.height
        whole_exchange &= any(block.starts_exchange for block in self._shown)
        while self._shown and (room > 0 or whole_exchange):
            self._waiting.appendleft(block := self._shown.pop())
            room -= len(_drawn(block)) + 1
            whole_exchange &= not block.starts_exchange
        self._screen.wipe()

    def forget(self) -> None:
        self._shown.clear()


def _drawn(block: Block) -> list[Line]:
    try:
        return block.draw()
    except (LookupError, TypeError, AttributeError):  # sessions hold whatever other programs put there
        return plain("(a message that cannot be shown)", "dim")
