"""An editor to type in while extensions load. The session's own editor takes over what was typed."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TypeVar

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings

from pi_host.modes.signals import Signals
from pi_host.modes.tui.display.layout import live_area
from pi_host.modes.tui.display.lines import Line, plain
from pi_host.modes.tui.display.stray import StrayOutput
from pi_host.modes.tui.input.completion import Completions
from pi_host.modes.tui.input.editor import Editor
from pi_host.modes.tui.view import TuiView

GRACE_SECONDS = 0.05  # a load that is over by then needs no editor of its own
Opened = TypeVar("Opened")


class Left(Exception):
    """The user, or a signal, ended the program before the session was open."""

    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code


class EarlyEditor:
    """It only edits text. The lines that are `entered` wait for the session, and other keys do nothing."""

    def __init__(self, view: TuiView) -> None:
        self._view, self._screen, self._dialogs = view, view.screen, view.dialogs
        self.editor = Editor(Completions(dict, _no_arguments, Path.cwd), lambda work: work.close())
        self.entered: list[str] = []

    async def during(self, opening: Awaitable[Opened]) -> Opened:
        """Return the session that is being opened, and show the editor if its extensions are slow."""
        task, loading = asyncio.ensure_future(opening), asyncio.Event()
        self._view.on_loading = loading.set
        task.add_done_callback(lambda _: loading.set())
        try:
            await loading.wait()  # questions of trust and consent come before, and need the terminal
            await asyncio.wait([task], timeout=GRACE_SECONDS)
            if not task.done():
                await self._run(task)
            return await task
        finally:
            if task.cancel():
                await asyncio.wait([task])

    async def _run(self, opening: "asyncio.Future[Opened]") -> None:
        self.editor.buffer.complete_while_typing = Condition(bool)
        self.editor.bind(self._dialogs.keymap, self._submit, self._bind)
        screen, signals = self._screen, Signals(self._stop)
        root = live_area(
            self._above,
            lambda: self._dialogs.current or self.editor.window,
            lambda: plain("Loading extensions...", "muted"),
            lambda: "border",
            lambda: None,
            lambda: self._dialogs.current is not None,
        )
        screen.finished = self._view.scrollback.take
        stray = StrayOutput(lambda text: self._view.scrollback.say(text, "muted"))
        with redirect_stdout(stray), redirect_stderr(stray), suppress(EOFError):
            await screen.run(root, lambda: opening.add_done_callback(lambda _: self._stop()))
        if not opening.done():
            raise Left(signals.exit_code or 0)

    def _bind(self, keys: KeyBindings) -> None:
        keymap, is_empty = self._dialogs.keymap, Condition(lambda: not self.editor.buffer.text)
        keymap.bind(keys, "app.clear", lambda event: self._clear(), ~is_empty)
        for action in ("app.clear", "app.exit"):
            keymap.bind(keys, action, lambda event: self._stop(), is_empty)

    def _clear(self) -> None:
        self.editor.text = ""

    def _submit(self) -> None:
        if text := self.editor.take():
            self.entered.append(text)

    def _above(self) -> list[Line]:
        return [line for text in self.entered for line in plain(f"Queued: {text}", "muted")[:1]]

    def _stop(self) -> None:
        if self._screen.app.is_running and not self._screen.app.is_done:
            self._screen.app.exit()


async def _no_arguments(command: str, typed: str) -> Mapping[str, str]:
    return {}
