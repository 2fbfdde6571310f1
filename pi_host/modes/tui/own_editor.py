"""An extension's editor in the place of ours, which stays behind it and holds a copy of its text."""

import re
from collections.abc import Callable, Iterable

from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from pi_host.modes.tui.actions import Actions
from pi_host.modes.tui.extensions.client import Client, as_sent
from pi_host.modes.tui.input.editor import Editor
from pi_host.modes.tui.input.keys import keys_of
from pi_host.modes.tui.view import TuiView
from pi_host.plugins.plugin import Plugin

# These reach outside the session. With a confined editor they take the user's own key, and not its word.
_OUTSIDE = ("app.suspend", "app.editor.external", "app.clipboard.pasteImage", "app.message.copy")
_LANES = {"tui.input.submit": "steer", "app.message.followUp": "followUp"}
_REMEMBERED_KEYS, _HISTORY = 10_000, 100
_PASTED = "\0"  # stands for a paste, since no line of one was typed


class OwnEditor:
    def __init__(
        self,
        view: TuiView,
        editor: Editor,
        actions: Callable[[], Actions],
        enter: Callable[[str, str], None],
    ) -> None:
        self._view, self._editor, self._actions, self._enter = view, editor, actions, enter
        self._shared = ""  # the text that both editors are known to have
        self._typed = ""  # the user's latest keys, less those that were rubbed out
        view.surfaces.on_new_editor, view.keys.to_editor = self._begin, self._press
        editor.buffer.on_text_changed += self._share_text

    def edited(self, plugin: Plugin, text: str, action: str | None) -> None:
        """Take the text of an extension's editor, and do what a key there stood for."""
        client = self._view.surfaces.editor
        if not client or client.plugin is not plugin:
            return
        self._shared = "" if action in _LANES else text
        self._editor.text = self._shared
        if plugin.grant:
            self._view.draft_author = plugin.owner.name
        if action is None:
            return
        if action == "app.clear":  # it is not stuck, and a second press will quit
            client.last_keys = ""
        if action in _LANES:
            self._submit(text.strip(), _LANES[action])
        elif not (plugin.grant and action in _OUTSIDE):
            self._actions().perform(action)

    def share_history(self) -> None:
        if client := self._view.surfaces.editor:
            client.post(history=list(self._editor.buffer.history.load_history_strings())[:_HISTORY][::-1])

    def _begin(self, client: Client) -> None:
        self._editor.buffer.cancel_completion()
        self._shared = self._editor.text
        client.post(text=self._shared)  # with what was typed while the editor was being made
        self.share_history()

    def _share_text(self, buffer: object) -> None:
        client = self._view.surfaces.editor
        if client and self._editor.text != self._shared:
            self._shared = self._editor.text
            client.post(text=self._shared)

    def _press(self, client: Client, presses: list[KeyPress]) -> list[KeyPress]:
        """Send keys to the extension's editor. Return those of shortcuts, which our own editor acts on."""
        kept = set(self._actions().shortcuts)
        if client.plugin.grant:
            chords = self._view.dialogs.keymap.chords
            kept |= {keys_of(chord) for action in _OUTSIDE for chord in chords[action]}
        ours, theirs = _split(presses, kept)
        if theirs:
            typed = "".join(_PASTED if each.key == Keys.BracketedPaste else each.data for each in theirs)
            self._typed = _without_rubbed_out(self._typed + typed)[-_REMEMBERED_KEYS:]
            client.press(as_sent(theirs))
        return ours

    def _submit(self, text: str, lane: str) -> None:
        *lines, self._typed = self._typed.split("\r")
        if text in map(str.strip, lines):  # the user typed just this, whoever passed it on
            self._view.draft_author = None
        self._enter(text, lane)


def _split(
    presses: list[KeyPress], chords: Iterable[tuple[str, ...]]
) -> tuple[list[KeyPress], list[KeyPress]]:
    """Divide presses into those that make up one of the chords, and the rest."""
    matching: list[KeyPress] = []
    rest: list[KeyPress] = []
    place = 0
    while place < len(presses):
        ahead = tuple(press.key for press in presses[place : place + 2])
        size = next((len(chord) for chord in chords if ahead[: len(chord)] == chord), 0)
        (matching if size else rest).extend(presses[place : place + max(size, 1)])
        place += max(size, 1)
    return matching, rest


def _without_rubbed_out(keys: str) -> str:
    count = 1
    while count:
        keys, count = re.subn(r"[^\r\x7f]\x7f", "", keys)
    return keys
