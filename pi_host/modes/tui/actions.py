"""What the keys do while the editor has the focus."""

import inspect
import os
import shlex
import signal
import tempfile
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings

from pi_host.agent.session import AgentSession
from pi_host.modes.tui.conversation.transcript import TranscriptView
from pi_host.modes.tui.input.editor import Editor
from pi_host.modes.tui.input.keys import bind, keys_of
from pi_host.modes.tui.user_shell import UserShell
from pi_host.modes.tui.view import TuiView
from pi_sdk import PiError
from pi_sdk.errors import describe
from pi_sdk.text import read_text

DOUBLE_PRESS_SECONDS = 0.5
_COMMANDS = {
    "app.session.new": "new",
    "app.session.tree": "tree",
    "app.session.fork": "fork",
    "app.session.resume": "resume",
    "app.model.select": "model",
    "app.message.copy": "copy",
    "tui.altScreen.search": "transcript",
}
_RESERVED = ("app.interrupt", "app.clear", "app.exit", "tui.input.submit")  # no extension may take these


@dataclass
class Actions:
    agent: AgentSession
    view: TuiView
    editor: Editor
    transcript: TranscriptView
    shell: UserShell
    start: Callable[[Coroutine[Any, Any, object]], None]
    submit: Callable[[str], None]
    run_command: Callable[[str], Awaitable[None]]
    quit: Callable[[], None]
    shortcuts: list[tuple[str, ...]] = field(default_factory=list)  # the keys of extensions' own
    _pressed: dict[str, float] = field(default_factory=dict)

    def perform(self, action: str) -> None:
        """Do what one of the keymap's actions stands for."""
        if work := (self._work() | {"app.exit": self.quit}).get(action):
            self._do(work, None)
            self.view.screen.app.invalidate()

    def set_expanded(self, expanded: bool) -> None:
        if expanded != self.transcript.expanded:
            self.transcript.expanded = expanded
            self.view.scrollback.restyle(whole_exchange=True)

    def _work(self) -> dict[str, Callable[[], object]]:
        choice = self.agent.choice
        return {
            "app.interrupt": self._interrupt,
            "app.clear": self._clear,
            "app.suspend": self._suspend,
            "app.editor.external": self._edit_outside,
            "app.clipboard.pasteImage": self.editor.paste_image,
            "app.model.cycleForward": choice.cycle_model,
            "app.model.cycleBackward": partial(choice.cycle_model, -1),
            "app.thinking.cycle": choice.cycle_thinking_level,
            "app.thinking.toggle": self._fold_thinking,
            "app.tools.expand": self._fold_tools,
            "app.message.followUp": partial(self.submit, "followUp"),
            "app.message.dequeue": self._take_back,
            **{action: partial(self.run_command, name) for action, name in _COMMANDS.items()},
        }

    def bind(self, keys: KeyBindings) -> None:
        keymap = self.view.dialogs.keymap
        for action, work in self._work().items():
            keymap.bind(keys, action, partial(self._do, work))
        keymap.bind(
            keys, "app.exit", lambda event: self.quit(), Condition(lambda: not self.editor.buffer.text)
        )
        reserved = {keys_of(chord) for action in _RESERVED for chord in keymap.chords[action]}
        for chord, shortcut in self.agent.workspace.plugins.named["shortcuts"].items():
            try:
                pressed = keys_of(chord)
            except PiError as error:
                if shortcut.plugin.extension.runtime != "node":  # in Pi too it would only never be pressed
                    self._leave_out(shortcut.owner.name, str(error))
                continue
            if pressed in reserved or (pressed[0].isascii() and len(pressed[0]) == 1):
                self._leave_out(shortcut.owner.name, f"{chord} is kept for the editor")
            else:
                bind(keys, [chord], partial(self._do, partial(self._shortcut, chord)))
                self.shortcuts.append(pressed)

    def _leave_out(self, owner: str, why: str) -> None:
        self.view.warn_once(f"{owner}: a shortcut was left out: {why}")

    def _do(self, work: Callable[[], object], event: object) -> None:
        try:
            if inspect.iscoroutine(started := work()):
                self.start(started)
        except PiError as error:
            self.view.scrollback.say(f"error: {describe(error)}", "error")

    async def _shortcut(self, chord: str) -> None:
        if output := await self.agent.workspace.plugins.run("shortcuts", chord, {}):
            self.view.output(output)

    async def _interrupt(self) -> None:
        if self.shell.running:
            self.shell.stop()
        elif self.agent.is_busy:
            self._take_back()
            await self.agent.abort()
        elif not self.editor.buffer.text and self._is_second("escape"):
            name = self.agent.workspace.settings.double_escape_action
            if name != "none":
                await self.run_command(name)

    def _clear(self) -> None:
        if self._is_second("clear"):
            self.quit()
        self.editor.text = ""

    def _is_second(self, key: str) -> bool:
        before, self._pressed[key] = self._pressed.get(key, 0), time.monotonic()
        return self._pressed[key] - before < DOUBLE_PRESS_SECONDS

    def _take_back(self) -> None:
        queued = [text for lane in self.agent.conversation.inbox.clear().values() for text in lane]
        plugins = self.agent.workspace.plugins.all
        confined = (each for each in plugins if each.grant and each.grant.may_steer)
        authors = {each.owner.name for each in confined if each.owner.scope != "builtin"}
        if queued and authors:  # any of which can queue a message, or reword one
            self.view.draft_author = " or ".join(sorted(authors))
        self.editor.put_back(*queued)

    def _fold_tools(self) -> None:
        self.transcript.expanded ^= True
        self.view.scrollback.redraw(whole_exchange=True)

    def _fold_thinking(self) -> None:
        self.transcript.hides_thinking ^= True
        self.view.scrollback.redraw(whole_exchange=True)

    async def _suspend(self) -> None:
        async with self.view.screen.handed_over():
            os.kill(0, signal.SIGTSTP)

    async def _edit_outside(self) -> None:
        chosen = [self.agent.workspace.settings.external_editor, *map(os.environ.get, ("VISUAL", "EDITOR"))]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "prompt.md")).write_text(self.editor.text, errors="replace")
            command = [*shlex.split(next(filter(None, chosen), "nano")), str(path)]
            if not await self.view.screen.run_program(command):
                self.editor.text = read_text(path).rstrip("\n")
