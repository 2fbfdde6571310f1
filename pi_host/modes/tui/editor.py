"""Where the user types: history, completion, large pastes and images."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from pi_host.modes.tui.completion import Completions
from pi_host.modes.tui.dialogs import Row, menu_lines
from pi_host.modes.tui.editing import editing_keys, field, pasted
from pi_host.modes.tui.keys import Keymap
from pi_host.modes.tui.screen import Line
from pi_sdk import PiError

LARGE_PASTE_LINES, LARGE_PASTE_CHARS = 10, 1000
_PASTE_MARK = re.compile(r"\[paste #\d+: \d+ \w+\]")
_IMAGE_MENTION = re.compile(r'(?<!\S)@(?:"([^"]+)"|(\S+))')
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")


class Editor:
    def __init__(self, completions: Completions) -> None:
        self._completer: Completer = completions
        self.buffer = Buffer(completer=ThreadedCompleter(completions), complete_while_typing=True)
        self.window = field(self.buffer, KeyBindings())
        self._pastes: dict[str, str] = {}

    @property
    def text(self) -> str:
        """With each large paste in the place of its mark."""
        return _PASTE_MARK.sub(lambda mark: self._pastes.get(mark[0], mark[0]), self.buffer.text)

    @text.setter
    def text(self, text: str) -> None:
        self.buffer.document = Document(text)

    def take(self) -> str:
        text = self.text.strip()
        self.buffer.reset(append_to_history=True)
        return text

    def remember(self, said: Iterable[str]) -> None:
        self.buffer.history = InMemoryHistory(list(said))
        self.buffer.reset(self.buffer.document)

    def menu(self, height: int) -> list[Line]:
        if not (state := self.buffer.complete_state):
            return []
        rows = [Row(each.display_text, None, each.display_meta_text) for each in state.completions]
        return menu_lines(rows, state.complete_index or 0, height)

    def bind(self, keymap: Keymap, submit: Callable[[], object], more: Callable[[KeyBindings], None]) -> None:
        keys, buffer = editing_keys(keymap), self.buffer
        keys.add(Keys.BracketedPaste)(self._paste)
        keymap.bind(keys, "tui.input.newLine", lambda event: buffer.newline(copy_margin=False))
        keymap.bind(keys, "tui.input.tab", lambda event: self._complete())
        keymap.bind(keys, "tui.input.submit", lambda event: self._enter(submit))
        more(keys)
        completing = Condition(lambda: bool(buffer.complete_state and buffer.complete_state.completions))
        keymap.bind(keys, "tui.select.up", lambda event: self._move(-1), completing)
        keymap.bind(keys, "tui.select.down", lambda event: self._move(1), completing)
        keymap.bind(keys, "app.interrupt", lambda event: buffer.cancel_completion(), completing)
        self.window.content.key_bindings = keys  # type: ignore[attr-defined]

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
        self.buffer.insert_text("".join(f'@"{name}" ' for name in found))

    def _enter(self, submit: Callable[[], object]) -> None:
        buffer, state = self.buffer, self.buffer.complete_state
        if buffer.document.text_before_cursor.endswith("\\"):  # for terminals that have no shift+enter
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        elif state and state.completions:
            is_command = state.completions[0].text.startswith("/") and " " not in buffer.text.strip()
            self._complete()
            if is_command:
                submit()
        else:
            submit()

    def _complete(self) -> None:
        state = self.buffer.complete_state
        if state and state.completions:
            self.buffer.apply_completion(state.current_completion or state.completions[0])
            return
        asked = CompleteEvent(completion_requested=True)
        found = list(self._completer.get_completions(self.buffer.document, asked))
        if len(found) == 1:
            self.buffer.apply_completion(found[0])
        elif found:
            self.buffer.start_completion(complete_event=asked)

    def _move(self, step: int) -> None:
        if state := self.buffer.complete_state:
            self.buffer.go_to_completion(((state.complete_index or 0) + step) % len(state.completions))

    def _paste(self, event: KeyPressEvent) -> None:
        text = pasted(event)
        lines, dropped = text.count("\n") + 1, text.strip().strip("'\"").replace("\\ ", " ")
        if lines > LARGE_PASTE_LINES or len(text) > LARGE_PASTE_CHARS:
            size = f"{lines} lines" if lines > LARGE_PASTE_LINES else f"{len(text)} characters"
            self._pastes[mark := f"[paste #{len(self._pastes) + 1}: {size}]"] = text
            text = mark
        elif dropped.startswith("/") and dropped.lower().endswith(_IMAGE_SUFFIXES) and lines == 1:
            text = f'@"{dropped}" '
        self.buffer.insert_text(text)


def mentioned_images(text: str, cwd: Path) -> list[str]:
    names = (quoted or bare for quoted, bare in _IMAGE_MENTION.findall(text))
    images = (name for name in names if name.lower().endswith(_IMAGE_SUFFIXES))
    return [name for name in images if os.path.isfile(cwd / os.path.expanduser(name))]
