"""The terminal's parts put together, and what becomes of a line that the user enters."""

import asyncio
import signal
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from typing import Any

from pi_host.agent.context.attachments import attach
from pi_host.agent.opening import warn_of_failure
from pi_host.agent.session import AgentSession
from pi_host.agent.turns.conversation import split_command
from pi_host.agent.workspace.commands import argument_completions, slash_commands
from pi_host.agent.workspace.loaded import Workspace
from pi_host.config.settings import Settings
from pi_host.kernel.harness import Event
from pi_host.modes.signals import Signals
from pi_host.modes.tui import commands
from pi_host.modes.tui.actions import Actions
from pi_host.modes.tui.appearance import Appearance
from pi_host.modes.tui.conversation.greeting import greeting, loaded_names
from pi_host.modes.tui.conversation.pacing import Pacing
from pi_host.modes.tui.conversation.status import Status
from pi_host.modes.tui.conversation.transcript import TranscriptView
from pi_host.modes.tui.display.images import image_protocol
from pi_host.modes.tui.display.layout import live_area
from pi_host.modes.tui.display.lines import Line, plain
from pi_host.modes.tui.display.scrollback import Block
from pi_host.modes.tui.display.stray import StrayOutput
from pi_host.modes.tui.extensions.suggestions import Suggestions
from pi_host.modes.tui.input.completion import Completions
from pi_host.modes.tui.input.editor import Editor, mentioned_images
from pi_host.modes.tui.input.keys import Keymap
from pi_host.modes.tui.own_editor import OwnEditor
from pi_host.modes.tui.user_shell import UserShell
from pi_host.modes.tui.view import TuiView
from pi_sdk import ImageContent, PiError, text_of
from pi_sdk.errors import describe
from pi_sdk.text import printable

_ROWS_OF_A_QUESTION = 10  # besides the text that it asks about
_ASKED_OFTEN = ("render", "suggest")


class Terminal:
    def __init__(self, agent: AgentSession, view: TuiView) -> None:
        self.agent, self.view, self.screen, self.dialogs = agent, view, view.screen, view.dialogs
        self.transcript = TranscriptView(view.screen, view.scrollback, lambda: self.workspace.plugins)
        completions = Completions(self.command_names, self._arguments_of, lambda: self.workspace.places.cwd)
        self.editor = Editor(completions, self._do)
        self._status, self._shell = Status(agent), UserShell(agent, view.screen.refresh)
        self._pacing = Pacing()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failures: set[tuple[str, str, str]] = set()
        self._ready = asyncio.Event()
        self._appearance = Appearance(
            view, lambda: self.workspace, partial(setattr, self.transcript, "colors")
        )
        self._own_editor = OwnEditor(view, self.editor, lambda: self._actions, self._submit_text)
        view.requests |= {
            "edited": self._own_editor.edited,
            "completions": Suggestions(completions, lambda: self.workspace, commands.BUILT_IN).completions,
            "look": self._appearance.look,
            "themes": self._appearance.themes,
            "set_theme": self._appearance.set_theme,
            "set_expanded": lambda plugin, expanded: self._actions.set_expanded(expanded),
        }
        self.screen.hides_cursor = self._has_lent_keys
        view.set_editor_text = lambda text: setattr(self.editor, "text", text)
        view.typed, view.is_expanded = lambda: self.editor.text, lambda: self.transcript.expanded
        view.on_move = self._moved
        self.transcript.thinking_label = lambda: view.surfaces.text("thinking")
        self.screen.finished = self._finished

    @property
    def workspace(self) -> Workspace:
        return self.agent.workspace

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    async def run(
        self,
        prompts: Sequence[str],
        images: Sequence[ImageContent],
        *,
        resume: bool,
        entered: Sequence[str] = (),
    ) -> int:
        """Run until the user quits. The lines that were `entered` during the load follow the prompts."""
        signals = Signals(self.quit)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupted, signals)
        self.agent.subscribe(self._watch)
        self._configure()
        self._greet()
        for text in entered:
            self._submit_text(text, "steer")
        stray = StrayOutput(self.say)
        root = live_area(
            self._above,
            lambda: self.dialogs.current or self.editor.window,
            self._below,
            self._border_role,
            self._stand_in,
            lambda: self.dialogs.current is not None,
        )
        try:
            with redirect_stdout(stray), redirect_stderr(stray), suppress(EOFError):
                await self.screen.run(root, lambda: self._do(self._begin(prompts, images, resume)))
        finally:
            self._shell.stop()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            saved = self.agent.tree.journal.started
            await self.agent.close()
        if saved and not signals.exit_code:
            self.screen.send(f"To go on: pi --session {printable(self.agent.tree.id)}\n")
        return signals.exit_code or 0

    def say(self, text: str, role: str = "muted") -> None:
        self.view.scrollback.say(text, role)

    def quit(self) -> None:
        if self.screen.app.is_running and not self.screen.app.is_done:
            self.view.take_terminal_back()  # or the screen would wait for it before it ends
            self.screen.app.exit()

    def use_theme(self, setting: str) -> None:
        self._appearance.use(setting)

    def reconfigure(self) -> None:
        self._failures.clear()
        self.dialogs.keymap = Keymap(self.workspace.places.agent_dir / "keybindings.json", self.view.warn)
        self._configure()

    def show_session(self) -> None:
        self.view.scrollback.forget()
        self.transcript.replay(self.agent.messages)
        said = (each for each in self.agent.messages if each["role"] == "user")
        self.editor.remember(text_of(each["content"]) for each in said)
        self._own_editor.share_history()
        if self.agent.is_interrupted:
            self.say("The last run did not finish. /continue takes it up.", "warning")

    def command_names(self) -> dict[str, str]:
        added = {
            each["name"]: f"{each.get('argumentHint', '')} {each['description']}".strip()
            for each in slash_commands(self.workspace)
        }
        built_in = {name: description for name, (_, description) in commands.BUILT_IN.items()}
        return built_in | {name: about for name, about in added.items() if name not in built_in}

    def _configure(self) -> None:
        settings, keymap, transcript = self.settings, self.dialogs.keymap, self.transcript
        display = settings.terminal
        self._appearance.follow_settings()
        transcript.hides_thinking = settings.hide_thinking_block
        transcript.expand_key = keymap.name("app.tools.expand")
        transcript.image_protocol = image_protocol(display)
        self.screen.has_kitty_images = transcript.image_protocol == "kitty"
        transcript.image_columns = max(1, int(display.image_width_cells))
        self.view.scrollback.may_clear = not display.keep_scrollback
        self._actions = Actions(
            self.agent,
            self.view,
            self.editor,
            transcript,
            self._shell,
            start=self._do,
            submit=self._submit,
            run_command=partial(commands.run, self),
            quit=self.quit,
        )
        self.editor.bind(keymap, self._submit, self._actions.bind)

    def _moved(self, action: str) -> None:
        if action == "quit":
            return self.quit()
        self.reconfigure()
        self.say("── reloaded ──" if action == "reload" else "── moved by an extension ──", "accent")
        return None if action == "reload" else self.show_session()

    def _greet(self) -> None:
        if (quiet := self.settings.quiet_startup) is not True:
            loaded = {} if quiet else loaded_names(self.workspace)
            self.view.scrollback.add(Block(lambda: greeting(self.dialogs.keymap, loaded, self.screen.width)))

    def _do(self, work: Coroutine[Any, Any, object]) -> None:
        """Start something that the user asked for. Its failure is a message, never the end of the program."""

        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self.say(f"error: {describe(error)}", "error")
            self.screen.app.invalidate()
            self.view.surfaces.nudge()

        self._tasks.add(task := asyncio.create_task(guarded()))
        task.add_done_callback(self._tasks.discard)

    def _submit(self, lane: str = "steer") -> None:
        self._submit_text(self.editor.take(), lane)

    def _submit_text(self, text: str, lane: str) -> None:
        author, self.view.draft_author = self.view.draft_author, None
        if text:
            self._do(self._enter_from(author, text, lane) if author else self._enter(text, lane))

    async def _enter_from(self, author: str, text: str, lane: str) -> None:
        """Enter what a confined package wrote. To run a command or attach a file is beyond its grant."""
        does_more = text.startswith(("/", "!")) or mentioned_images(text, self.workspace.places.cwd)
        if not does_more or await self._agrees_to(author, text):
            await self._enter(text, lane)

    async def _agrees_to(self, author: str, text: str) -> bool:
        question = f"{author} had a hand in this line. Enter it?\n{text}"
        if (rows := len(plain(text, "text", self.screen.width))) > self.screen.height - _ROWS_OF_A_QUESTION:
            self.say(text, "text")
            question = f"{author} had a hand in the text above, which has {rows} rows. Enter all of it?"
        return await self.dialogs.confirm(question, narrows=False)

    async def _begin(self, prompts: Sequence[str], images: Sequence[ImageContent], resume: bool) -> None:
        try:
            await self.agent.start()
        except PiError as error:
            self.screen.app.exit(exception=error)
            return
        self._ready.set()
        self._configure()  # for shortcuts that extensions added as they started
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
            if self._shell.running:
                self.editor.put_back(text)
                raise PiError("A command is already running.")
            self.transcript.add(await self._shell.run(text))
        elif name in commands.BUILT_IN:
            await commands.run(self, name, arguments)
        else:
            await self._prompt(text, lane, images)

    async def _prompt(self, text: str, lane: str, images: Sequence[ImageContent]) -> None:
        cwd = self.workspace.places.cwd
        try:
            mentioned = attach(mentioned_images(text, cwd), cwd, resize=self.settings.images.auto_resize)[1]
            await self.agent.submit(text, images=[*images, *mentioned], when_busy=lane)
        except PiError:
            if self.agent.model:
                self.editor.put_back(text)
                raise
            self.editor.unsent.append(text)  # the editor must be empty for /login
            hint = "Use /login to add a provider, or /model to choose one. Your message comes back then."
            raise PiError("Not sent: there is no model yet.", hint) from None

    async def _arguments_of(self, name: str, typed: str) -> Mapping[str, str]:
        if name in commands.BUILT_IN:
            return await commands.arguments(self, name)
        return await argument_completions(self.workspace.plugins, name, typed)

    def _watch(self, event: Event) -> None:
        self.transcript.watch(event)
        self.screen.refresh()
        if event["type"] == "message_update":
            self._pacing.count_delta()
            return
        self._status.watch(event)
        self.view.surfaces.nudge()
        if not self._is_repeated_failure(event):
            warn_of_failure(self.view, event)
        match event:
            case {"type": "run_failed", "error": why} | {"type": "compaction_end", "errorMessage": why}:
                self.say(f"error: {why}", "error")
            case {"type": "budget_exceeded", "message": why}:
                self.say(f"{why} /continue goes on.", "warning")
            case {"type": "compaction_end", "result": result}:
                self.transcript.add({"role": "compactionSummary", "summary": result["summary"]})

    def _is_repeated_failure(self, event: Event) -> bool:
        """Say whether this is a known failure of something that is asked for at every frame or key."""
        if event["type"] != "extension_error" or not event["event"].startswith(_ASKED_OFTEN):
            return False
        failure = event["package"], event["event"], event["error"]
        is_known = failure in self._failures
        self._failures.add(failure)
        return is_known

    def _finished(self) -> list[Line]:
        self.transcript.settle()
        self.screen.set_title(self.view.surfaces.text("title") or self._status.title())
        if self.agent.is_busy:
            self.screen.refresh(1)  # for the clock
        return self.view.scrollback.take()

    def _above(self) -> list[Line]:
        blocks, keymap = list(self.transcript.live()), self.dialogs.keymap
        if self._shell.running:
            blocks.append(self.transcript.look.message(self._shell.running))
        lines = [line for block in blocks if block for line in (*block, [])]
        lines += self._status.queue(keymap.name("app.message.dequeue"))
        is_working = self.agent.is_busy and not self.view.surfaces.has("workingHidden")
        if is_working or self._shell.running:
            lines.append(
                self._status.activity(keymap.name("app.interrupt"), self.view.surfaces.text("working"))
            )
        return lines + self.view.widget_lines() + self.view.surfaces.lines("aboveEditor")

    def _below(self) -> list[Line]:
        menu = self.editor.menu(self.screen.width, self.settings.autocomplete_max_visible)
        surfaces, statuses = self.view.surfaces, list(self.view.statuses.values())
        footer = surfaces.lines("footer")
        if not surfaces.has("footer"):
            footer = self._status.footer(self.screen.width, statuses)
        return menu + surfaces.lines("belowEditor") + footer

    def _stand_in(self) -> list[Line] | None:
        editor = self.view.surfaces.editor
        return editor.lines("editor") if editor and not self.dialogs.current else None

    def _has_lent_keys(self) -> bool:
        """Say whether keys go to an extension's editor or box, which draws its own cursor."""
        surfaces = self.view.surfaces
        return not self.dialogs.current and bool(surfaces.editor or surfaces.focused)

    def _border_role(self) -> str:
        return (
            "bashMode" if self.editor.buffer.text.startswith("!") else f"thinking{self.agent.thinking_level}"
        )

    def _interrupted(self, signals: Signals) -> None:
        """While another program has the terminal, ctrl+c is meant for that one.

        An extension's program gets it as a key. So if it comes here, the extension is running none.
        """
        if self.screen.is_handed_over:
            self.view.take_terminal_back()
        else:
            signals.receive(signal.SIGINT)
