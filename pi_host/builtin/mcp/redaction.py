"""Keeping what an MCP server was given out of what is shown of its errors and its log."""

from collections.abc import Iterable, Mapping
from urllib.parse import quote

_SHORTEST = 4  # characters. A shorter value would match by chance.


class Redactor:
    """Collects the values that may be secret for one server, and takes them out of texts."""

    def __init__(self) -> None:
        self._shown_as: dict[str, str] = {}  # a value -> what stands in its place

    def add_secrets(self, values: Iterable[str]) -> None:
        """Hide these values behind `***`. So too the last word of each, as in `Bearer TOKEN`."""
        for value in values:
            for part in (value, *value.split()[-1:]):
                self._add(part, "***")

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Hide each variable's value behind its name."""
        for name, value in variables.items():
            self._add(value, f"${{{name}}}")

    def redacted(self, text: str) -> str:
        """Return a text without the values. The longest goes first, since it may hold another."""
        for value in sorted(self._shown_as, key=len, reverse=True):
            text = text.replace(value, self._shown_as[value])
        return text

    def _add(self, value: str, shown: str) -> None:
        """Hide a value, also as a URL spells it, and each line of one such as a private key."""
        for spelling in (value, quote(value, errors="replace"), *value.splitlines()):
            if len(spelling) >= _SHORTEST:
                self._shown_as.setdefault(spelling, shown)
