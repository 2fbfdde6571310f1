"""Taking JavaScript's syntax tree apart."""

import re

from tree_sitter import Node

from pi_common.analysis.languages.vocabulary import set_of

FUNCTIONS = (
    "function_declaration",
    "function_expression",
    "arrow_function",
    "method_definition",
    "generator_function",
    "generator_function_declaration",
)
# These stand for the one expression in them.
WRAPPERS = set_of(
    "parenthesized_expression await_expression as_expression satisfies_expression non_null_expression"
)


def callee_of(call: Node) -> Node:
    """Return what a call or a `new` calls."""
    return call.child_by_field_name("function") or call.child_by_field_name("constructor") or call.children[0]


def arguments_of(call: Node) -> list[Node]:
    """List a call's arguments. A tagged template has one."""
    arguments = call.child_by_field_name("arguments")
    if arguments is None or arguments.type == "template_string":
        return [arguments] if arguments else []
    return [each for each in arguments.named_children if each.type != "comment"]


def parameters_of(function: Node) -> list[Node]:
    """List a function's parameters."""
    if single := function.child_by_field_name("parameter"):
        return [single]
    listed = function.child_by_field_name("parameters")
    return [each for each in listed.named_children if each.type != "comment"] if listed else []


def source_of_import(statement: Node) -> Node | None:
    """Return the string that an import statement names, also in `import x = require("x")`."""
    holders = [statement, *statement.named_children]
    return next(filter(None, (each.child_by_field_name("source") for each in holders)), None)


_ESCAPE = re.compile(r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{([\da-fA-F]{1,5})\}|(.))", re.DOTALL)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "\n": ""}


def unescaped(text: str) -> str:
    """Return the text that the inside of a string literal stands for."""

    def character(escape: re.Match[str]) -> str:
        return (
            _LETTERS.get(escape[4], escape[4]) if escape[4] else chr(int(escape[escape.lastindex or 0], 16))
        )

    if "\\" not in text:
        return text
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
