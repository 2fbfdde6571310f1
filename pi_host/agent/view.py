"""What a session needs from whoever is showing it."""

import sys
from collections.abc import Callable
from typing import Any

from pi_sdk.text import printable


class View:
    """As it stands, nobody is there: dialogs are dismissed, and notices go to stderr."""

    mode = "print"
    has_ui = False
    ask_trust: Callable[[str], bool] | None = None  # asks whether a project's own resources may load

    async def ask(self, method: str, params: dict[str, Any]) -> Any:
        """Show a select, confirm, input or editor dialog, with the fields of Pi's RPC requests."""
        return None

    def show(self, method: str, params: dict[str, Any]) -> None:
        """Show a notify, setStatus, setWidget or set_editor_text request."""
        if method == "notify":
            level = params.get("notifyType", "info")
            print(printable(f"{level}: " * (level != "info") + params["message"]), file=sys.stderr)

    def warn(self, text: str) -> None:
        self.show("notify", {"message": text, "notifyType": "warning"})

    def output(self, text: str) -> None:
        """Show what a command returned."""
        self.show("notify", {"message": text, "notifyType": "info"})
