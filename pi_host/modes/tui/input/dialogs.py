"""Questions that take the editor's place until they are answered."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import AnyContainer, FormattedTextControl, HSplit, Window

from pi_host.modes.tui.display.layout import window_of
from pi_host.modes.tui.display.lines import joined, plain
from pi_host.modes.tui.display.screen import Screen
from pi_host.modes.tui.input.field import editing_keys, field
from pi_host.modes.tui.input.keys import Keymap
from pi_host.modes.tui.input.menu import VISIBLE_ROWS, Menu, Row
from pi_host.modes.tui.input.wrapping import as_typed


class Picked(NamedTuple):
    value: Any  # None if the list was empty
    action: str | None  # None for a plain choice


class PendingAnswer:
    def __init__(self) -> None:
        self.future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def __call__(self, value: Any) -> None:
        if not self.future.done():
            self.future.set_result(value)


class Dialogs:
    """They are shown one at a time, in the order that they were asked."""

    def __init__(self, screen: Screen, keymap: Keymap) -> None:
        self.keymap = keymap
        self._in_turn: AnyContainer | None = None
        self._in_front: AnyContainer | None = None
        self._editor: Window | None = None  # what had the focus before any dialog
        self._whole_screen = asyncio.Lock()  # held by a dialog that covers it, and by one that interrupts
        self.unanswered = 0
        self._screen, self._turn = screen, asyncio.Lock()

    @property
    def current(self) -> AnyContainer | None:
        """The dialog that is on the screen, and has the keys."""
        return self._in_front or self._in_turn

    async def choose(self, title: str, rows: Sequence[Row], current: Any = None, **options: Any) -> Any:
        picked = await self.pick(title, rows, current, **options)
        return picked.value if picked else None

    async def confirm(self, title: str, *, narrows: bool = True) -> bool:
        """It opens on No, since the user may be in the middle of typing something else.

        Without `narrows`, no letter leads to Yes. That is for a question whose moment another can choose.
        """
        return bool(await self.choose(title, [Row("Yes", True), Row("No", False)], False, narrows=narrows))

    async def pick(
        self,
        title: str,
        rows: Sequence[Row],
        current: Any = None,
        *,
        actions: Mapping[str, str] = {},
        on_move: Callable[[Any], None] = lambda value: None,
        later: AsyncIterator[Sequence[Row]] | None = None,
        narrows: bool = True,
    ) -> Picked | None:
        """A list that typing narrows, unless `narrows` is off.

        `actions` are other keys that end it, each with a word for the hint. Each list from `later` takes the
        place of the rows.
        """
        (keys, answer), screen = self.keys(), self._screen
        menu = Menu(rows, current, on_move)
        search = Buffer(multiline=False)
        if narrows:
            search.on_text_changed += lambda buffer: menu.narrow(buffer.text)

        def finish(action: str | None, event: object) -> None:
            if action or menu.rows:
                answer(Picked(menu.value, action))

        for name, step in {"up": -1, "down": 1, "pageUp": -VISIBLE_ROWS, "pageDown": VISIBLE_ROWS}.items():
            self.keymap.bind(keys, f"tui.select.{name}", partial(menu.move, step))
        self.keymap.bind(keys, "tui.select.confirm", partial(finish, None))
        for action in actions:
            self.keymap.bind(keys, action, partial(finish, action))
        body = [
            field(search, keys, prompt="> "),
            window_of(lambda: menu.lines(screen.width, screen.height - 9)),
        ]
        growing = asyncio.create_task(self._grow(menu, later, answer)) if later else None
        try:
            picked: Picked | None = await self._framed(
                title, body, {"tui.select.confirm": "choose", **actions}, answer
            )
        finally:
            if growing:
                growing.cancel()
        return picked

    async def ask(
        self, title: str, text: str = "", *, secret: bool = False, multiline: bool = False
    ) -> str | None:
        keys, answer = self.keys()
        buffer = Buffer(document=Document(text))
        self.keymap.bind(keys, "tui.input.submit", lambda event: answer(buffer.text))
        hints = {"tui.input.submit": "done"}
        if multiline:
            self.keymap.bind(keys, "tui.input.newLine", lambda event: buffer.newline(copy_margin=False))
            hints["tui.input.newLine"] = "new line"
        body = [field(buffer, keys, (lambda char: ("", "*")) if secret else as_typed)]
        said: str | None = await self._framed(title, body, hints, answer)
        return said

    def keys(self) -> tuple[KeyBindings, PendingAnswer]:
        """The keys that every dialog has, and the answer that cancelling gives None to."""
        keys, answer = editing_keys(self.keymap), PendingAnswer()
        self.keymap.bind(keys, "tui.select.cancel", lambda event: answer(None))
        return keys, answer

    async def show(self, dialog: HSplit, answer: PendingAnswer, *, full_screen: bool = False) -> Any:
        """In its turn, until it is answered. Its first field has the focus."""
        with self._waiting():
            async with self._turn, self._whole_screen if full_screen else nullcontext():
                try:
                    with self._screen.covered_by(dialog) if full_screen else nullcontext():
                        self._change(dialog, self._in_front)
                        return await answer.future
                finally:
                    self._change(None, self._in_front)

    async def interrupt(self, dialog: HSplit, answer: PendingAnswer) -> Any:
        """Show a dialog in place of the one whose turn it is, which may be waiting for this answer."""
        with self._waiting():
            async with self._whole_screen:
                try:
                    self._change(self._in_turn, dialog)
                    return await answer.future
                finally:
                    self._change(self._in_turn, None)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self.unanswered += 1
        self._screen.app.invalidate()
        try:
            yield
        finally:
            self.unanswered -= 1
            self._screen.app.invalidate()

    def _change(self, in_turn: AnyContainer | None, in_front: AnyContainer | None) -> None:
        app = self._screen.app
        if not self.current:
            self._editor = app.layout.current_window
        self._in_turn, self._in_front = in_turn, in_front
        if focused := self.current or self._editor:
            app.layout.focus(focused)
        app.invalidate()

    async def _framed(
        self, title: str, body: Sequence[AnyContainer], hints: dict[str, str], answer: PendingAnswer
    ) -> Any:
        def wrapped(text: str, role: str) -> Window:
            control = FormattedTextControl(lambda: joined(plain(text, role, self._screen.width)))
            return Window(control, wrap_lines=True, dont_extend_height=True)

        hint = self.keymap.hint(hints | {"tui.select.cancel": "cancel"})
        return await self.show(HSplit([wrapped(title, "strong"), *body, wrapped(hint, "dim")]), answer)

    async def _grow(self, menu: Menu, later: AsyncIterator[Sequence[Row]], answer: PendingAnswer) -> None:
        menu.is_growing = True
        try:
            async for rows in later:
                menu.replace(rows)
                self._screen.refresh()
        except Exception as error:
            answer.future.set_exception(error)
        menu.is_growing = False
        self._screen.refresh()
