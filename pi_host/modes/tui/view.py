"""What a session and its extensions can show, and ask, in the terminal."""

import termios
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from pi_host.agent.view import View
from pi_host.config.places import Places
from pi_host.modes.tui.display.lines import Line, plain
from pi_host.modes.tui.display.screen import Screen
from pi_host.modes.tui.display.scrollback import Scrollback
from pi_host.modes.tui.extensions.key_routes import KeyRoutes
from pi_host.modes.tui.extensions.lending import Lending
from pi_host.modes.tui.extensions.surfaces import Surfaces
from pi_host.modes.tui.input.dialogs import Dialogs
from pi_host.modes.tui.input.keys import Keymap
from pi_host.modes.tui.input.menu import Row
from pi_host.plugins.plugin import Plugin
from pi_sdk.text import printable

if TYPE_CHECKING:
    from pi_host.security.asking.question import Answer, Question

MAX_WIDGET_LINES = 10


class TuiView(View):
    mode = "tui"
    has_ui = can_allow = True

    def __init__(self, places: Places) -> None:
        self.screen = Screen()
        self.scrollback = Scrollback(self.screen)
        self.dialogs = Dialogs(self.screen, Keymap(places.agent_dir / "keybindings.json", self.warn))
        self.surfaces = Surfaces(self.screen, self.scrollback, self.dialogs)
        self.keys, lending = KeyRoutes(self.screen, self.surfaces, self.dialogs), Lending(self.screen)
        self.surfaces.on_forget, self._lending = lending.return_terminal, lending
        # What serves each of the `TERMINAL_REQUESTS`. The terminal adds those that need a session.
        self.requests: dict[str, Callable[..., Any]] = {
            "draw": self.surfaces.draw,
            "float": self.surfaces.float,
            "next_input": self.surfaces.next_input,
            "judge_key": self.keys.judge_key,
            "lend_terminal": lending.lend_terminal,
            "return_terminal": lending.return_terminal,
            "signal_terminal": lending.signal_terminal,
        }
        self.is_expanded: Callable[[], bool] = bool
        self.typed: Callable[[], str] = str
        self.on_move: Callable[[str], None] = lambda action: None
        self._warned: set[str] = set()
        self.statuses: dict[str, str] = {}
        self.widgets: dict[str, list[str]] = {}
        self.set_editor_text: Callable[[str], None] = lambda text: None
        self.ask_trust = lambda resources: self.ask_now(f"{resources}\nLoad them?")
        self.ask_install = self._ask_install

    async def ask(self, method: str, params: dict[str, Any]) -> Any:
        title = params["title"]
        if not self.screen.app.is_running:
            return None
        if method == "select":
            return await self.dialogs.choose(title, [Row(each, each) for each in params["options"]])
        if method == "confirm":
            return await self.dialogs.confirm(f"{title}\n{params.get('message', '')}".strip())
        if method == "editor":
            return await self.dialogs.ask(title, params.get("prefill", ""), multiline=True)
        return await self.dialogs.ask(
            f"{title} ({params['placeholder']})" if params.get("placeholder") else title
        )

    async def allows(self, question: "Question") -> "Answer":
        from pi_host.modes.tui.input.permission import ask_permission

        if not self.screen.app.is_running or self.screen.app.is_done:
            return "no"
        return await ask_permission(question, self.dialogs, self.screen)

    def show(self, method: str, params: dict[str, Any]) -> None:
        if method == "notify":
            level = params.get("notifyType", "info")
            prefix, role = ("", "muted") if level == "info" else (f"{level}: ", level)
            self.scrollback.say(prefix + params["message"], role)
        elif method == "setStatus":
            self.statuses = _with(self.statuses, params["statusKey"], params.get("statusText"))
        elif method == "setWidget":
            self.widgets = _with(self.widgets, params["widgetKey"], params.get("widgetLines"))
        else:
            self.set_editor_text(params["text"])
        self.screen.refresh()

    def serve(self, plugin: Plugin, method: str, params: dict[str, Any]) -> Any:
        return self.requests[method](plugin, **params)

    def take_terminal_back(self) -> None:
        """Take the terminal from an extension that has it, and tell that extension."""
        for plugin in self._lending.take_back():
            if client := self.surfaces.clients.get(plugin):
                client.post(dismissed="terminal")

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.warn(text)

    def output(self, text: str) -> None:
        self.scrollback.say(text, "text")

    def state(self) -> dict[str, Any]:
        return {"width": self.screen.width, "height": self.screen.height, "expanded": self.is_expanded()}

    def editor_text(self) -> str:
        return self.typed()

    def clear(self) -> None:
        self.statuses, self.widgets = {}, {}
        self.surfaces.clear()

    def moved(self, action: str) -> None:
        self.on_move(action)

    def widget_lines(self) -> list[Line]:
        return [line for each in self.widgets.values() for line in plain("\n".join(each))[:MAX_WIDGET_LINES]]

    def ask_now(self, question: str) -> bool:
        """For what must be settled before a session can load. Nothing typed earlier counts as the answer."""
        if self.screen.app.is_running:
            self.screen.app.renderer.erase()
        termios.tcflush(0, termios.TCIFLUSH)
        self.screen.send(f"{printable(question)} [y/N] ")
        # One read can hold a whole line, as over a slow connection.
        while (keys := click.getchar().lower().rstrip("\r\n")) not in ("y", "yes", "n", "no", "", "\x1b"):
            pass
        is_yes = keys.startswith("y")
        self.screen.send("yes\n\n" if is_yes else "no\n\n")
        self.screen.app.invalidate()
        return is_yes

    def _ask_install(self, question: str) -> bool:
        is_yes = self.ask_now(question)
        if is_yes:
            self.screen.send("Installing...\n\n")
        return is_yes


def _with(known: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    return {name: each for name, each in (known | {key: value}).items() if each}
