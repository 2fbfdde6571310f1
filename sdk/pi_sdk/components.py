"""Something of an extension's own that the terminal draws, and that may take keys."""

import re
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypedDict

Place = Literal["aboveEditor", "belowEditor", "header", "footer"]
_KEY = re.compile(r"\x1b\[200~.*?\x1b\[201~|\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|[^\x1b])?|.", re.S)


class Box(TypedDict):
    """Lines that float over the screen, from a row and a column that count from 0."""

    row: int
    column: int
    width: int
    lines: list[str]


class Component(Protocol):
    def render(self, width: int) -> Sequence[str]:
        """Its lines. Of escape sequences, only those for colour and style have any effect."""


class Dialog(Component, Protocol):
    def handle_input(self, data: str) -> Any:
        """Take one key, as the terminal sent it. Return anything but None to close with that result."""


def split_keys(typed: str) -> list[str]:
    return _KEY.findall(typed)
