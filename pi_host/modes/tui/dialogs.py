"""Questions that take the editor's place until they are answered."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import AnyContainer, FormattedTextControl, HSplit, Window
from prompt_toolkit.layout.processors import BeforeInput, PasswordProcessor

from pi_host.modes.tui.editing import editing_keys, field
from pi_host.modes.tui.keys import Keymap
from pi_host.modes.tui.screen import Line, Screen, joined, one_line, plain

VISIBLE_ROWS = 12


class Row(NamedTuple):
    label: str
    value: Any
    detail: str = ""
    indent: str = ""


class Picked(NamedTuple):
    value: Any  # None if the list was empty
    action: str | None  # None for a plain choice


class Dialogs:
    """They are shown one at a time, in the order that they were asked."""

    def __init__(self, screen: Screen, keymap: Keymap) -> None:
        self.keymap = keymap
        self.current: AnyContainer | None = None
        self._screen, self._turn = screen, asyncio.Lock()

    async def choose(self, title: str, rows: Sequence[Row], current: Any = None, **options: Any) -> Any:
        picked = await self.pick(title, rows, current, **options)
        return picked.value if picked else None

    async def confirm(self, title: str) -> bool:
        """It opens on No, since the user may be in the middle of typing something else."""
        return bool(await self.choose(title, [Row("Yes", True), Row("No", False)], False))

    async def pick(
        self,
        title: str,
        rows: Sequence[Row],
        current: Any = None,
        *,
        actions: Mapping[str, str] = {},
        on_move: Callable[[Any], None] = lambda value: None,
    ) -> Picked | None:
        """A list that typing narrows. `actions` are other keys that end it, each with a word for the hint."""
        keys, answer = self._keys()
        menu = _Menu(rows, current, on_move)
        search = Buffer(multiline=False, on_text_changed=lambda buffer: menu.narrow(buffer.text))

        def finish(action: str | None, event: object) -> None:
            if action or menu.rows:
                answer(Picked(menu.value, action))

        for name, step in {"up": -1, "down": 1, "pageUp": -VISIBLE_ROWS, "pageDown": VISIBLE_ROWS}.items():
            self.keymap.bind(keys, f"tui.select.{name}", partial(menu.move, step))
        self.keymap.bind(keys, "tui.select.confirm", partial(finish, None))
        for action in actions:
            self.keymap.bind(keys, action, partial(finish, action))
        body = [
            field(search, keys, input_processors=[BeforeInput("> ", "class:dim")]),
            Window(FormattedTextControl(lambda: menu.text(self._screen.height - 9)), dont_extend_height=True),
        ]
        picked: Picked | None = await self._show(
            title, body, {"tui.select.confirm": "choose", **actions}, answer
        )
        return picked

    async def ask(
        self, title: str, text: str = "", *, secret: bool = False, multiline: bool = False
    ) -> str | None:
        keys, answer = self._keys()
        buffer = Buffer(document=Document(text))
        self.keymap.bind(keys, "tui.input.submit", lambda event: answer(buffer.text))
        hints = {"tui.input.submit": "done"}
        if multiline:
            self.keymap.bind(keys, "tui.input.newLine", lambda event: buffer.newline(copy_margin=False))
            hints["tui.input.newLine"] = "new line"
        body = [field(buffer, keys, input_processors=[PasswordProcessor()] * secret)]
        said: str | None = await self._show(title, body, hints, answer)
        return said

    def _keys(self) -> tuple[KeyBindings, "_Answer"]:
        keys, answer = editing_keys(self.keymap), _Answer()
        self.keymap.bind(keys, "tui.select.cancel", lambda event: answer(None))
        return keys, answer

    async def _show(self, title: str, body: list[Window], hints: dict[str, str], answer: "_Answer") -> Any:
        hints = hints | {"tui.select.cancel": "cancel"}
        hint = " · ".join(f"{self.keymap.name(action)} {word}" for action, word in hints.items())
        heading = Window(
            FormattedTextControl(joined(plain(title, "strong"))), wrap_lines=True, dont_extend_height=True
        )
        layout = self._screen.app.layout
        async with self._turn:
            editor = layout.current_window
            self.current = HSplit(
                [heading, *body, Window(FormattedTextControl([("class:dim", hint)]), height=1)]
            )
            layout.focus(body[0])
            self._screen.app.invalidate()
            try:
                return await answer.future
            finally:
                self.current = None
                layout.focus(editor)
                self._screen.app.invalidate()


class _Answer:
    def __init__(self) -> None:
        self.future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def __call__(self, value: Any) -> None:
        if not self.future.done():
            self.future.set_result(value)


class _Menu:
    def __init__(self, rows: Sequence[Row], current: Any, on_move: Callable[[Any], None]) -> None:
        self.rows = self._all = rows
        self._place = next((place for place, row in enumerate(rows) if row.value == current), 0)
        self._on_move = on_move

    @property
    def value(self) -> Any:
        return self.rows[self._place].value if self.rows else None

    def narrow(self, search: str) -> None:
        words = search.lower().split()
        self.rows = [row for row in self._all if all(w in f"{row.label} {row.detail}".lower() for w in words)]
        self.rows.sort(key=lambda row: row.label.lower() != search.lower())
        self._place = 0
        self.move(0)

    def move(self, step: int, event: object = None) -> None:
        if count := len(self.rows):
            place = self._place + step
            self._place = place % count if abs(step) == 1 else min(max(place, 0), count - 1)
            self._on_move(self.value)

    def text(self, room: int) -> Line:
        lines = menu_lines(self.rows, self._place, max(3, min(VISIBLE_ROWS, room)))
        return joined(lines or plain("  nothing matches" if self._all else "  none", "dim"))


def menu_lines(rows: Sequence[Row], chosen: int, height: int) -> list[Line]:
    top = max(0, min(chosen - height // 2, len(rows) - height))
    shown = rows[top : top + height]
    column = min(32, max((len(row.label) for row in shown), default=0))
    lines: list[Line] = [
        [
            ("class:accent", "→ " if place == chosen else "  "),
            ("class:dim", row.indent),
            ("class:accent,strong,selectedBg" if place == chosen else "", one_line(row.label).ljust(column)),
            ("class:muted", f"  {one_line(row.detail)}"),
        ]
        for place, row in enumerate(shown, top)
    ]
    return lines + plain(f"  ({chosen + 1}/{len(rows)})", "dim") * (len(rows) > height)
