"""The tools, commands and hooks that source code can be seen to declare."""

import ast
import re
from collections.abc import Iterator
from typing import Any

Entries = Iterator[tuple[str, dict[str, Any]]]  # each with the name of the list that it belongs in
_DECORATORS = {"tool": "tools", "command": "commands", "hookimpl": "hooks"}
_NAME = r"""["'`]([\w.:-]{1,100})["'`]"""
_REGISTRATION = re.compile(r"\.register(Tool|Command)\b")
_DESCRIPTION = re.compile(r"""\bdescription:\s*(["'`])((?:\\.|(?!\1)[^\\]){0,500})""", re.DOTALL)


def in_python(source: bytes) -> Entries:
    """Find the tools, commands and hooks of a Python module, by their decorators."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr == "add_tool":
            yield "madeAtRunTime", {"name": "tools"}
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        for decorator in node.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            if kind := _DECORATORS.get(ast.unparse(call.func).rpartition(".")[2]):
                yield kind, _entry(kind, node, call)


def _entry(
    kind: str, function: ast.FunctionDef | ast.AsyncFunctionDef, decorator: ast.Call
) -> dict[str, Any]:
    given = {
        each.arg: each.value.value for each in decorator.keywords if isinstance(each.value, ast.Constant)
    }
    usual_name = function.name.replace("_", "-") if kind == "commands" else function.name
    first_paragraph = (ast.get_docstring(function) or "").partition("\n\n")[0]
    entry: dict[str, Any] = {
        "name": given.get("name") or usual_name,
        "description": given.get("description") or first_paragraph,
    }
    if kind == "tools":
        names = [each.arg for each in function.args.args + function.args.kwonlyargs if each.arg != "ctx"]
        entry["parameters"] = names[:20]
    return entry


def in_script(source: str) -> Entries:
    """Find the tools, commands and hooks that a script registers with Pi's API under a literal name."""
    for match in _REGISTRATION.finditer(source):
        kind = f"{match[1].lower()}s"
        rest = _REGISTRATION.split(source[match.end() : match.end() + 1500], maxsplit=1)[0]
        opening = r"\s*(?:defineTool\(\s*)?\{\s*name:" if kind == "tools" else ""
        if name := re.match(rf"(?:<[^(]*>)?\({opening}\s*{_NAME}", rest):
            text = _DESCRIPTION.search(re.split(r"\b(?:parameters|handler|execute)\b\s*[:(]", rest)[0])
            yield kind, {"name": name[1], "description": text[2] if text else ""}
        else:
            yield "madeAtRunTime", {"name": kind}
    for event in dict.fromkeys(re.findall(rf"\bpi\.on\(\s*{_NAME}", source)):
        yield "hooks", {"name": event}
