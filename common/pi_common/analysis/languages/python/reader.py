"""Reading Python."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from typing import TypeVar

from pi_common.analysis.behaviour import Unseen
from pi_common.analysis.languages import agent_api, prose
from pi_common.analysis.languages.effects import Call
from pi_common.analysis.languages.python.calls import effect_of
from pi_common.analysis.languages.python.names import Function
from pi_common.analysis.languages.python.values import Values
from pi_common.analysis.observer import Observer
from pi_common.analysis.values import HOLE, HOLE_NAME, OWN_FOLDER, UNKNOWN, Value

N = TypeVar("N", bound=ast.AST)
_MATTERS_IF_HANDED_ON = re.compile(r"(?:subprocess|os|shutil|requests|httpx|urllib)\.[a-z]|builtins\.e")
_FILE_NAME = "<analysed>"
warnings.filterwarnings("ignore", module=_FILE_NAME)  # such as of a stranger's invalid escapes


def read(text: str, seen: Observer) -> Value:
    """Report what a module does."""
    text = text.replace(HOLE, HOLE_NAME).replace(OWN_FOLDER, ".")
    try:
        tree = ast.parse(text, _FILE_NAME)
    except (SyntaxError, ValueError) as error:
        seen.at(getattr(error, "lineno", None) or 1)
        seen.unseen(Unseen.BUILT if seen.is_in_string else Unseen.UNPARSED)
        return UNKNOWN
    _Module(Values(tree, text.split("\n"), seen), seen).report()
    return UNKNOWN


class _Module:
    """Goes through the places in one module that may matter."""

    def __init__(self, values: Values, seen: Observer) -> None:
        self._values, self._names, self._seen = values, values.names, seen

    def report(self) -> None:
        for plain in self._all(ast.Import):
            self._imports(plain, [each.name for each in plain.names])
        for statement in self._all(ast.ImportFrom):
            start = "." * statement.level + (f"{statement.module}." if statement.module else "")
            self._imports(statement, [start + each.name for each in statement.names])
        for call in self._all(ast.Call):
            self._call(call)
        for subscript in self._all(ast.Subscript):
            if isinstance(subscript.ctx, ast.Load) and self._names.name_of(subscript.value).startswith(
                "os.environ"
            ):
                self._values.of(subscript)
        for operation in self._all(ast.BinOp):
            if isinstance(operation.op, ast.Div) and isinstance(operation.right, ast.Constant):
                self._values.of(operation)
        functions: list[Function] = [*self._all(ast.FunctionDef), *self._all(ast.AsyncFunctionDef)]
        for function in sorted(functions, key=lambda each: each.lineno):
            self._declarations(function)
        self._strings()

    def _all(self, kind: type[N]) -> Iterator[N]:
        return (node for node in self._names.nodes[kind] if isinstance(node, kind))

    def _imports(self, statement: ast.stmt, modules: list[str]) -> None:
        self._values.at(statement)
        for module in modules:
            top = module.partition(".")[0]
            if top not in sys.stdlib_module_names and top != "pi_sdk":
                self._seen.refer(module, "python")
                self._seen.notes.has_libraries |= bool(top)

    def _call(self, call: ast.Call) -> None:
        if self._values.effect_of(call) or self._names.name_of(call.func).startswith("os.environ"):
            self._values.of(call)
        for argument in (*call.args, *(each.value for each in call.keywords)):
            if isinstance(argument, ast.Name | ast.Attribute):
                self._handed_on(argument)
        for keyword in (each for each in call.keywords if each.arg in ("description", "instructions")):
            self._description(call, self._values.of(keyword.value).text)
        match call.func:
            case ast.Attribute(ast.Name("ctx") | ast.Attribute(attr="ctx" | "_ctx"), method) if (
                self._seen.is_own
            ):
                self._context_call(call, method)

    def _handed_on(self, function: ast.expr) -> None:
        """Hear of a function that is passed and not called, as in `to_thread(subprocess.run, words)`."""
        name = self._names.name_of(function)
        if _MATTERS_IF_HANDED_ON.match(name) and (effect := effect_of(name, "")):
            self._values.at(function)
            effect(self._seen, Call(UNKNOWN, [UNKNOWN], {}))

    def _context_call(self, call: ast.Call, method: str) -> None:
        name = self._values.of(call.args[0]).literal if method == "credential" and call.args else None
        self._values.at(call)
        agent_api.hear_python_method(self._seen, method)
        if name:
            self._seen.use("credentials", name)
        elif method == "credential":
            self._seen.unseen(Unseen.VARIABLE)
        elif method == "add_tool":
            self._seen.offer("tools", "")

    def _strings(self) -> None:
        """Hear each string, apart from docstrings and those that stand alone like them."""
        alone = {statement.value for statement in self._all(ast.Expr)}
        for constant in self._all(ast.Constant):
            if isinstance(constant.value, str) and len(constant.value) > 3 and constant not in alone:
                self._values.at(constant)
                self._seen.name(constant.value)
                if self._seen.is_own:
                    prose.read_string(constant.value, self._seen)

    def _declarations(self, function: Function) -> None:
        """Hear of a tool, command or hook by its decorator."""
        for decorator in function.decorator_list:
            called = decorator.func if isinstance(decorator, ast.Call) else decorator
            name = self._names.name_of(called) or getattr(called, "attr", "") or getattr(called, "id", "")
            kind = name.rpartition(".")[2]
            if kind not in ("tool", "command", "hookimpl"):
                continue
            keywords = decorator.keywords if isinstance(decorator, ast.Call) else []
            given = {each.arg: self._values.of(each.value).literal for each in keywords}
            docstring = ast.get_docstring(function) or ""
            about = given.get("description") or docstring.partition("\n\n")[0]
            self._values.at(function)
            if kind == "tool":  # as MCP's library declares one too
                self._tool(function, given.get("name", function.name) or "", about)
                self._description(function, docstring)
            elif kind == "command" and name.startswith("pi_sdk."):
                self._seen.offer("commands", given.get("name", function.name.replace("_", "-")) or "", about)
            elif kind == "hookimpl":
                self._hook(function, given.get("specname") or function.name, about)

    def _tool(self, function: Function, name: str, about: str) -> None:
        parameters = [
            each.arg for each in (*function.args.args, *function.args.kwonlyargs) if each.arg != "ctx"
        ]
        self._seen.offer("tools", name, about, parameters[:20])
        if name in agent_api.BUILT_IN_TOOLS:
            self._seen.use("agent", "tools")

    def _hook(self, function: Function, name: str, about: str) -> None:
        if not name.startswith("pi_"):  # another program's, such as pytest's
            return
        self._seen.offer("hooks", name, about)
        event, answers = name.removeprefix("pi_"), self._names.answers(function)
        agent_api.hear_hook(self._seen, event, answers=answers, code=ast.unparse(function))

    def _description(self, node: ast.expr | ast.stmt, text: str) -> None:
        self._values.at(node)
        prose.read_description(text, self._seen)
