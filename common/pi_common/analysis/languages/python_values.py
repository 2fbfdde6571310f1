"""Working out the values of Python expressions. To work out a call is also to report what it does."""

import ast
import builtins
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from pi_common.analysis.languages import effects
from pi_common.analysis.languages.effects import Call, Effect
from pi_common.analysis.languages.python_calls import effect_of
from pi_common.analysis.observer import Observer
from pi_common.analysis.values import (
    ENCODED,
    EVERY_NAME,
    HOLE,
    OWN_FOLDER,
    THE_ENVIRONMENT,
    UNKNOWN,
    Value,
    an_item_of,
    concatenated,
    derived,
    either,
    known,
    listed,
    returned_to,
    table,
    with_parts,
)

HOLE_NAME = "PI_HOLE"  # the variable that stands for a hole in code that is inside a string
Function = ast.FunctionDef | ast.AsyncFunctionDef
Variable = tuple[Function | None, str]  # its function, and its name
_MAX_DEPTH = 60  # of values that depend on others. Past it a value is unknown
_MAX_FOLLOWED = 12  # bindings of one name, callers of one function, or values that it returns
_ADDS = frozenset(["append", "extend", "update", "add", "setdefault"])
_NAMED = {"os.environ": THE_ENVIRONMENT, "os.environb": THE_ENVIRONMENT, "sys.executable": known("python")}


class Binding(NamedTuple):
    """One way in which a name gets a value."""

    source: ast.AST | None = None  # an expression; a function; or, with `parameter`, the function that has it
    module: str = ""  # in place of `source`, for an import
    parameter: str = ""
    is_part: bool = False  # it is an item of `source`, or `source` is only added to it


class Values:
    """An index of one module, and the values of its expressions, each worked out once."""

    def __init__(self, tree: ast.Module, lines: list[str], seen: Observer) -> None:
        self._lines, self._seen = lines, seen
        self.nodes: dict[type, list[ast.AST]] = defaultdict(list)
        self._scope_of: dict[ast.AST, Function | None] = {}  # of each name, and of each function
        self._bindings: dict[Variable, list[Binding]] = defaultdict(list)
        self._returns: dict[ast.AST | None, list[ast.expr]] = defaultdict(list)
        self._callers: dict[ast.AST, list[ast.Call]] = defaultdict(list)
        self._starred: list[str] = []  # the modules of `from MODULE import *`
        self._known: dict[object, Value] = {}
        self._names: dict[Variable, str] = {}
        self._depth = 0
        self._index(tree)

    def of(self, node: ast.AST | None) -> Value:
        """Return an expression's value. One that depends on itself is unknown in that."""
        if node is None or self._depth > _MAX_DEPTH:
            return UNKNOWN
        if node not in self._known:
            self._known[node] = UNKNOWN
            self._depth += 1
            self._known[node] = self._work_out(node)
            self._depth -= 1
        return self._known[node]

    def at(self, node: ast.expr | ast.stmt) -> None:
        """Have what is reported next count for this node."""
        last = min(node.end_lineno or node.lineno, node.lineno + 10)
        self._seen.at(node.lineno, partial(self._excerpt, node.lineno, last))

    def answers(self, function: Function) -> bool:
        """Say whether a function returns something."""
        return any(
            not (isinstance(each, ast.Constant) and each.value is None) for each in self._returns[function]
        )

    def effect_of(self, call: ast.Call) -> Effect | None:
        """Return what a call does, if that matters."""
        return effect_of(
            self.name_of(call.func), call.func.attr if isinstance(call.func, ast.Attribute) else ""
        )

    def name_of(self, node: ast.AST | None, depth: int = 0) -> str:
        """Return the full name of an import or a built-in, such as `os.path.join`, or else nothing.

        What a call gives is named after what was called, with `()`.
        """
        if depth > 30:
            return ""
        if variable := self._variable_in(node):
            return self._name_of_variable(variable, depth)
        match node:
            case ast.Attribute(value, attribute):
                owner = self.name_of(value, depth + 1)
                return owner and f"{owner}.{attribute}"
            case ast.Await(value):
                return self.name_of(value, depth + 1)
            case ast.Call(function, arguments):
                called = self.name_of(function, depth + 1)
                if called in ("builtins.__import__", "importlib.import_module") and arguments:
                    return self.of(arguments[0]).literal or ""
                if called == "builtins.getattr" and len(arguments) > 1:
                    owner = self.name_of(arguments[0], depth + 1)
                    return owner and f"{owner}.{self.of(arguments[1]).literal or '?'}"
                return f"{called}()" if called and len(called) < 200 else ""
        return ""

    def _excerpt(self, first: int, last: int) -> str:
        return " ".join(line[:2000] for line in self._lines[first - 1 : last])

    def _index(self, tree: ast.Module) -> None:
        pending: list[tuple[ast.AST, Function | None]] = [(tree, None)]
        assignments = []
        while pending:
            node, scope = pending.pop()
            self.nodes[type(node)].append(node)
            if isinstance(node, ast.Name):
                self._scope_of[node] = scope
                continue
            if isinstance(node, ast.stmt | ast.withitem | ast.comprehension | ast.NamedExpr):
                assignments.append((node, scope))
            if isinstance(node, Function):
                self._scope_of[node], scope = scope, node
            pending += [(child, scope) for child in reversed(list(ast.iter_child_nodes(node)))]
        for node, scope in assignments:
            self._index_statement(node, scope)
        for call in self.nodes[ast.Call]:
            assert isinstance(call, ast.Call)
            if function := self._function_named(call.func):
                self._callers[function].append(call)
            elif isinstance(call.func, ast.Attribute) and call.func.attr in _ADDS:
                for argument in call.args:
                    self._bind(call.func.value, Binding(argument, is_part=True))

    def _index_statement(self, node: ast.AST, scope: Function | None) -> None:
        match node:
            case ast.Import(names):
                for each in names:
                    top = each.name.partition(".")[0]
                    self._bindings[scope, each.asname or top].append(
                        Binding(module=each.name if each.asname else top)
                    )
            case ast.ImportFrom(module, names, level):
                start = "." * level + (module or "")
                self._starred += [start for each in names if each.name == "*"]
                for each in names:
                    self._bindings[scope, each.asname or each.name].append(
                        Binding(module=f"{start}.{each.name}")
                    )
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._index_function(node, scope)
            case ast.ClassDef(name):
                self._bindings[scope, name].append(Binding())
            case ast.Assign(targets, value):
                for target in targets:
                    self._bind(target, Binding(value))
            case (
                ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value) | ast.withitem(value, target)
            ) if value:
                self._bind(target, Binding(value))
            case (
                ast.AugAssign(target, _, value)
                | ast.For(target, value)
                | ast.AsyncFor(target, value)
                | ast.comprehension(target, value)
            ):
                self._bind(target, Binding(value, is_part=True))
            case ast.Return(value) if value:
                self._returns[scope].append(value)

    def _index_function(self, function: Function, scope: Function | None) -> None:
        parameters = [*function.args.posonlyargs, *function.args.args]
        is_method = bool(parameters) and parameters[0].arg == "self"
        self._bindings[(None, f"self.{function.name}") if is_method else (scope, function.name)].append(
            Binding(function)
        )
        for each in filter(
            None, [*parameters, *function.args.kwonlyargs, function.args.vararg, function.args.kwarg]
        ):
            self._bindings[function, each.arg].append(Binding(function, parameter=each.arg))
        for each, default in zip(reversed(parameters), reversed(function.args.defaults), strict=False):
            self._bindings[function, each.arg].append(Binding(default))

    def _bind(self, target: ast.AST | None, binding: Binding) -> None:
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store):
            self._bindings[self._scope_of[target], target.id].append(binding)
        elif variable := self._variable_in(target):
            if variable in self._bindings or not binding.is_part:
                self._bindings[variable].append(binding)
        elif isinstance(target, ast.Tuple | ast.List):
            for each in target.elts:
                self._bind(each, binding._replace(is_part=True))
        elif isinstance(target, ast.Subscript):
            self._bind(target.value, binding._replace(is_part=True))

    def _variable_in(self, node: ast.AST | None) -> Variable | None:
        """Return the variable that a node names. `self.NAME` counts as one in the whole module."""
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self":
            return None, f"self.{node.attr}"
        if not isinstance(node, ast.Name):
            return None
        scope = self._scope_of[node]
        while scope and (scope, node.id) not in self._bindings:
            scope = self._scope_of[scope]
        return scope, node.id

    def _function_named(self, node: ast.AST) -> Function | None:
        variable = self._variable_in(node)
        found = self._bindings.get(variable, []) if variable else []
        source = found[0].source if len(found) == 1 and not found[0].parameter else None
        return source if isinstance(source, Function) else None

    def _name_of_variable(self, variable: Variable, depth: int) -> str:
        if variable not in self._bindings:
            name = variable[1]
            starred = (f"{module}.{name}" for module in self._starred if effect_of(f"{module}.{name}", ""))
            if name == "__builtins__":
                return "builtins"
            return next(starred, f"builtins.{name}" if hasattr(builtins, name) else "")
        if variable not in self._names:
            self._names[variable] = ""
            whole = [
                each
                for each in self._bindings[variable][:_MAX_FOLLOWED]
                if not (each.is_part or each.parameter)
            ]
            names = (each.module or self.name_of(each.source, depth + 1) for each in whole)
            self._names[variable] = next(filter(None, names), "")
        return self._names[variable]

    def _work_out(self, node: ast.AST) -> Value:
        if named := _NAMED.get(self.name_of(node)) if isinstance(node, ast.Name | ast.Attribute) else None:
            return named
        if variable := self._variable_in(node):
            return self._variable(variable)
        match node:
            case ast.Constant(value):
                return (
                    known(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
                    if value is not None
                    else UNKNOWN
                )
            case ast.JoinedStr(parts):
                return concatenated([self.of(each) for each in parts])
            case ast.FormattedValue(value) | ast.Await(value) | ast.Starred(value) | ast.NamedExpr(_, value):
                return self.of(value)
            case ast.BinOp():
                return self._operation(node)
            case ast.BoolOp(_, choices):
                return either(map(self.of, choices))
            case ast.IfExp(_, one, other):
                return either([self.of(one), self.of(other)])
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return listed(list(self._items(items)))
            case ast.Dict(keys, values):
                fields = {
                    self.of(key).text: self.of(value) for key, value in zip(keys, values, strict=True) if key
                }
                return table(
                    fields, [self.of(value) for key, value in zip(keys, values, strict=True) if not key]
                )
            case ast.ListComp(item) | ast.GeneratorExp(item) | ast.SetComp(item) | ast.DictComp(_, item):
                return derived(self.of(item))
            case ast.Attribute():
                return self._attribute(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call():
                return self._call(node)
        return UNKNOWN

    def _items(self, nodes: list[ast.expr]) -> Iterator[Value]:
        for node in nodes:
            value = self.of(node)
            yield from (value.items or [derived(value)]) if isinstance(node, ast.Starred) else [value]

    def _operation(self, node: ast.BinOp) -> Value:
        left, right = self.of(node.left), self.of(node.right)
        if isinstance(node.op, ast.Add):
            return (
                listed([*left.items, *(right.items or [right])])
                if left.items
                else concatenated([left, right])
            )
        if isinstance(node.op, ast.Div):
            self.at(node)
            return effects.joins_paths(self._seen, Call(UNKNOWN, [left, right], {}))
        if isinstance(node.op, ast.Mod):
            return _filled(left, "%", right)
        return table({}, [left, right]) if isinstance(node.op, ast.BitOr) else derived(left, right)

    def _attribute(self, node: ast.Attribute) -> Value:
        owner = self.of(node.value)
        if node.attr in ("cwd", "data_dir"):
            return known("." if node.attr == "cwd" else OWN_FOLDER)
        if node.attr == "parent":
            return effects.folder_of(self._seen, Call(UNKNOWN, [owner], {}))
        if node.attr == "name" and owner.text.startswith(OWN_FOLDER):  # of a temporary file
            return owner
        return UNKNOWN if node.attr in ("status", "status_code", "ok", "returncode") else derived(owner)

    def _subscript(self, node: ast.Subscript) -> Value:
        owner = self.of(node.value)
        if isinstance(node.slice, ast.Slice):
            is_reversed = owner.literal is not None and isinstance(node.slice.step, ast.UnaryOp)
            return derived(owner).marked(*[ENCODED] if is_reversed else [])
        key = self.of(node.slice)
        self.at(node)
        return effects.field_of(self._seen, owner, key)

    def _variable(self, variable: Variable) -> Value:
        if variable not in self._bindings:
            return {"__file__": known(OWN_FOLDER), HOLE_NAME: self._seen.given}.get(variable[1], UNKNOWN)
        if variable not in self._known:
            self._known[variable] = UNKNOWN
            bindings = self._bindings[variable]
            bindings = bindings if len(bindings) <= _MAX_FOLLOWED else [*bindings[:_MAX_FOLLOWED], Binding()]
            whole = [self._bound(each) for each in bindings if not each.is_part]
            parts = [self._bound(each) for each in bindings if each.is_part]
            if whole:
                self._known[variable] = with_parts(either(whole), parts)
            elif any(each.is_environment for each in parts):
                self._known[variable] = UNKNOWN.marked(EVERY_NAME)
            else:
                self._known[variable] = an_item_of(either(parts))
        return self._known[variable]

    def _bound(self, binding: Binding) -> Value:
        function = binding.source
        if not (binding.parameter and isinstance(function, Function)):
            return self.of(binding.source)
        names = [each.arg for each in (*function.args.posonlyargs, *function.args.args) if each.arg != "self"]
        given = [UNKNOWN]  # another module may call it too
        for call in self._callers[function][:_MAX_FOLLOWED]:
            arguments = dict(zip(names, call.args, strict=False)) | {
                each.arg: each.value for each in call.keywords
            }
            given.insert(-1, self.of(arguments.get(binding.parameter)))
        return either(given)

    def _given_by(self, call: ast.Call) -> Value:
        return derived(*map(self.of, call.args), *(self.of(each.value) for each in call.keywords))

    def _call(self, node: ast.Call) -> Value:
        if function := self._function_named(node.func):
            result = either(map(self.of, self._returns[function][:_MAX_FOLLOWED]))
            callers = self._callers[function][:_MAX_FOLLOWED] if result.marks else []
            return returned_to(result, self._given_by(node), derived(*map(self._given_by, callers)))
        effect, name = self.effect_of(node), self.name_of(node.func)
        method, receiver = "", UNKNOWN
        if isinstance(node.func, ast.Attribute):
            method, receiver = node.func.attr, self.of(node.func.value)
        keywords = {each.arg or "**": self.of(each.value) for each in node.keywords}
        call = Call(receiver, list(self._items(node.args)), keywords)
        self.at(node)
        if effect:
            return effect(self._seen, call)
        if method in ("get", "pop") and (receiver.is_environment or receiver.fields):
            return either([effects.field_of(self._seen, receiver, call.argument(0)), *call.arguments[1:2]])
        if receiver.is_environment and method in ("items", "values"):
            return effects.passes_on(self._seen, call)
        if receiver.is_environment and method == "keys":
            return UNKNOWN.marked(EVERY_NAME)
        if method == "format":
            return _filled(receiver, "{", derived(*call.everything))
        if method == "join" and call.argument(0).items:
            return concatenated(call.argument(0).items or [], receiver.text)
        if method == "split" and not node.args and receiver.literal:
            return listed([known(word) for word in receiver.literal.split()])
        is_standard = name.partition(".")[0] in sys.stdlib_module_names
        return effects.method_result(method, call, uses_arguments=is_standard)


def _filled(pattern: Value, opening: str, given: Value) -> Value:
    """Return the value of a format string with a hole for each of its fields."""
    field = r"%(?:\(\w+\))?[-\d.]*[a-z]" if opening == "%" else r"\{[^{}]*\}"
    return Value(tuple(re.sub(field, HOLE, text) for text in pattern.texts), derived(pattern, given).marks)
