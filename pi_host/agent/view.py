"""What a session needs from whoever is showing it."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pi_sdk.errors import PiError
from pi_sdk.text import printable

if TYPE_CHECKING:
    from pi_host.plugins.plugin import Plugin
    from pi_host.security.asking.question import Answer, Question

DIALOGS = ("select", "confirm", "input", "editor")
TERMINAL_REQUESTS = (
    "draw",
    "float",
    "next_input",
    "judge_key",
    "edited",
    "completions",
    "look",
    "themes",
    "set_theme",
    "set_expanded",
    "lend_terminal",
    "return_terminal",
    "signal_terminal",
)
# Each `ctx.ui` method that shows something, as Pi's RPC requests spell it and its parameters.
DISPLAYS = {
    "notify": ("notify", {"level": "notifyType"}),
    "set_status": ("setStatus", {"key": "statusKey", "text": "statusText"}),
    "set_widget": ("setWidget", {"key": "widgetKey", "lines": "widgetLines"}),
    "set_editor_text": ("set_editor_text", {}),
}


class View:
    """As it stands, nobody is there: dialogs are dismissed, and notices go to stderr."""

    mode = "print"
    has_ui = False
    can_allow = False  # whether a denial may become a question
    is_listening = False  # whether a session has started, before which no such question can be shown
    draft_author: str | None = None  # a confined package that has had a hand in what is being typed
    ask_trust: Callable[[str], bool] | None = None  # asks whether a project's own resources may load
    ask_install: Callable[[str], bool] | None = None  # asks whether to install the packages that are listed
    on_loading: Callable[[], object] = bool  # is called once those are settled, as extensions begin to load

    async def ask(self, method: str, params: dict[str, Any]) -> Any:
        """Show a select, confirm, input or editor dialog, with the fields of Pi's RPC requests."""
        return None

    def show(self, method: str, params: dict[str, Any]) -> None:
        """Show a notify, setStatus, setWidget or set_editor_text request."""
        if method == "notify":
            level = params.get("notifyType", "info")
            print(printable(f"{level}: " * (level != "info") + params["message"]), file=sys.stderr)

    async def allows(self, question: "Question") -> "Answer":
        """Ask whether confined code may have more than its grant. It is called only if `can_allow`."""
        return "no"

    async def dialog(self, request: str, params: dict[str, Any]) -> Any:
        answer = await self.ask(request, params)
        return answer is True if request == "confirm" else answer

    def display(self, request: str, params: dict[str, Any]) -> None:
        method, names = DISPLAYS[request]
        self.show(method, {names.get(name, name): value for name, value in params.items()})

    def serve(self, plugin: "Plugin", method: str, params: dict[str, Any]) -> Any:
        """Do one of the `TERMINAL_REQUESTS`. Without a terminal, only a title can be shown."""
        if method == "next_input":
            raise PiError("there is no terminal")
        if method == "draw" and params["place"] == "title" and params["lines"]:
            self.show("setTitle", {"title": params["lines"][0]})

    def state(self) -> dict[str, Any]:
        return {"width": 0, "height": 0, "expanded": False}

    def editor_text(self) -> str:
        return ""

    def clear(self) -> None:
        """The extensions of a session have been told that it ends."""

    def moved(self, action: str) -> None:
        """An extension has moved in the session, replaced or reloaded it, or asks to "quit"."""

    def inform(self, text: str) -> None:
        self.show("notify", {"message": text, "notifyType": "info"})

    def warn(self, text: str) -> None:
        self.show("notify", {"message": text, "notifyType": "warning"})

    def output(self, text: str) -> None:
        """Show what a command returned."""
        self.inform(text)
