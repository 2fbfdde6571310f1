"""A field of text with Pi's keys for moving and deleting."""

from typing import Any

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.key_binding.bindings.named_commands import get_by_name
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Window

from pi_host.modes.tui.keys import DEFAULTS, Keymap, bind

_READLINE = {
    "historyPrevious": "previous-history",
    "historyNext": "next-history",
    "cursorWordLeft": "backward-word",
    "cursorWordRight": "forward-word",
    "cursorLineStart": "beginning-of-line",
    "cursorLineEnd": "end-of-line",
    "deleteCharBackward": "backward-delete-char",
    "deleteCharForward": "delete-char",
    "deleteWordBackward": "backward-kill-word",
    "deleteWordForward": "kill-word",
    "deleteToLineStart": "unix-line-discard",
    "deleteToLineEnd": "kill-line",
    "yank": "yank",
    "yankPop": "yank-pop",
}


def editing_keys(keymap: Keymap) -> KeyBindings:
    """A later binding wins, so a usual key does nothing unless the keymap still has it."""
    keys = KeyBindings()
    bind(keys, " ".join(DEFAULTS.values()).replace("shift+l", "").split(), lambda event: None)
    for action, name in _READLINE.items():
        keymap.bind(keys, f"tui.editor.{action}", get_by_name(name).handler)
    keymap.bind(keys, "tui.editor.cursorLeft", lambda event: _step(event.current_buffer, -1))
    keymap.bind(keys, "tui.editor.cursorRight", lambda event: _step(event.current_buffer, 1))
    keymap.bind(keys, "tui.editor.cursorUp", lambda event: event.current_buffer.auto_up())
    keymap.bind(keys, "tui.editor.cursorDown", lambda event: event.current_buffer.auto_down())
    keymap.bind(keys, "tui.editor.undo", get_by_name("undo"))  # type: ignore[arg-type]
    keys.add(Keys.BracketedPaste)(lambda event: event.current_buffer.insert_text(pasted(event)))
    return keys


def pasted(event: KeyPressEvent) -> str:
    return event.data.replace("\r\n", "\n").replace("\r", "\n")


def field(buffer: Buffer, keys: KeyBindings, **options: Any) -> Window:
    control = BufferControl(buffer, key_bindings=keys, **options)
    return Window(control, wrap_lines=True, dont_extend_height=True)


def _step(buffer: Buffer, step: int) -> None:
    buffer.cursor_position += step
