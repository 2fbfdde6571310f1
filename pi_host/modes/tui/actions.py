"""What the keys do while the editor has the focus."""

from __future__ import annotations

import inspect
import os
import shlex
import signal
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings

from pi_host.modes.tui import commands
from pi_host.modes.tui.keys import bind, keys_of
from pi_sdk import PiError
from pi_sdk.errors import describe
from pi_sdk.text import read_text

if TYPE_CHECKING:
    from pi_host.modes.tui.terminal import Terminal

DOUBLE_PRESS_SECONDS = 0.5
_COMMANDS = {
    "app.session.new": "new",
    "app.session.tree": "tree",
    "app.session.fork": "fork",
    "app.session.resume": "resume",
    "app.model.select": "model",
    "app.message.copy": "copy",
}
_RESERVED = ("app.interrupt", "app.clear", "app.exit", "tui.input.submit")  # no extension may take these


class Actions:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal, self._agent, self._editor = terminal, terminal.agent, terminal.editor
        self._pressed: dict[str, float] = {}

    def bind(self, keys: KeyBindings) -> None:
        terminal, keymap, choice = self._terminal, self._terminal.dialogs.keymap, self._agent.choice
        actions: dict[str, Callable[[], object]] = {
            "app.interrupt": self._interrupt,
            "app.clear": self._clear,
            "app.suspend": self._suspend,
            "app.editor.external": self._edit_outside,
            "app.clipboard.pasteImage": self._editor.paste_image,
            "app.model.cycleForward": choice.cycle_model,
            "app.model.cycleBackward": partial(choice.cycle_model, -1),
            "app.thinking.cycle": choice.cycle_thinking_level,
            "app.thinking.toggle": self._fold_thinking,
            "app.tools.expand": self._fold_tools,
            "app.message.followUp": partial(terminal.submit, "followUp"),
            "app.message.dequeue": self._take_back,
            **{action: partial(commands.run, terminal, name) for action, name in _COMMANDS.items()},
        }
        for action, work in actions.items():
            keymap.bind(keys, action, partial(self._do, work))
        is_empty = Condition(lambda: not self._editor.buffer.text)
        keymap.bind(keys, "app.exit", lambda event: terminal.quit(), is_empty)
        reserved = {keys_of(chord) for action in _RESERVED for chord in keymap.chords[action]}
        for chord, shortcut in self._agent.workspace.plugins.named["shortcuts"].items():
            try:
                if (pressed := keys_of(chord)) in reserved or (pressed[0].isascii() and len(pressed[0]) == 1):
                    raise PiError(f"{chord} is kept for the editor")
                bind(keys, [chord], partial(self._do, partial(self._shortcut, chord)))
            except PiError as error:
                terminal.view.warn(f"{shortcut.owner.name}: a shortcut was left out: {error}")

    def _do(self, work: Callable[[], object], event: object) -> None:
        try:
            if inspect.iscoroutine(started := work()):
                self._terminal.do(started)
        except PiError as error:
            self._terminal.say(f"error: {describe(error)}", "error")

    async def _shortcut(self, chord: str) -> None:
        if output := await self._agent.workspace.plugins.run("shortcuts", chord, {}):
            self._terminal.view.output(output)

    async def _interrupt(self) -> None:
        if self._terminal.shell:
            self._terminal.shell_abort.request()
        elif self._agent.is_busy:
            self._take_back()
            await self._agent.abort()
        elif not self._editor.buffer.text and self._is_second("escape"):
            name = self._terminal.settings.get("doubleEscapeAction", "tree")
            if name != "none":
                await commands.run(self._terminal, name)

    def _clear(self) -> None:
        if self._is_second("clear"):
            self._terminal.quit()
        self._editor.text = ""

    def _is_second(self, key: str) -> bool:
        before, self._pressed[key] = self._pressed.get(key, 0), time.monotonic()
        return self._pressed[key] - before < DOUBLE_PRESS_SECONDS

    def _take_back(self) -> None:
        queued = [text for lane in self._agent.inbox.clear().values() for text in lane]
        self._editor.text = "\n\n".join(filter(None, [*queued, self._editor.buffer.text]))

    def _fold_tools(self) -> None:
        self._terminal.view.scrollback.expanded ^= True
        self._terminal.view.scrollback.redraw(whole_exchange=True)

    def _fold_thinking(self) -> None:
        self._terminal.transcript.hides_thinking ^= True
        self._terminal.view.scrollback.redraw(whole_exchange=True)

    async def _suspend(self) -> None:
        async with self._terminal.screen.handed_over():
            os.kill(0, signal.SIGTSTP)

    async def _edit_outside(self) -> None:
        chosen = [self._terminal.settings.get("externalEditor"), *map(os.environ.get, ("VISUAL", "EDITOR"))]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "prompt.md")).write_text(self._editor.text, errors="replace")
            command = [*shlex.split(next(filter(None, chosen), "nano")), str(path)]
            if not await self._terminal.screen.run_program(command):
                self._editor.text = read_text(path).rstrip("\n")
