"""What a change of packages has to tell its user, besides what changes."""

from typing import NamedTuple


class Note(NamedTuple):
    """One remark. A warning is passed on even where nobody watches the change, as at the agent's start."""

    text: str
    is_warning: bool = False

    def __str__(self) -> str:
        return f"warning: {self.text}" if self.is_warning else self.text


def warning(text: str) -> Note:
    """Make a note that is a warning."""
    return Note(text, is_warning=True)
