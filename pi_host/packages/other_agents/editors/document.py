"""One file of another agent's settings, as it is being edited."""

import json
import os
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from pi_host.packages.other_agents.editors import json_text, toml_text
from pi_sdk.errors import PiError
from pi_sdk.text import read_text

_BOM = "\ufeff"


class Document:
    """The text and the values of a JSON or TOML file. A BOM, line ends, comments and order are kept."""

    def __init__(self, path: Path, initial: Mapping[str, Any]) -> None:
        """Read the file. One that does not exist starts with the values of `initial`."""
        self.path, self._initial = path, initial
        self._syntax = toml_text if path.suffix == ".toml" else json_text
        self.original: bytes | None = None
        text = json.dumps(initial, indent=2) + "\n" if initial else ""
        if os.path.lexists(path):
            read_text(path)  # which says why a file is no text of a sane size
            self.original = path.read_bytes()
            text = self.original.decode()
        self._text = text.lstrip(_BOM)  # a tool that reads one as text, and adds its own, leaves two
        self._bom = text.removesuffix(self._text)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self.values = self._syntax.parse(self._text, path)
        self.is_edited = False

    @property
    def data(self) -> bytes:
        """What the file would now hold."""
        return (self._bom + self._text).encode()

    @property
    def is_blank(self) -> bool:
        """Whether it holds nothing that a new file would not."""
        return self.values in ({}, self._initial) and not self._syntax.has_comments(self._text)

    def at(self, keys: Sequence[str]) -> Any:
        """Return the value that some keys lead to, or None. Raises if something else is in their way."""
        value: Any = self.values
        for depth, key in enumerate(keys):
            if not isinstance(value, dict):
                raise PiError(f"{self.path}: `{'.'.join(keys[:depth])}` must be a table of entries by name")
            if key not in value:
                return None
            value = value[key]
        return value

    def existing_part(self, keys: Sequence[str]) -> tuple[str, ...]:
        """Return as many of the keys as lead to a value."""
        return tuple(key for depth, key in enumerate(keys) if self.at(keys[: depth + 1]) is not None)

    def add(self, keys: Sequence[str], value: Any, *, as_item: bool) -> None:
        """Set the value at some keys, or add it to the list there. What leads there is made as needed."""
        parent = self.existing_part(keys)
        expected, holder = _copied_down_to(self.values, parent)
        if as_item and len(parent) == len(keys):
            key = None
            holder.append(value)
        else:
            key, *inner_keys = keys[len(parent) :]
            value = [value] if as_item else value
            for inner in reversed(inner_keys):
                value = {inner: value}
            holder[key] = value
        self._accept(self._syntax.add(self._text, parent, key, value, self._newline), [expected])

    def delete(self, parent: Sequence[str], key: str | int) -> None:
        """Delete one member of a table, or one item of a list."""
        expected, holder = _copied_down_to(self.values, parent)
        del holder[key]
        accepted = [expected]
        if len(parent) == 1 and not expected[parent[0]]:  # in TOML, a table may go with its last member
            accepted.append({name: value for name, value in expected.items() if name != parent[0]})
        self._accept(self._syntax.delete(self._text, parent, key, self._newline), accepted)

    def _accept(self, text: str, expected: Sequence[Any]) -> None:
        """Take an edit only if it changed just what was meant. A key that is there twice may prevent that."""
        values = self._syntax.parse(text, self.path)
        if _spelt(values) not in map(_spelt, expected):
            raise PiError(f"{self.path}: it cannot be edited safely. Does it have a key twice?")
        self._text, self.values, self.is_edited = text, values, True


def _copied_down_to(values: dict[str, Any], keys: Sequence[str]) -> tuple[dict[str, Any], Any]:
    """Copy as much as it takes to change what some keys lead to. Returns the whole, and that part of it."""
    whole = dict(values)
    part: Any = whole
    for key in keys:
        part[key] = copy(part[key])
        part = part[key]
    return whole, part


def _spelt(values: Any) -> str:
    return json.dumps(values, sort_keys=True, default=str)
