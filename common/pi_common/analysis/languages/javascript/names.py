"""What the names in a JavaScript or TypeScript file stand for."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tree_sitter import Node, Query, QueryCursor

from pi_common.analysis.languages.javascript.syntax import (
    FUNCTIONS,
    WRAPPERS,
    arguments_of,
    callee_of,
    parameters_of,
    source_of_import,
    unescaped,
)
from pi_common.analysis.languages.trees import Source, grammar

GLOBAL = "global:"  # before the name of what the file neither declares nor imports
_WHOLE_SCOPE = -1
_MAX_DEPTH = 30  # of names that stand for other names
_FORK = 5  # how much of that depth a step uses up if it may go two ways
_MAX_BINDINGS = 16  # of one name that are followed
_SAME_AS_ARGUMENT = re.compile(r"(?:^|[.:])(?:promisify|_*toESM|_*import(?:Default|Star)|_*interop\w+)$")
_QUERY = f"""
    [{" ".join(f"({kind})" for kind in FUNCTIONS)}] @function
    [(variable_declarator) (for_in_statement) (import_statement) (class_declaration)] @declaration
    [(assignment_expression) (augmented_assignment_expression)] @assignment
    [(call_expression) (new_expression)] @call
    [(string) (template_string)] @string
    (return_statement) @return
    (export_statement source: (string) @exported)
"""


class Variable(NamedTuple):
    """What tells a variable from its namesakes."""

    scope: int  # the number of its function
    name: str
    block: int = 0  # which of that function's declarations of the name it is


class Binding(NamedTuple):
    """One way in which a name gets a value."""

    source: Node | None = None  # the expression that gives it, or the function that it is a parameter of
    path: tuple[str, ...] = ()  # the properties to take of that
    module: str = ""  # in place of `source`, for an import
    position: int | None = None  # among the parameters
    is_part: bool = False  # it is an item of `source`, or `source` is only added to it


class CallSite(NamedTuple):
    """One call or `new`."""

    call: Node
    callee: Node
    method: str | None  # the property that it calls, if that is written out


@cache
def _query(language: str) -> Query:
    return Query(grammar(language), _QUERY)


class Names:
    """An index of one file's functions, variables and calls."""

    def __init__(self, source: Source, language: str) -> None:
        self._source = source
        found = QueryCursor(_query(language)).captures(source.root)
        self.nodes = defaultdict(list, {kind: sorted(each, key=_position) for kind, each in found.items()})
        self._functions = self.nodes["function"]
        self._starts = [function.start_byte for function in self._functions]
        self._outer: list[int] = []  # for each function, the index of the one that it is in
        self._bindings: dict[Variable, list[Binding]] = defaultdict(list)
        self._declarations: dict[tuple[int, str], list[Node]] = defaultdict(list)  # by function and name
        self._names: dict[Variable, str] = {}
        self._returns: dict[int, list[Node]] = defaultdict(list)
        self._index()
        callees = ((call, callee_of(call)) for call in self.nodes["call"])
        self.calls = [CallSite(call, callee, self.property_of(callee)) for call, callee in callees]

    def scope_of(self, node: Node) -> int:
        """Return the number of the innermost function around a node."""
        scope = bisect_right(self._starts, node.start_byte) - 1
        while scope != _WHOLE_SCOPE and self._functions[scope].end_byte < node.end_byte:
            scope = self._outer[scope]
        return scope

    def variable(self, node: Node) -> Variable:
        """Return the variable that a node names."""
        name, scope = self._source.text(node), self.scope_of(node)
        while scope != _WHOLE_SCOPE and (scope, name, 0) not in self._bindings:
            scope = self._outer[scope]
        declarations = self._declarations.get((scope, name), ())
        if len(declarations) > 1:
            latest = bisect_right(declarations, node.start_byte, key=lambda each: each.start_byte)
            for block in range(latest - 1, max(latest - _MAX_BINDINGS, 0), -1):
                if _end_of_block(declarations[block]) >= node.end_byte:
                    return Variable(scope, name, block)
        return Variable(scope, name)

    def bindings(self, variable: Variable) -> list[Binding]:
        """List the ways in which a variable gets a value. A global has none."""
        found = self._bindings.get(variable, [])
        return found if len(found) <= _MAX_BINDINGS else [*found[:_MAX_BINDINGS], Binding()]

    def add_to(self, target: Node, value: Node) -> None:
        """Note that a value is put into what `target` names, as by `list.push(value)`."""
        while target.type in ("member_expression", "subscript_expression") and not self.is_own_field(target):
            target = target.named_children[0]
        variable = self.variable(target)
        if variable in self._bindings:
            self._bindings[variable].append(Binding(value, is_part=True))

    def is_own_field(self, node: Node) -> bool:
        """Say whether a node is `this.NAME`, which counts as one variable in the whole file."""
        return node.type == "member_expression" and node.named_children[0].type == "this"

    def returned_by(self, function: Node) -> list[Node]:
        """List the expressions that a function returns."""
        body = function.child_by_field_name("body")
        if body and body.type != "statement_block":
            return [body]
        return self._returns.get(self.scope_of(function), [])

    def function_named(self, node: Node) -> Node | None:
        """Return the function of this file that an expression is or names."""
        if node.type in FUNCTIONS:
            return node
        if node.type != "identifier" and not self.is_own_field(node):
            return None
        found = self.bindings(self.variable(node))
        source = found[0].source if len(found) == 1 and found[0].position is None else None
        return source if source and source.type in FUNCTIONS else None

    def variable_of_function(self, function: Node) -> Variable | None:
        """Return the variable that a function is declared as or assigned to."""
        name, holder = self._source.text(function.child_by_field_name("name")), function.parent
        if function.type == "method_definition":
            return Variable(_WHOLE_SCOPE, f"this.{name}")
        if holder and holder.type in ("variable_declarator", "assignment_expression"):
            return self.variable(holder.children[0])
        return Variable(self._outer[self.scope_of(function)], name) if name else None

    def name_of(self, node: Node, depth: int = 0) -> str:
        """Return the full name of an import or a global, such as `fs.promises.readFile`, or else nothing.

        What a call gives is named after what was called, with `()`.
        """
        kind = node.type
        if depth > _MAX_DEPTH:
            return ""
        if kind == "identifier" or self.is_own_field(node):
            return self._name_of_variable(self.variable(node), depth)
        if kind in ("member_expression", "subscript_expression"):
            owner = self.name_of(node.named_children[0], depth + 1)
            return owner and member_name(owner, self.property_of(node) or "?")
        if kind in WRAPPERS:
            return self.name_of(node.named_children[0], depth + 1)
        if kind == "sequence_expression":
            return self.name_of(node.named_children[-1], depth + 1)
        if kind in ("binary_expression", "ternary_expression"):  # as in `options.fetch ?? fetch`
            choices = reversed(node.named_children[-2:])
            return next(filter(None, (self.name_of(each, depth + _FORK) for each in choices)), "")
        if kind in ("call_expression", "new_expression"):
            return self._name_of_result(node, depth)
        return {"import": f"{GLOBAL}import", "meta_property": f"{GLOBAL}import.meta"}.get(kind, "")

    def property_of(self, node: Node) -> str | None:
        """Return the property that a member or subscript expression takes, if that is written out."""
        if node.type == "member_expression":
            return self._source.text(node.child_by_field_name("property"))
        index = node.child_by_field_name("index") if node.type == "subscript_expression" else None
        return self.written_text(index) if index else None

    def written_text(self, node: Node, depth: int = 0) -> str | None:
        """Return the text of a string, of several that are added up, or of a constant that holds one."""
        if node.type == "string" or (node.type == "template_string" and "${" not in self._source.text(node)):
            return unescaped(self._source.text(node)[1:-1])
        if depth > _MAX_DEPTH:
            return None
        if (
            node.type == "binary_expression"
            and self._source.text(node.child_by_field_name("operator")) == "+"
        ):
            left, right = (self.written_text(node.named_children[each], depth + _FORK) for each in (0, -1))
            return None if left is None or right is None else left + right
        found = self.bindings(self.variable(node)) if node.type == "identifier" else []
        if len(found) == 1 and found[0].source and found[0] == Binding(found[0].source):
            return self.written_text(found[0].source, depth + _FORK)
        return None

    def _name_of_variable(self, variable: Variable, depth: int) -> str:
        if variable not in self._names:
            self._names[variable] = "" if variable in self._bindings else GLOBAL + variable.name
            if re.fullmatch(r"_*require\d*", variable.name):  # which bundlers and `createRequire` define
                self._names[variable] = f"{GLOBAL}require"
            for binding in self.bindings(variable):
                if self._names[variable] or binding.is_part or binding.position is not None:
                    continue
                name = self.name_of(binding.source, depth + 1) if binding.source else binding.module
                for part in binding.path if name else ():
                    name = member_name(name, part)
                self._names[variable] = name
        return self._names[variable]

    def _name_of_result(self, call: Node, depth: int) -> str:
        called, arguments = self.name_of(callee_of(call), depth + 1), arguments_of(call)
        if called in LOADERS and arguments:
            return module_name(self.written_text(arguments[0]) or "?")
        if arguments and _SAME_AS_ARGUMENT.search(called or self._source.text(callee_of(call))[-40:]):
            return self.name_of(arguments[0], depth + 1)
        if called == f"{GLOBAL}await" and arguments:  # as which the grammar takes `await (a ?? b)(c)`
            return self.name_of(arguments[0], depth + 1)
        if called.endswith(".bind"):
            return called.removesuffix(".bind")
        return f"{called}()" if called and len(called) < 200 else ""

    def _index(self) -> None:
        around: list[int] = []
        for number, function in enumerate(self._functions):
            while around and self._functions[around[-1]].end_byte <= function.start_byte:
                around.pop()
            self._outer.append(around[-1] if around else _WHOLE_SCOPE)
            around.append(number)
            self._index_function(number, function)
        for node in self.nodes["declaration"]:
            self._index_declaration(node)
        for node in self.nodes["assignment"]:
            self._index_assignment(node)
        for node in self.nodes["return"]:
            self._returns[self.scope_of(node)] += [
                each for each in node.named_children if each.type != "comment"
            ]

    def _index_function(self, number: int, function: Node) -> None:
        name = self._source.text(function.child_by_field_name("name"))
        if function.type == "method_definition":
            self._bindings[Variable(_WHOLE_SCOPE, f"this.{name}")].append(Binding(function))
        elif name:
            self._bindings[Variable(self._outer[number], name)].append(Binding(function))
        for position, parameter in enumerate(parameters_of(function)):
            self._bind(number, parameter, Binding(function, position=position))

    def _index_declaration(self, node: Node) -> None:
        scope, field = self.scope_of(node), node.child_by_field_name
        if node.type == "import_statement":
            for name, binding in self._imported(node):
                self._bindings[Variable(scope, self._source.text(name))].append(binding)
        elif node.type == "for_in_statement":
            self._bind(scope, field("left"), Binding(field("right"), is_part=True), node)
        elif field("value"):
            self._bind(scope, field("name"), Binding(field("value")), node)
        else:
            self._declare(scope, self._source.text(field("name")), node)

    def _declare(self, scope: int, name: str, declaration: Node | None) -> list[Binding]:
        """Return the bindings of the variable that a declaration makes or, with none, of the function's."""
        earlier = self._declarations[scope, name]
        if declaration and (not earlier or earlier[-1] != declaration):
            earlier.append(declaration)
        return self._bindings[Variable(scope, name, len(earlier) - 1 if declaration else 0)]

    def _imported(self, statement: Node) -> Iterator[tuple[Node, Binding]]:
        module = module_name(self._source.text(source_of_import(statement))[1:-1])
        for clause in (each for each in statement.named_children if each.type.endswith("_clause")):
            for part in clause.named_children:
                if part.type == "identifier":
                    yield part, Binding(module=module)
                elif part.type == "namespace_import":
                    yield part.named_children[-1], Binding(module=module)
                for each in part.named_children if part.type == "named_imports" else ():
                    if name := each.child_by_field_name("name"):
                        yield each.named_children[-1], Binding(module=module, path=(self._source.text(name),))

    def _index_assignment(self, node: Node) -> None:
        target, value = node.named_children[0], node.named_children[-1]
        is_plain = node.type == "assignment_expression" or node.children[1].type in ("||=", "??=")
        if target.type == "identifier" or self.is_own_field(target):
            self._bindings[self.variable(target)].append(Binding(value, is_part=not is_plain))
        elif target.type.endswith("_pattern"):
            self._bind(self.scope_of(node), target, Binding(value))
        else:
            self.add_to(target, value)

    def _bind(
        self, scope: int, pattern: Node | None, binding: Binding, declaration: Node | None = None
    ) -> None:
        """Bind each name in a pattern, such as `{a, b: {c = 1}}`, to its part of the value."""
        if pattern is None:
            return
        field = pattern.child_by_field_name
        match pattern.type:
            case "identifier":
                self._declare(scope, self._source.text(pattern), declaration).append(binding)
            case "shorthand_property_identifier_pattern":
                name = self._source.text(pattern)
                self._declare(scope, name, declaration).append(binding._replace(path=(*binding.path, name)))
            case "pair_pattern":
                key = self._source.text(field("key")).strip("'\"")
                self._bind(scope, field("value"), binding._replace(path=(*binding.path, key)), declaration)
            case (
                "assignment_pattern"
                | "object_assignment_pattern"
                | "required_parameter"
                | "optional_parameter"
            ):
                inner, default = field("left") or field("pattern"), field("right") or field("value")
                self._bind(scope, inner, binding, declaration)
                if default:
                    self._bind(scope, inner, Binding(default), declaration)
            case "object_pattern" | "rest_pattern":
                for each in pattern.named_children:
                    self._bind(scope, each, binding, declaration)
            case "array_pattern":
                for position, each in enumerate(pattern.named_children):
                    index = "?" if each.type == "rest_pattern" else str(position)
                    self._bind(scope, each, binding._replace(path=(*binding.path, index)), declaration)


LOADERS = frozenset(
    [
        f"{GLOBAL}require",
        f"{GLOBAL}import",
        "module.createRequire()",
        "process.getBuiltinModule",
        "process.mainModule.require",
    ]
)


def module_name(specifier: str) -> str:
    """Return the name that calls into a module go by: `node:fs/promises` gives `fs`."""
    return specifier.removeprefix("node:").removesuffix("/promises")


def member_name(owner: str, member: str) -> str:
    """Name a property of something that has a name, the same way however the code came by it."""
    if owner in (f"{GLOBAL}globalThis", f"{GLOBAL}global", f"{GLOBAL}window", f"{GLOBAL}self"):
        return GLOBAL + member
    if member in ("default", "promises", "posix", "win32"):
        return owner
    return f"{owner}.{member}".removeprefix(GLOBAL) if owner == f"{GLOBAL}process" else f"{owner}.{member}"


def _end_of_block(declaration: Node) -> int:
    """Return the offset up to which a declaration holds. A loop's holds to its own end."""
    statement = declaration.parent if declaration.type == "variable_declarator" else None
    return (statement.parent if statement and statement.parent else declaration).end_byte


def _position(node: Node) -> tuple[int, int]:
    return node.start_byte, -node.end_byte
