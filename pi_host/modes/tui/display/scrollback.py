"""What has been shown, as blocks that can be drawn again in another width, theme or state of folding."""

import asyncio
import re
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from pi_host.modes.tui.display.lines import Line, plain
from pi_host.modes.tui.display.screen import Screen

KEPT_BLOCKS = 500
_SHELL_ADVICE = re.compile(r"`pi (?:auth (log(?:in|out)[^`]*)|--list-(model)s)`")


class Block(NamedTuple):
    draw: Callable[[], list[Line]]
    starts_exchange: bool = False
    needs: asyncio.Future[Any] | None = None  # later blocks wait behind it, to keep their order


class Scrollback:
    def __init__(self, screen: Screen) -> None:
        self.may_clear = True
        self._screen = screen
        self._shown: deque[Block] = deque(maxlen=KEPT_BLOCKS)
        self._waiting: deque[Block] = deque()
        self._was_cleared = False  # so that it holds nothing of other programs
        screen.on_resize = self._resized

    def add(self, block: Block) -> None:
        self._waiting.append(block)
        self._screen.refresh()
        if block.needs:
            block.needs.add_done_callback(lambda _: self._screen.refresh())

    def say(self, text: str, role: str = "muted") -> None:
        if role in ("error", "warning") and "/login" not in text:  # then it is worded for a shell
            text = _SHELL_ADVICE.sub(lambda advice: f"/{advice[1] or advice[2]}", text)
        self.add(Block(lambda: plain(text, role, self._screen.width)))

    def take(self) -> list[Line]:
        lines: list[Line] = []
        while self._waiting and not (self._waiting[0].needs and not self._waiting[0].needs.done()):
            self._shown.append(block := self._waiting.popleft())
            if shown := drawn(block.draw):
                lines += [*shown, []]
        return lines

    def redraw(self, *, whole_exchange: bool = False) -> None:
        """Draw a screenful again and, if asked, all that has followed the user's last message."""
        room = self._screen.height
        whole_exchange &= any(block.starts_exchange for block in self._shown)
        while self._shown and (room > 0 or whole_exchange):
            self._waiting.appendleft(block := self._shown.pop())
            room -= len(drawn(block.draw)) + 1
            whole_exchange &= not block.starts_exchange
        self._screen.wipe()

    def restyle(self, *, whole_exchange: bool = False) -> None:
        """Draw again for an extension. Before the first message that would only clear the user's screen."""
        if any(block.starts_exchange for block in self._shown):
            self.redraw(whole_exchange=whole_exchange)

    def forget(self) -> None:
        self._shown.clear()

    def _resized(self, narrowed: bool) -> None:
        """A terminal breaks the lines that no longer fit, and its scrollback can only be cleared whole."""
        if self.may_clear and (narrowed or self._was_cleared):
            self._waiting.extendleft(reversed(self._shown))
            if len(self._shown) == KEPT_BLOCKS:
                self._waiting.appendleft(Block(lambda: plain("/transcript has what came before.", "muted")))
            self._shown.clear()
            self._screen.wipe(scrollback=True)
            self._was_cleared = True
        elif narrowed:
            self.redraw()


def drawn(draw: Callable[[], list[Line]]) -> list[Line]:
    try:
        return draw()
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):  # sessions hold anything
        return plain("(a message that cannot be shown)", "dim")
