"""What the names in a Python module stand for."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from pi_common.analysis.languages.python.calls import effect_of

Function = ast.FunctionDef | ast.AsyncFunctionDef
Variable = tuple[Function | None, str]  # its function, and its name
MAX_FOLLOWED = 12  # bindings of one name, callers of one function, or values that it returns
_ADDS = frozenset(["append", "extend", "update", "add", "setdefault"])


class Binding(NamedTuple):
    """One way in which a name gets a value."""

    source: ast.AST | None = None  # an expression; a function; or, with `parameter`, the function that has it
    module: str = ""  # in place of `source`, for an import
    parameter: str = ""
    is_part: bool = False  # it is an item of `source`, or `source` is only added to it


class Names:
    """An index of one module's nodes, variables and functions."""

    def __init__(self, tree: ast.Module, text_of: Callable[[ast.AST], str | None]) -> None:
        """`text_of` gives the text of an expression, if that is known."""
        self._text_of = text_of
        self.nodes: dict[type, list[ast.AST]] = defaultdict(list)
        self._scope_of: dict[ast.AST, Function | None] = {}  # of each name, and of each function
        self.bindings: dict[Variable, list[Binding]] = defaultdict(list)
        self.returns: dict[ast.AST | None, list[ast.expr]] = defaultdict(list)
        self.callers: dict[ast.AST, list[ast.Call]] = defaultdict(list)
        self._starred: list[str] = []  # the modules of `from MODULE import *`
        self._annotations: dict[Variable, ast.expr | None] = {}  # of parameters
        self._names: dict[Variable, str] = {}
        self._index(tree)

    def answers(self, function: Function) -> bool:
        """Say whether a function returns something."""
        return any(
            not (isinstance(each, ast.Constant) and each.value is None) for each in self.returns[function]
        )

    def name_of(self, node: ast.AST | None, depth: int = 0) -> str:
        """Return the full name of an import or a built-in, such as `os.path.join`, or else nothing.

        What a call gives is named after what was called, with `()`.
        """
        if depth > 30:
            return ""
        if variable := self.variable_in(node):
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
                    return self._text_of(arguments[0]) or ""
                if called == "builtins.getattr" and len(arguments) > 1:
                    owner = self.name_of(arguments[0], depth + 1)
                    return owner and f"{owner}.{self._text_of(arguments[1]) or '?'}"
                return f"{called}()" if called and len(called) < 200 else ""
        return ""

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
            if function := self.function_named(call.func):
                self.callers[function].append(call)
            elif isinstance(call.func, ast.Attribute) and call.func.attr in _ADDS:
                for argument in call.args:
                    self._bind(call.func.value, Binding(argument, is_part=True))
            elif isinstance(call.func, ast.Attribute):  # of any object, which may be of this module's class
                for method in self.bindings.get((None, f"self.{call.func.attr}"), [])[:1]:
                    self.callers[method.source or call].append(call)

    def _index_statement(self, node: ast.AST, scope: Function | None) -> None:
        match node:
            case ast.Import(names):
                for each in names:
                    top = each.name.partition(".")[0]
                    self.bindings[scope, each.asname or top].append(
                        Binding(module=each.name if each.asname else top)
                    )
            case ast.ImportFrom(module, names, level):
                start = "." * level + (module or "")
                self._starred += [start for each in names if each.name == "*"]
                for each in names:
                    self.bindings[scope, each.asname or each.name].append(
                        Binding(module=f"{start}.{each.name}")
                    )
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._index_function(node, scope)
            case ast.ClassDef(name):
                self.bindings[scope, name].append(Binding())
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
                self.returns[scope].append(value)

    def _index_function(self, function: Function, scope: Function | None) -> None:
        parameters = [*function.args.posonlyargs, *function.args.args]
        is_method = bool(parameters) and parameters[0].arg == "self"
        self.bindings[(None, f"self.{function.name}") if is_method else (scope, function.name)].append(
            Binding(function)
        )
        for each in filter(
            None, [*parameters, *function.args.kwonlyargs, function.args.vararg, function.args.kwarg]
        ):
            self.bindings[function, each.arg].append(Binding(function, parameter=each.arg))
            self._annotations[function, each.arg] = each.annotation
        for each, default in zip(reversed(parameters), reversed(function.args.defaults), strict=False):
            self.bindings[function, each.arg].append(Binding(default))

    def _bind(self, target: ast.AST | None, binding: Binding) -> None:
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store):
            self.bindings[self._scope_of[target], target.id].append(binding)
        elif variable := self.variable_in(target):
            if variable in self.bindings or not binding.is_part:
                self.bindings[variable].append(binding)
        elif isinstance(target, ast.Tuple | ast.List):
            for each in target.elts:
                self._bind(each, binding._replace(is_part=True))
        elif isinstance(target, ast.Subscript):
            self._bind(target.value, binding._replace(is_part=True))

    def variable_in(self, node: ast.AST | None) -> Variable | None:
        """Return the variable that a node names. `self.NAME` counts as one in the whole module."""
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self":
            return None, f"self.{node.attr}"
        if not isinstance(node, ast.Name):
            return None
        scope = self._scope_of[node]
        while scope and (scope, node.id) not in self.bindings:
            scope = self._scope_of[scope]
        return scope, node.id

    def function_named(self, node: ast.AST) -> Function | None:
        """Return the function of this module that a node names."""
        variable = self.variable_in(node)
        found = self.bindings.get(variable, []) if variable else []
        source = found[0].source if len(found) == 1 and not found[0].parameter else None
        return source if isinstance(source, Function) else None

    def _name_of_variable(self, variable: Variable, depth: int) -> str:
        if variable not in self.bindings:
            name = variable[1]
            starred = (
                f"{module}.{name}"
                for module in self._starred[:MAX_FOLLOWED]
                if effect_of(f"{module}.{name}", "")
            )
            if name == "__builtins__":
                return "builtins"
            return next(starred, f"builtins.{name}" if hasattr(builtins, name) else "")
        if variable not in self._names:
            self._names[variable] = ""
            whole = [
                each
                for each in self.bindings[variable][:MAX_FOLLOWED]
                if not (each.is_part or each.parameter)
            ]
            names = (each.module or self.name_of(each.source, depth + 1) for each in whole)
            declared = self.name_of(
                self._annotations.get(variable), depth + 1
            )  # as in `client: httpx.Client`
            self._names[variable] = next(filter(None, names), f"{declared}()" if declared else "")
        return self._names[variable]
