"""Where the user types: history, completion, large pastes and images."""

import os
import re
import tempfile
from collections.abc import Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import DynamicKeyBindings, KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import Window

from pi_host.modes.tui.display.lines import Line
from pi_host.modes.tui.input.completion import IMAGE_SUFFIXES, Argument, Completions, Suggestion
from pi_host.modes.tui.input.field import editing_keys, pasted
from pi_host.modes.tui.input.keys import Keymap
from pi_host.modes.tui.input.menu import Row, menu_lines
from pi_host.modes.tui.input.wrapping import WrappedControl, as_typed
from pi_sdk import PiError

LARGE_PASTE_LINES, LARGE_PASTE_CHARS = 10, 1000
_FIRST_MARK = 0x10FFFD  # the last character for private use; later marks count down
_IMAGE_MENTION = re.compile(r'(?<!\S)@(?:"([^"]+)"|(\S+))')


class Editor:
    """A large paste is one character of the buffer, drawn as a mark. So no key can take a part of it."""

    def __init__(
        self, completions: Completions, start: Callable[[Coroutine[Any, Any, object]], None]
    ) -> None:
        self._start = start
        self.buffer = Buffer(completer=completions, complete_while_typing=True)
        self.unsent: list[str] = []  # messages that wait for a model to be set up
        self._completions = completions
        completions.on_answered = self._catch_up
        self._keys = KeyBindings()
        keys = DynamicKeyBindings(lambda: self._keys)  # prompt_toolkit remembers the object that it saw first
        self.window = Window(WrappedControl(self.buffer, keys, self._spelling), dont_extend_height=True)
        self._pastes: dict[int, str] = {}
        self._marks: dict[str, str] = {}

    @property
    def text(self) -> str:
        """With each large paste in the place of its mark."""
        return self.buffer.text.translate(self._pastes)

    @text.setter
    def text(self, text: str) -> None:
        self.buffer.document = Document(text)

    def take(self) -> str:
        text = self.text.strip()
        self.buffer.reset(append_to_history=True)
        return text

    def take_over(self, other: "Editor") -> None:
        """Go on with another editor's draft and history."""
        self._pastes, self._marks, self.buffer.history = other._pastes, other._marks, other.buffer.history
        self.buffer.reset(other.buffer.document)

    def put_back(self, *texts: str) -> None:
        """Before whatever was typed meanwhile."""
        if texts:
            self.text = "\n\n".join(filter(None, [*texts, self.buffer.text]))

    def restore_unsent(self) -> None:
        self.put_back(*self.unsent)
        self.unsent.clear()

    def remember(self, said: Iterable[str]) -> None:
        self.buffer.history = InMemoryHistory(list(said))
        self.buffer.reset(self.buffer.document)

    def menu(self, width: int, height: int) -> list[Line]:
        if not (state := self.buffer.complete_state):
            return []
        rows = [Row(each.display_text, None, each.display_meta_text) for each in state.completions]
        return menu_lines(rows, self._chosen, width, height)

    def bind(self, keymap: Keymap, submit: Callable[[], object], more: Callable[[KeyBindings], None]) -> None:
        keys, buffer = editing_keys(keymap), self.buffer
        keys.add(Keys.BracketedPaste)(self._paste)
        keymap.bind(keys, "tui.input.newLine", lambda event: buffer.newline(copy_margin=False))
        keymap.bind(keys, "tui.editor.deleteCharBackward", lambda event: self._rub_out())
        keymap.bind(keys, "tui.input.tab", lambda event: self._complete())
        keymap.bind(keys, "tui.input.submit", lambda event: self._enter(submit))
        more(keys)
        completing = Condition(lambda: bool(buffer.complete_state and buffer.complete_state.completions))
        keymap.bind(keys, "tui.select.up", lambda event: self._move(-1), completing)
        keymap.bind(keys, "tui.select.down", lambda event: self._move(1), completing)
        keymap.bind(keys, "app.interrupt", lambda event: buffer.cancel_completion(), completing)
        self._keys = keys

    def paste_image(self) -> None:
        from PIL import ImageGrab

        try:
            found = ImageGrab.grabclipboard()
        except (NotImplementedError, OSError) as error:
            raise PiError(f"Cannot read the clipboard: {error}") from None
        if not found:
            raise PiError("There is no image in the clipboard.")
        if not isinstance(found, list):
            with tempfile.NamedTemporaryFile(prefix="pi-", suffix=".png", delete=False) as file:
                found.save(file, "PNG")
            found = [file.name]
        self.buffer.insert_text(self._mentions(found))

    def _mentions(self, names: Iterable[str]) -> str:
        """One that touches the word before it would attach nothing."""
        gap = " " if self.buffer.document.text_before_cursor[-1:].strip() else ""
        return gap + "".join(f'@"{name}" ' for name in names)

    @property
    def _chosen(self) -> int | None:
        """The offer that Enter would take."""
        if not (state := self.buffer.complete_state) or not state.completions:
            return None
        return (
            state.complete_index if isinstance(state.completions[0], Argument) else state.complete_index or 0
        )

    def _spelling(self, char: str) -> tuple[str, str]:
        return ("class:accent", self._marks[char]) if char in self._marks else as_typed(char)

    def _enter(self, submit: Callable[[], object]) -> None:
        buffer, state = self.buffer, self.buffer.complete_state
        if buffer.document.text_before_cursor.endswith("\\"):  # for terminals that have no shift+enter
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        elif state and self._chosen is not None:
            offer = state.completions[0]
            is_command = offer.text.startswith("/") and " " not in buffer.text.strip()
            self._complete()
            if is_command or isinstance(offer, Argument):
                submit()
        else:
            submit()

    def _complete(self) -> None:
        state = self.buffer.complete_state
        if state and state.completions:
            self._accept(state.current_completion or state.completions[0])
            return
        asked = CompleteEvent(completion_requested=True)
        if self._completions.has_extensions():
            self._start(self._complete_slowly(asked))
        else:
            self._offer(list(self._completions.get_completions(self.buffer.document, asked)), asked)

    async def _complete_slowly(self, asked: CompleteEvent) -> None:
        document = self.buffer.document
        found = [each async for each in self._completions.get_completions_async(document, asked)]
        if self.buffer.document == document:
            self._offer(found, asked)

    def _offer(self, found: list[Completion], asked: CompleteEvent) -> None:
        if len(found) == 1:
            self._accept(found[0])
        else:
            self.buffer.start_completion(complete_event=asked)

    def _accept(self, offer: Completion) -> None:
        self.buffer.apply_completion(offer)
        if isinstance(offer, Suggestion):
            self._start(self._reword(offer, self.buffer.document))

    async def _reword(self, offer: Suggestion, guess: Document) -> None:
        """Put in an extension's offer as it would have it, and keep what was typed meanwhile."""
        wanted, now = await offer.accept(), self.buffer.document
        if not wanted or now.text_after_cursor != guess.text_after_cursor:
            return
        if now.text_before_cursor.startswith(guess.text_before_cursor):
            before = wanted.text_before_cursor + now.text_before_cursor[guess.cursor_position :]
            self.buffer.document = Document(before + wanted.text_after_cursor, len(before))

    def _move(self, step: int) -> None:
        if state := self.buffer.complete_state:
            place = min(step, 0) if self._chosen is None else self._chosen + step
            self.buffer.go_to_completion(place % len(state.completions))

    def _rub_out(self) -> None:
        self.buffer.delete_before_cursor()
        self._catch_up(None)

    def _catch_up(self, offered_for: Document | None) -> None:
        """prompt_toolkit itself asks for offers only when text is added."""
        if offered_for != self.buffer.document:
            self.buffer.start_completion(complete_event=CompleteEvent(text_inserted=True))

    def _paste(self, event: KeyPressEvent) -> None:
        text = pasted(event)
        lines, dropped = (
            text.removesuffix("\n").count("\n") + 1,
            text.strip().strip("'\"").replace("\\ ", " "),
        )
        if lines > LARGE_PASTE_LINES or len(text) > LARGE_PASTE_CHARS:
            size = f"{lines} lines" if lines > LARGE_PASTE_LINES else f"{len(text)} characters"
            self._pastes[code := _FIRST_MARK - len(self._pastes)] = text
            self._marks[text := chr(code)] = f"[paste #{len(self._pastes)}: {size}]"
        elif dropped.startswith("/") and dropped.lower().endswith(IMAGE_SUFFIXES) and os.path.isfile(dropped):
            text = self._mentions([dropped])
        self.buffer.insert_text(text)


def mentioned_images(text: str, cwd: Path) -> list[str]:
    names = (quoted or bare for quoted, bare in _IMAGE_MENTION.findall(text))
    images = (name for name in names if name.lower().endswith(IMAGE_SUFFIXES))
    return [name for name in images if os.path.isfile(cwd / os.path.expanduser(name))]
