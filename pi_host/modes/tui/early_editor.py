"""An editor to type in while extensions load. Its keys are pressed again in the session's own editor."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TypeVar

from prompt_toolkit.filters import Condition
from prompt_toolkit.input.typeahead import clear_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPress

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


async def with_early_editor(view: TuiView, opening: Awaitable[Opened]) -> Opened:
    """Return the session that is being opened, and show an editor meanwhile if its extensions are slow."""
    task, loading = asyncio.ensure_future(opening), asyncio.Event()
    view.on_loading = loading.set
    task.add_done_callback(lambda _: loading.set())
    try:
        await loading.wait()  # questions of trust and consent come before, and need the terminal
        await asyncio.wait([task], timeout=GRACE_SECONDS)
        if not task.done():
            await _EarlyEditor(view).run(task)
        return await task
    finally:
        if task.cancel():
            await asyncio.wait([task])


class _EarlyEditor:
    def __init__(self, view: TuiView) -> None:
        self._view, self._screen, self._dialogs = view, view.screen, view.dialogs
        self._editor = Editor(Completions(dict, _no_arguments, Path.cwd), lambda work: work.close())
        self._editor.buffer.complete_while_typing = Condition(bool)
        self._editor.bind(view.dialogs.keymap, self._submit, self._bind)
        self._entered: list[str] = []
        self._pressed: list[KeyPress] = []

    async def run(self, opening: "asyncio.Future[Opened]") -> None:
        screen, signals = self._screen, Signals(self._stop)
        root = live_area(
            self._above,
            lambda: self._dialogs.current or self._editor.window,
            lambda: plain("Loading extensions...", "muted"),
            lambda: "border",
            lambda: None,
            lambda: self._dialogs.current is not None,
        )
        intercept, screen.intercept = screen.intercept, self._record
        screen.finished = self._view.scrollback.take
        stray = StrayOutput(lambda text: self._view.scrollback.say(text, "muted"))
        try:
            with redirect_stdout(stray), redirect_stderr(stray), suppress(EOFError):
                await screen.run(root, lambda: opening.add_done_callback(lambda _: self._stop()))
        finally:
            screen.intercept = intercept
        if not opening.done():
            raise Left(signals.exit_code or 0)
        clear_typeahead(screen.app.input)
        store_typeahead(screen.app.input, self._pressed)

    def _record(self, presses: list[KeyPress]) -> list[KeyPress]:
        if not self._dialogs.current:
            self._pressed += presses
        return presses

    def _bind(self, keys: KeyBindings) -> None:
        keymap, is_empty = self._dialogs.keymap, Condition(lambda: not self._editor.buffer.text)
        keymap.bind(keys, "app.clear", lambda event: self._clear(), ~is_empty)
        for action in ("app.clear", "app.exit"):
            keymap.bind(keys, action, lambda event: self._stop(), is_empty)

    def _clear(self) -> None:
        self._editor.text = ""

    def _submit(self) -> None:
        if text := self._editor.take():
            self._entered.append(text)

    def _above(self) -> list[Line]:
        return [line for text in self._entered for line in plain(f"Queued: {text}", "muted")[:1]]

    def _stop(self) -> None:
        if self._screen.app.is_running and not self._screen.app.is_done:
            self._screen.app.exit()


async def _no_arguments(command: str, typed: str) -> Mapping[str, str]:
    return {}
