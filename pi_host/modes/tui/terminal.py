"""The terminal's parts put together, and what becomes of a line that the user enters."""

import asyncio
import signal
from collections.abc import Coroutine, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import Any

from pi_host.agent.attachments import attach
from pi_host.agent.listing import slash_commands
from pi_host.agent.opening import warn_of_failure
from pi_host.agent.session import AgentSession, split_command
from pi_host.kernel.abort import Abort
from pi_host.kernel.harness import Event
from pi_host.modes.palette import SYSTEM, theme_named
from pi_host.modes.signals import Signals
from pi_host.modes.tui import commands
from pi_host.modes.tui.actions import Actions
from pi_host.modes.tui.colors import style_of, terminal_is_light
from pi_host.modes.tui.completion import Completions
from pi_host.modes.tui.editor import Editor, mentioned_images
from pi_host.modes.tui.greeting import greet
from pi_host.modes.tui.keys import Keymap
from pi_host.modes.tui.layout import live_area
from pi_host.modes.tui.screen import Line
from pi_host.modes.tui.status import Status
from pi_host.modes.tui.stray import StrayOutput
from pi_host.modes.tui.transcript import Transcript
from pi_host.modes.tui.view import TuiView
from pi_sdk import ImageContent, PiError, text_of
from pi_sdk.errors import describe
from pi_sdk.text import printable

MAX_SHELL_CHARS = 20_000  # of a running `!command`, kept for the live area


class Terminal:
    def __init__(self, agent: AgentSession, view: TuiView) -> None:
        self.agent, self.view = agent, view
        self.screen, self.dialogs, self.say = view.screen, view.dialogs, view.scrollback.say
        self.transcript, self.status = Transcript(agent, view.scrollback), Status(agent)
        self.editor = Editor(Completions(self.command_names, lambda: agent.workspace.places.cwd))
        self.shell: dict[str, Any] | None = None  # the `!command` under way, as a message
        self.shell_abort = Abort()
        self._tasks: set[asyncio.Task[None]] = set()
        self._ready = asyncio.Event()
        self._is_light = "/" in self.settings.get("theme", "") and terminal_is_light()
        view.set_editor_text = lambda text: setattr(self.editor, "text", text)
        self.screen.finished, self.screen.on_resize = self._finished, view.scrollback.redraw

    @property
    def settings(self) -> dict[str, Any]:
        return self.agent.workspace.settings

    async def run(self, prompts: Sequence[str], images: Sequence[ImageContent], *, resume: bool) -> int:
        signals = Signals(self.quit)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupted, signals)
        self.agent.subscribe(self._watch)
        self._configure()
        greet(self)
        stray = StrayOutput(self.say)
        try:
            with redirect_stdout(stray), redirect_stderr(stray), suppress(EOFError):
                await self.screen.run(live_area(self), lambda: self.do(self._begin(prompts, images, resume)))
        finally:
            self.shell_abort.request()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            saved = self.agent.tree.journal.started
            await self.agent.close()
        if saved and not signals.exit_code:
            self.screen.send(f"To go on: pi --session {printable(self.agent.tree.id)}\n")
        return signals.exit_code or 0

    def do(self, work: Coroutine[Any, Any, object]) -> None:
        """Start something that the user asked for. Its failure is a message, never the end of the program."""

        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self.say(f"error: {describe(error)}", "error")
            self.screen.app.invalidate()

        self._tasks.add(task := asyncio.create_task(guarded()))
        task.add_done_callback(self._tasks.discard)

    def quit(self) -> None:
        if self.screen.app.is_running and not self.screen.app.is_done:
            self.screen.app.exit()

    def submit(self, lane: str = "steer") -> None:
        if text := self.editor.take():
            self.do(self._enter(text, lane))

    def use_theme(self, setting: str) -> None:
        theme = theme_named(self.agent.workspace, setting, light=self._is_light)
        self.view.scrollback.colors = theme["colors"] if theme else SYSTEM
        self.screen.style = style_of(self.view.scrollback.colors)

    def reconfigure(self) -> None:
        """Take up the keys, theme and shortcuts of a workspace that has just been loaded."""
        self.dialogs.keymap = Keymap(
            self.agent.workspace.places.agent_dir / "keybindings.json", self.view.warn
        )
        self._configure()

    def show_session(self) -> None:
        self.view.scrollback.forget()
        self.transcript.replay()
        said = (each for each in self.agent.messages if each["role"] == "user")
        self.editor.remember(text_of(each["content"]) for each in said)
        if self.agent.is_interrupted:
            self.say("The last run did not finish. /continue takes it up.", "warning")

    def _configure(self) -> None:
        self.use_theme(self.settings.get("theme", "system"))
        self.transcript.hides_thinking = self.settings.get("hideThinkingBlock", False)
        self.view.scrollback.expand_key = self.dialogs.keymap.name("app.tools.expand")
        self.editor.bind(self.dialogs.keymap, self.submit, Actions(self).bind)

    async def _begin(self, prompts: Sequence[str], images: Sequence[ImageContent], resume: bool) -> None:
        try:
            await self.agent.start()
        except PiError as error:
            self.screen.app.exit(exception=error)
            return
        self._ready.set()
        self.screen.app.invalidate()
        if self.agent.messages:
            self.show_session()
        if resume:
            await commands.run(self, "resume")
        for place, prompt in enumerate(prompts):
            await self._enter(prompt, "followUp", () if place else images)

    async def _enter(self, text: str, lane: str, images: Sequence[ImageContent] = ()) -> None:
        await self._ready.wait()
        name, arguments = split_command(text)
        if text.startswith("!") and text.strip("! "):
            await self._run_shell(text)
        elif name in commands.BUILT_IN:
            await commands.run(self, name, arguments)
        else:
            cwd = self.agent.workspace.places.cwd
            try:
                mentioned = attach(mentioned_images(text, cwd), cwd, self.settings)[1]
                await self.agent.submit(text, images=[*images, *mentioned], when_busy=lane)
            except PiError:
                self.editor.text = self.editor.buffer.text or text
                raise

    async def _run_shell(self, text: str) -> None:
        from pi_host.agent.shell import run_user_command

        if self.shell:
            self.editor.text = text
            raise PiError("A command is already running.")
        command, private = text.lstrip("!").strip(), text.startswith("!!")
        self.shell = message = {"role": "bashExecution", "command": command, "output": ""}
        self.shell_abort = Abort()

        def add(delta: str) -> None:
            message["output"] = (message["output"] + delta)[-MAX_SHELL_CHARS:]
            self.screen.refresh()

        try:
            result = await run_user_command(self.agent, command, add, self.shell_abort, private=private)
        finally:
            self.shell = None
        self.transcript.add(message | result)

    def _watch(self, event: Event) -> None:
        self.transcript.watch(event)
        self.screen.refresh()
        if event["type"] == "message_update":
            return
        self.status.watch(event)
        warn_of_failure(self.view, event)
        match event:
            case {"type": "run_failed", "error": why} | {"type": "compaction_end", "errorMessage": why}:
                self.say(f"error: {why}", "error")
            case {"type": "budget_exceeded", "message": why}:
                self.say(f"{why} /continue goes on.", "warning")
            case {"type": "compaction_end", "result": result}:
                self.transcript.add({"role": "compactionSummary", "summary": result["summary"]})

    def _finished(self) -> list[Line]:
        self.transcript.settle()
        if self.agent.is_busy:
            self.screen.refresh(1)  # for the clock
        return self.view.scrollback.take()

    def _interrupted(self, signals: Signals) -> None:
        """While another program has the terminal, ctrl+c is meant for that one."""
        if not self.screen.is_handed_over:
            signals.receive(signal.SIGINT)

    def command_names(self) -> dict[str, str]:
        added = {
            each["name"]: f"{each.get('argumentHint', '')} {each['description']}".strip()
            for each in slash_commands(self.agent.workspace)
        }
        built_in = {name: description for name, (_, description) in commands.BUILT_IN.items()}
        return built_in | {name: about for name, about in added.items() if name not in built_in}
