"""The terminal itself: a live area at the bottom, with finished lines printed above it."""

import asyncio
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, cast

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout import AnyContainer, Layout
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.renderer import print_formatted_text
from prompt_toolkit.styles import DynamicStyle, Style

from pi_host.modes.tui.colors import color_depth
from pi_sdk.text import printable

Line = StyleAndTextTuples
FRAME_SECONDS = 1 / 15
_REPORT_CHORDS, _STOP_REPORTING = "\x1b[>4;1m", "\x1b[>4m"  # xterm's modifyOtherKeys, for shift+enter
_HOLD_FRAME, _SHOW_FRAME = "\x1b[?2026h", "\x1b[?2026l"


class _Output(Vt100_Output):
    """A frame leaves in one piece, so that nobody sees the editor erased and not yet drawn."""

    in_frame = False

    def flush(self) -> None:
        if not self.in_frame:
            super().flush()


class Screen:
    def __init__(self) -> None:
        self.style = Style([])
        self.finished: Callable[[], list[Line]] = list  # asked before each frame for lines to print
        self.on_resize: Callable[[], None] = lambda: None
        self.is_handed_over = False
        self.output = cast(_Output, _Output.from_pty(sys.stdout, os.environ.get("TERM")))
        self.output.enable_cpr = False
        self.app: Application[None] = Application(
            style=DynamicStyle(lambda: self.style),
            include_default_pygments_style=False,
            color_depth=color_depth(),
            output=self.output,
            erase_when_done=True,
            terminal_size_polling_interval=None,
            before_render=self._before_frame,
            after_render=self._after_frame,
        )
        self.app.ttimeoutlen = self.app.timeoutlen = 0.03  # how long Escape waits to be a part of something
        self.height, self.width = self.output.get_size()
        self._frames: dict[float, asyncio.TimerHandle] = {}
        self._wipe = False

    async def run(self, root: AnyContainer, started: Callable[[], None]) -> None:
        self.app.layout = Layout(root)
        self.send(_REPORT_CHORDS)
        try:
            await self.app.run_async(started, set_exception_handler=False, handle_sigint=False)
            self._print(self.finished())
        finally:
            self._after_frame(self.app)
            self.send(_STOP_REPORTING)

    def refresh(self, seconds: float = FRAME_SECONDS) -> None:
        """Draw within this time. However often it is asked, that costs one frame."""
        if seconds not in self._frames:
            self._frames[seconds] = asyncio.get_running_loop().call_later(seconds, self.app.invalidate)

    def wipe(self) -> None:
        """Clear what is visible before the next frame. The scrollback is never cleared."""
        self._wipe = True
        self.app.invalidate()

    def send(self, sequence: str) -> None:
        self.output.write_raw(sequence)
        self.output.flush()

    @asynccontextmanager
    async def handed_over(self) -> AsyncIterator[None]:
        async with in_terminal():
            self.is_handed_over = True
            self.send(_STOP_REPORTING)
            try:
                yield
            finally:
                self.send(_REPORT_CHORDS)
                self.is_handed_over = False

    async def run_program(self, command: Sequence[str], **options: Any) -> int:
        """Let another program have the terminal. The agent goes on meanwhile."""
        async with self.handed_over():
            return await asyncio.to_thread(subprocess.call, command, **options)

    def _before_frame(self, app: Application[None]) -> None:
        while self._frames:
            self._frames.popitem()[1].cancel()
        width = self.width
        self.height, self.width = self.output.get_size()
        if width != self.width:
            self.on_resize()
        lines = self.finished()
        if lines or self._wipe:
            self.output.in_frame = True
            self.output.write_raw(_HOLD_FRAME)
            app.renderer.erase()
            self.output.write_raw("\x1b[H\x1b[J" * self._wipe)
            self._print(lines)
            self._wipe = False

    def _after_frame(self, app: Application[None]) -> None:
        if self.output.in_frame:
            self.output.in_frame = False
            self.send(_SHOW_FRAME)

    def _print(self, lines: list[Line]) -> None:
        print_formatted_text(self.output, joined([*lines, []]), self.style, color_depth=self.app.color_depth)


def joined(lines: Sequence[Line]) -> Line:
    return [fragment for line in lines for fragment in (*line, ("", "\n"))][:-1]


def plain(text: str, role: str = "text") -> list[Line]:
    """Text that is shown and never obeyed. The terminal wraps it."""
    return [[(f"class:{role}", line)] for line in printable(text).expandtabs(4).split("\n")]


def one_line(text: str) -> str:
    return printable(" ".join(text[:1000].split()))
