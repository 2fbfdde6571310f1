"""Tools: functions that the model can call."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, NotRequired, TypedDict, Unpack, overload

from pi_sdk.messages import Content, Usage
from pi_sdk.records import record


class ToolResult(TypedDict):
    """What a tool gives back when a string is not enough."""

    content: list[Content]  # what the model reads
    details: NotRequired[Any]  # saved in the session for views and extensions
    structuredContent: NotRequired[Any]  # for a tool that called this one; not saved
    isError: NotRequired[bool]
    usage: NotRequired[Usage]  # model work that the tool did itself
    terminate: NotRequired[bool]  # ends the run, if every call in the turn says so


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    parameters: dict[str, Any]
    active: bool
    alone: bool
    repeatable: bool
    writes: str
    guidelines: tuple[str, ...]
    render_call: Callable[..., Any]
    render_result: Callable[..., Any]


@record
class Tool:
    """A function that the model can call, with its settings. Make one with `@tool`.

    Attributes:
        parameters: A JSON Schema to use in place of the one from the signature. Arguments then
            arrive as plain JSON values.
        active: Whether the model is offered the tool without the user naming it.
        alone: If true, a turn that calls this tool runs all its calls one at a time.
        repeatable: If true, a call is safe to run twice, so one cut short by a crash runs again.
        writes: The parameter that names a file the tool changes. Calls on one file take turns.
        guidelines: Lines for the system prompt while the tool is active.
        render_call: Shows a call in the terminal. It may take `arguments`, not yet validated, and `ctx`.
            The first line that it returns follows the tool's name. The rest is Markdown, shown before
            the tool runs.
        render_result: Shows a successful result. It may take `message` and `ctx`, and returns
            Markdown. Unlike a `Renderer`, neither function needs a permission.
    """

    function: Callable[..., Any]
    name: str
    description: str
    parameters: dict[str, Any] | None = None
    active: bool = True
    alone: bool = False
    repeatable: bool = False
    writes: str | None = None
    guidelines: tuple[str, ...] = ()
    render_call: Callable[..., Any] | None = None
    render_result: Callable[..., Any] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function itself, as a test would."""
        return self.function(*args, **kwargs)

    def declaration(self) -> dict[str, Any]:
        """All but the function, as JSON."""
        description, parameters = self.description, self.parameters
        if parameters is None:
            from pi_sdk.schema import describe_function

            description, parameters = describe_function(self.function, description)
        return {
            "name": self.name,
            "description": description,
            "parameters": parameters,
            "active": self.active,
            "alone": self.alone,
            "repeatable": self.repeatable,
            "writes": self.writes,
            "guidelines": list(self.guidelines),
            "render_call": bool(self.render_call),
            "render_result": bool(self.render_result),
        }

    def keywords(self, arguments: dict[str, Any], ctx: Any) -> dict[str, Any]:
        """Validated JSON arguments, as the function wants them."""
        wanted = self._signature.parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values()):
            arguments = {name: value for name, value in arguments.items() if name in wanted}
        if self.parameters is None:
            from pi_sdk.schema import convert

            arguments = convert(self.function, arguments)
        return arguments | {"ctx": ctx} if "ctx" in wanted else arguments

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Turn a plain or async function into a tool. `options` are the attributes of `Tool`.

    The schema comes from the signature, and the descriptions from the docstring and from
    `Annotated[int, "text"]`. A parameter named `ctx` receives the `Context`. The function returns a
    string, a `ToolResult` or any JSON value; an exception becomes an error that the model reads.
    """

    def make(function: Callable[..., Any]) -> Tool:
        options.setdefault("name", function.__name__)
        options.setdefault("description", inspect.getdoc(function) or "")
        return Tool(function, **options)

    return make(function) if function else make


def text_result(text: str, *, is_error: bool = False) -> ToolResult:
    result: ToolResult = {"content": [{"type": "text", "text": text}]}
    if is_error:
        result["isError"] = True
    return result


def as_result(value: Any) -> ToolResult:
    """Whatever a tool returned, as a result."""
    if value is None or isinstance(value, str):
        return text_result(value or "")
    if is_result(value):
        result: ToolResult = value
        return result
    from pydantic_core import to_json, to_jsonable_python

    return {**text_result(to_json(value).decode()), "structuredContent": to_jsonable_python(value)}


def is_result(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.keys() <= ToolResult.__annotations__.keys()
        and is_content(value.get("content"))
    )


def is_content(value: Any) -> bool:
    def is_block(block: Any) -> bool:
        match block:
            case {"type": "text", "text": str()} | {"type": "image", "data": str(), "mimeType": str()}:
                return True
        return False

    return isinstance(value, list) and all(map(is_block, value))
