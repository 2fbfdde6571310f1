"""Working out the values of Python expressions. To work out a call is also to report what it does."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import partial

from pi_common.analysis.languages import effects
from pi_common.analysis.languages.effects import Call, Effect
from pi_common.analysis.languages.python.calls import effect_of
from pi_common.analysis.languages.python.names import MAX_FOLLOWED, Binding, Function, Names, Variable
from pi_common.analysis.observer import Observer
from pi_common.analysis.values import (
    ENCODED,
    EVERY_NAME,
    HOLE,
    HOLE_NAME,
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

_MAX_DEPTH = 60  # of values that depend on others. Past it a value is unknown
_NAMED = {"os.environ": THE_ENVIRONMENT, "os.environb": THE_ENVIRONMENT, "sys.executable": known("python")}


class Values:
    """The values of one module's expressions, each worked out once and only if it is asked for."""

    def __init__(self, tree: ast.Module, lines: list[str], seen: Observer) -> None:
        self._lines, self._seen = lines, seen
        self._known: dict[object, Value] = {}
        self._depth = 0
        self.names = Names(tree, lambda node: self.of(node).literal)

    def of(self, node: ast.AST | None) -> Value:
        """Return an expression's value, and the first time report each call in it, at that call's place.

        A value that depends on itself is unknown in that.
        """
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

    def effect_of(self, call: ast.Call) -> Effect | None:
        """Return what a call does, if that matters."""
        return effect_of(
            self.names.name_of(call.func), call.func.attr if isinstance(call.func, ast.Attribute) else ""
        )

    def _excerpt(self, first: int, last: int) -> str:
        return " ".join(line[:2000] for line in self._lines[first - 1 : last])

    def _work_out(self, node: ast.AST) -> Value:
        if (
            named := _NAMED.get(self.names.name_of(node))
            if isinstance(node, ast.Name | ast.Attribute)
            else None
        ):
            return named
        if variable := self.names.variable_in(node):
            return self._variable(variable)
        match node:
            case ast.Constant(bytes() as data):
                return known(data.decode(errors="replace"))
            case ast.Constant(str() as text):
                return known(text)
            case ast.Constant(int() as number) if number.bit_length() < 64:
                return known(str(number))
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
                return self._picked(node) or derived(self.of(item))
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

    def _picked(
        self, comprehension: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
    ) -> Value | None:
        """Follow `… for name, value in os.environ.items() if name.startswith("PREFIX_")`."""
        match comprehension.generators:
            case [
                ast.comprehension(_, ast.Call(items), [ast.Call(ast.Attribute(_, "startswith"), [prefix])])
            ]:
                text = self.of(prefix).literal or ""
                if self.names.name_of(items) == "os.environ.items" and text.endswith("_"):
                    self.at(comprehension)
                    return self._seen.variables_under(text)
        return None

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
        if variable not in self.names.bindings:
            return {"__file__": known(OWN_FOLDER), HOLE_NAME: self._seen.given}.get(variable[1], UNKNOWN)
        if variable not in self._known:
            self._known[variable] = UNKNOWN
            bindings = self.names.bindings[variable]
            bindings = bindings if len(bindings) <= MAX_FOLLOWED else [*bindings[:MAX_FOLLOWED], Binding()]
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
        for call in self.names.callers[function][:MAX_FOLLOWED]:
            arguments = dict(zip(names, call.args, strict=False)) | {
                each.arg: each.value for each in call.keywords
            }
            given.insert(-1, self.of(arguments.get(binding.parameter)))
        return either(given)

    def _given_by(self, call: ast.Call) -> Value:
        return derived(*map(self.of, call.args), *(self.of(each.value) for each in call.keywords))

    def _call(self, node: ast.Call) -> Value:
        if function := self.names.function_named(node.func):
            result = either(map(self.of, self.names.returns[function][:MAX_FOLLOWED]))
            callers = self.names.callers[function][:MAX_FOLLOWED] if result.marks else []
            return returned_to(result, self._given_by(node), derived(*map(self._given_by, callers)))
        effect, name = self.effect_of(node), self.names.name_of(node.func)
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
