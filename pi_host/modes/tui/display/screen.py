"""The terminal itself: a live area at the bottom, with finished lines printed above it."""

import asyncio
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any, cast

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.layout import AnyContainer, DynamicContainer, Layout
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.renderer import print_formatted_text
from prompt_toolkit.styles import DynamicStyle, Style

from pi_host.modes.tui.display.colors import color_depth
from pi_host.modes.tui.display.floating import Floating, FloatingBox
from pi_host.modes.tui.display.lines import Line, joined, one_line

# Frames are spaced to take an eighth of the time, within these bounds: a flood of text is drawn in fewer.
FRAME_SHARE, SHORTEST_PAUSE, LONGEST_PAUSE = 1 / 8, 1 / 15, 1 / 5
RESIZE_SECONDS = 0.1  # of rest, after which a window is taken to have its new width
RECENT_LINES = 500  # more than any screen has
_REPORT_CHORDS, _STOP_REPORTING = "\x1b[>4;1m", "\x1b[>4m"  # xterm's modifyOtherKeys, for shift+enter
_HOLD_FRAME, _SHOW_FRAME = "\x1b[?2026h", "\x1b[?2026l"
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"
# The second also takes kitty's images, but makes some terminals copy the screen to the scrollback.
_CLEAR_TEXT, _CLEAR_SCREEN, _CLEAR_SCROLLBACK = "\x1b[H\x1b[J", "\x1b[H\x1b[2J", "\x1b[3J"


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
        self.boxes: Callable[[], list[FloatingBox]] = list
        self.hides_cursor: Callable[[], bool] = bool
        self.on_resize: Callable[[bool], None] = lambda narrowed: None
        self.is_handed_over = self.has_kitty_images = False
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
        self.intercept: Callable[[list[KeyPress]], list[KeyPress]] = lambda presses: presses
        keys = self.app.input
        for name, read in {"read_keys": keys.read_keys, "flush_keys": keys.flush_keys}.items():
            setattr(keys, name, partial(self._intercepted, read))
        self.height, self.width = self.output.get_size()
        self._frames: dict[float, asyncio.TimerHandle] = {}
        self._resizing: asyncio.TimerHandle | None = None
        self._narrowed = False
        self._pause, self._frame_began = SHORTEST_PAUSE, 0.0
        self._cover: AnyContainer | None = None
        self._wipe = self._title = ""
        self._is_floating = False  # boxes are shown, on the alternate screen
        self._recent: deque[Line] = deque(
            maxlen=RECENT_LINES
        )  # the end of the scrollback, to put behind them
        self._unprinted: list[Line] = []

    async def run(self, root: AnyContainer, started: Callable[[], None]) -> None:
        whole = Floating(
            root,
            lambda: self._recent if self._is_floating else (),
            lambda: self.boxes() if self._is_floating else [],
            lambda: self.hides_cursor(),
        )
        self.app.layout = Layout(DynamicContainer(lambda: self._cover or whole))
        self.send(_REPORT_CHORDS + _SAVE_TITLE)
        try:
            await self.app.run_async(started, set_exception_handler=False, handle_sigint=False)
            self._print(self._unprinted + self.finished())
        finally:
            self._after_frame(self.app)
            self.send(_STOP_REPORTING + _RESTORE_TITLE)

    def refresh(self, seconds: float = 0) -> None:
        """Draw soon, or within this time. However often it is asked, that costs one frame."""
        if seconds not in self._frames:
            loop = asyncio.get_running_loop()
            self._frames[seconds] = loop.call_later(seconds or self._pause, self.app.invalidate)

    def wipe(self, *, scrollback: bool = False) -> None:
        """Clear what is visible before the next frame."""
        self._recent.clear()
        if scrollback:
            self._wipe = _CLEAR_SCREEN + _CLEAR_SCROLLBACK
        self._wipe = self._wipe or (_CLEAR_SCREEN if self.has_kitty_images else _CLEAR_TEXT)
        self.app.invalidate()

    def set_title(self, title: str) -> None:
        if title != self._title:
            self._title = title
            self.output.set_title(one_line(title))

    def send(self, sequence: str) -> None:
        self.output.write_raw(sequence)
        self.output.flush()

    @contextmanager
    def covered_by(self, cover: AnyContainer) -> Iterator[None]:
        """Show it on the alternate screen. Finished lines wait until it is gone."""
        renderer = self.app.renderer
        renderer.erase()
        self._cover, renderer.full_screen, self._is_floating = cover, True, False
        try:
            yield
        finally:
            renderer.reset()
            self._cover, renderer.full_screen = None, False

    @asynccontextmanager
    async def handed_over(self) -> AsyncIterator[None]:
        async with in_terminal():
            self.is_handed_over = True
            self.send(_STOP_REPORTING)
            try:
                yield
            finally:
                self.send(_REPORT_CHORDS)
                self.is_handed_over, self._title = False, ""

    async def run_program(self, command: Sequence[str], **options: Any) -> int:
        """Let another program have the terminal. The agent goes on meanwhile."""
        async with self.handed_over():
            return await asyncio.to_thread(subprocess.call, command, **options)

    def _intercepted(self, read: Callable[[], list[KeyPress]]) -> list[KeyPress]:
        return self.intercept(presses) if (presses := read()) else []

    def _before_frame(self, app: Application[None]) -> None:
        self._frame_began = time.thread_time()
        while self._frames:
            self._frames.popitem()[1].cancel()
        width = self.width
        self.height, self.width = self.output.get_size()
        if width != self.width:
            self._narrowed |= self.width < width
            if self._resizing:
                self._resizing.cancel()
            self._resizing = asyncio.get_running_loop().call_later(RESIZE_SECONDS, self._resized)
        if not self._cover:
            self._print_finished()

    def _print_finished(self) -> None:
        """Print the lines that are finished. While boxes float, those wait, and are shown behind them."""
        renderer, lines = self.app.renderer, self.finished()
        self._recent += lines
        self._unprinted += lines
        is_floating = bool(self.boxes())
        if is_floating == self._is_floating and (is_floating or not (self._unprinted or self._wipe)):
            return
        self.output.in_frame = True
        self.output.write_raw(_HOLD_FRAME)
        renderer.erase()  # which also leaves the alternate screen
        self._is_floating = renderer.full_screen = is_floating
        if not is_floating:
            self.output.write_raw(self._wipe)
            self._print(self._unprinted)
            self._wipe, self._unprinted = "", []

    def _after_frame(self, app: Application[None]) -> None:
        cost = time.thread_time() - self._frame_began
        self._pause = min(max(cost / FRAME_SHARE, SHORTEST_PAUSE), LONGEST_PAUSE)
        if self.output.in_frame:
            self.output.in_frame = False
            self.send(_SHOW_FRAME)

    def _resized(self) -> None:
        narrowed, self._narrowed = self._narrowed, False
        self.on_resize(narrowed)

    def _print(self, lines: list[Line]) -> None:
        print_formatted_text(self.output, joined([*lines, []]), self.style, color_depth=self.app.color_depth)
