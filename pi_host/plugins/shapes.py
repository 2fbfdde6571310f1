"""Checks on what extensions hand over, before any of it can reach a session or a model."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from pi_sdk import Message, PiError, Tool, Usage
from pi_sdk.context import REQUESTS
from pi_sdk.tools import is_content

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what every model API accepts
_FIELDS: dict[str, dict[str, Any]] = {
    "tools": {"description": str, "parameters": dict, "guidelines": list, "writes": str | None},
    "commands": {"description": str},
    "flags": {"description": str, "type": str, "default": str | bool | None},
    "shortcuts": {"description": str},
    "subcommands": {"description": str},
    "renderers": {},
    "chains": {"on": list},
    "providers": {},
    "sandboxes": {},
    "scanners": {},
    "session_stores": {},
}


def check_declarations(declared: Any) -> None:
    """Raise unless all that an extension declares is well formed."""
    if not isinstance(declared, dict) or not all(isinstance(things, list) for things in declared.values()):
        raise PiError("its declarations are not lists")
    for kind, things in declared.items():
        for thing in things:
            check_declared(kind, thing)


def check_declared(kind: str, thing: Any) -> None:
    """Raise unless one declared thing, such as a tool, has the fields that its kind needs."""
    if kind not in _FIELDS:
        sound = isinstance(thing, str)
    else:
        fields = _FIELDS[kind] | {"name": str}
        sound = isinstance(thing, dict) and all(isinstance(thing.get(k, ...), t) for k, t in fields.items())
    if not sound:
        raise PiError(f"one of its {kind} is malformed")
    if kind == "tools" and not _TOOL_NAME.fullmatch(thing["name"]):
        raise PiError(f"tool name {thing['name']!r} must be 1 to 64 letters, digits, hyphens and underscores")
    if kind == "tools" and thing["parameters"].get("type") != "object":
        raise PiError(f'the parameters of tool {thing["name"]} must be a JSON Schema of "type": "object"')


def is_usage(value: Any) -> bool:
    """Say whether a value is a count of tokens with a total cost that is not negative."""
    match value:
        case {
            "input": int(),
            "output": int(),
            "cacheRead": int(),
            "cacheWrite": int(),
            "cost": {"total": total},
        }:
            return isinstance(total, int | float) and total >= 0
    return False


def is_message(value: Any) -> bool:
    """Say whether a value is a message, with the fields that the host reads for its role."""
    match value:
        case {"role": "user" | "custom" | "system", "content": content}:
            return isinstance(content, str) or is_content(content)
        case {"role": "toolResult", "toolCallId": str(), "toolName": str(), "content": content}:
            return is_content(content)
        case {"role": "assistant", "content": list(content), "stopReason": str(), "usage": usage}:
            return is_usage(usage) and all(map(_is_reply_block, content))
        case {"role": "compactionSummary" | "branchSummary", "summary": str()}:
            return True
        case {"role": "bashExecution", "command": str(), "output": str()}:
            return True
    return False


def _is_reply_block(block: Any) -> bool:
    match block:
        case {"type": "text", "text": str()} | {"type": "thinking", "thinking": str()}:
            return True
        case {"type": "toolCall", "id": str(), "name": str(), "arguments": dict()}:
            return True
    return False


def is_stream_event(value: Any) -> bool:
    """Say whether a value is an event that a provider may send during a reply."""
    match value:
        case {"type": "start" | "done" | "error", "message": {"role": "assistant"} as message}:
            return is_message(message)
        case {"type": "usage", "usage": usage}:
            return is_usage(usage)
        case {"type": str(kind), "contentIndex": int()}:
            return not kind.endswith("_delta") or isinstance(value.get("delta"), str)
    return False


def is_entry(value: Any) -> bool:
    """Say whether an extension may add this entry to a session. Types named `pi-host.*` are the host's."""
    match value:
        case {"type": "custom", "customType": str(name)}:
            return not name.startswith("pi-host.")
        case {"type": "custom_message", "customType": str(), "content": content}:
            return isinstance(content, str) or is_content(content)
        case {"type": "context_edit", "targetId": str(), "replacement": None | {"content": str()}}:
            return True
        case {"type": "context_edit", "targetId": str(), "replacement": {"content": content}}:
            return is_content(content)
    return False


def is_texts(value: Any) -> bool:
    """Say whether a value is a list of strings."""
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


# What the host relies on in these is less than their types say, so that a hook need not make up a timestamp.
_LOOSER: dict[Any, Callable[[Any], bool]] = {
    Message: is_message,
    Usage: is_usage,
    Tool: lambda value: isinstance(value, dict),  # its declaration
}


def conforms(value: Any, hint: Any) -> bool:
    """Say whether JSON fits one of the SDK's types. pydantic could, but takes too long to import."""
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if hint in _LOOSER:
        return _LOOSER[hint](value)
    if origin is Annotated:
        return parts[0] is bool or is_entry(value)
    if origin in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (list, Sequence) and parts[0] is str:  # which may be every path of a search
        return is_texts(value)
    if origin in (list, Sequence):
        return isinstance(value, list) and all(conforms(each, parts[0]) for each in value)
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(conforms(each, parts[1]) for each in value.values())
    if is_typeddict(hint):
        return isinstance(value, dict) and all(
            conforms(value.get(key), kind)
            or (value.get(key) is None and (get_origin(kind) is NotRequired or key in hint.__optional_keys__))
            for key, kind in hints_of(hint).items()
        )
    if origin in (Required, NotRequired):
        return conforms(value, parts[0])
    return isinstance(value, int | float if hint is float else hint)


@cache
def hints_of(thing: Any) -> dict[str, Any]:
    """Return the type annotations of a class or function, by name."""
    return get_type_hints(thing, include_extras=True)


def check_request(method: str, params: dict[str, Any]) -> None:
    """Raise unless a request names a method of `ctx`, with parameters that fit its signature."""
    wanted = {**hints_of(REQUESTS[method].method)} if method in REQUESTS else {}
    if not wanted.pop("return", None) or params.keys() != wanted.keys():
        raise PiError(f"there is no request {method} with those parameters")
    if wrong := [name for name, hint in wanted.items() if not conforms(params[name], hint)]:
        raise PiError(f"{wrong[0]} has the wrong shape for {method}")
