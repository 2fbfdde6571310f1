"""Parsing with tree-sitter, within a limit on time."""

import time
from functools import cache

from tree_sitter import Language, Node, Parser

MAX_SECONDS = 5  # for one file. Recovering from errors can take the square of their number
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
        deadline = time.monotonic() + MAX_SECONDS

        def read(offset: int, point: object) -> bytes:
            """Past the deadline the text ends, which stops the parser."""
            return data[offset : offset + _CHUNK_BYTES] if time.monotonic() < deadline else b""

        self.root = Parser(grammar(language)).parse(read).root_node
        if time.monotonic() >= deadline:
            raise TimeoutError

    def text(self, node: Node | None) -> str:
        """Return a node's text, which is empty for none."""
        return self.data[node.start_byte : node.end_byte].decode(errors="replace") if node else ""

    def excerpt(self, node: Node) -> str:
        """Return the start of a node's text, as evidence."""
        return self.data[node.start_byte : min(node.end_byte, node.start_byte + 2000)].decode(
            errors="replace"
        )

    def node_at(self, offset: int) -> Node:
        """Return the smallest node that has the byte at an offset."""
        return self.root.descendant_for_byte_range(offset, offset + 1) or self.root

    def first_error(self) -> Node:
        """Return the first place that could not be parsed."""
        node = self.root
        while not node.is_error and (inner := next((each for each in node.children if each.has_error), None)):
            node = inner
        return node
