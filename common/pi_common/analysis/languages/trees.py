"""Parsing with tree-sitter, within a limit on time."""

import re
import time
from collections.abc import Iterator
from functools import cache

from tree_sitter import Language, Node, Parser

MAX_SECONDS = 5  # of CPU, for one file. Recovering from errors can take the square of their number
_CHUNK_BYTES = 1 << 14


@cache
def grammar(name: str) -> Language:
    """Load the grammar of `shell`, `javascript`, `typescript` or `tsx`."""
    if name == "shell":
        import tree_sitter_bash

        return Language(tree_sitter_bash.language())
    if name == "javascript":
        import tree_sitter_javascript

        return Language(tree_sitter_javascript.language())
    import tree_sitter_typescript as typescript

    return Language(typescript.language_tsx() if name == "tsx" else typescript.language_typescript())


class Source:
    """A file's text with its syntax tree. Making one raises TimeoutError if parsing takes too long."""

    def __init__(self, language: str, text: str) -> None:
        self.data = data = text.encode(errors="replace")
        deadline = time.thread_time() + MAX_SECONDS

        def read(offset: int, point: object) -> bytes:
            """Past the deadline the text ends, which stops the parser."""
            return data[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""

        self.root = Parser(grammar(language)).parse(read).root_node
        if time.thread_time() >= deadline:
            raise TimeoutError

    def text(self, node: Node | None) -> str:
        """Return a node's text, which is empty for none."""
        return self.data[node.start_byte : node.end_byte].decode(errors="replace") if node else ""

    def excerpt(self, node: Node) -> str:
        """Return the start of a node's text, as evidence."""
        return self.data[node.start_byte : min(node.end_byte, node.start_byte + 2000)].decode(
            errors="replace"
        )

    def nodes_ending(self, pattern: re.Pattern[bytes]) -> Iterator[Node]:
        """Yield the smallest node at the end of each match, except in a line that starts with `//`."""
        for found in pattern.finditer(self.data):
            line = self.data[max(found.start() - 200, 0) : found.start()].rpartition(b"\n")
            if not (
                line[1] and line[2].lstrip().startswith(b"//")
            ):  # among many comments, it is slow to find
                yield self.root.descendant_for_byte_range(found.end() - 1, found.end()) or self.root

    def first_error(self) -> Node:
        """Return the first place that could not be parsed."""
        node = self.root
        while not node.is_error and (inner := next((each for each in node.children if each.has_error), None)):
            node = inner
        return node

    def ending(self, node: Node) -> str:
        """Return the last few words of a node's text."""
        return self.data[max(node.start_byte, node.end_byte - 60) : node.end_byte].decode(errors="replace")
