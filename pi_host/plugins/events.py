"""What a hook may answer to each event, and how the answers add up."""

from collections.abc import Callable
from typing import Any

from pi_host.plugins.shapes import is_custom_message, is_entry, is_message, is_texts, is_usage
from pi_sdk import PiError
from pi_sdk.tools import is_content

Event = dict[str, Any]
Check = Callable[[Any], bool]


def _a(*types: type) -> Check:
    return lambda value: isinstance(value, types)


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _with_text(key: str) -> Check:
    return lambda value: isinstance(value, dict) and isinstance(value.get(key), str)


def _is_summary(value: Any) -> bool:
    return _with_text("summary")(value) and ("usage" not in value or is_usage(value["usage"]))


_ANY = _a(object)
_CANCEL = {"cancel": _ANY}
_BOUNDARY = {"entries": _list_of(is_entry), "continue": _ANY}
ANSWERS: dict[str, dict[str, Check]] = {
    "resources_discover": dict.fromkeys(("skillPaths", "promptPaths", "themePaths"), is_texts),
    "session_before_switch": _CANCEL,
    "session_before_fork": _CANCEL,
    "session_before_compact": _CANCEL | {"compaction": _is_summary},
    "session_before_tree": _CANCEL | {"summary": _is_summary},
    "input": {
        "action": ("continue", "transform", "handled").__contains__,
        "text": _a(str),
        "images": is_content,
    },
    "user_bash": {"result": _with_text("output")},
    "before_agent_start": {
        "systemPrompt": _a(str),
        "message": is_custom_message,
    },
    "agent_before_settle": _BOUNDARY,
    "turn_end": _BOUNDARY,
    "context": {"messages": _list_of(is_message)},
    "context_with_system": {"messages": _list_of(is_message)},
    "message_end": {"message": is_message},
    "tool_call": {"block": _ANY, "reason": _a(str), "terminate": _ANY, "input": _a(dict)},
    "tool_result": {
        "content": is_content,
        "details": _ANY,
        "structuredContent": _ANY,
        "isError": _a(bool),
        "usage": is_usage,
    },
    "before_provider_headers": {"headers": _a(dict)},
    "before_provider_request": {"payload": _a(dict)},
}
_CHANGED_IN_PLACE = {
    "tool_call": "input",
    "before_provider_headers": "headers",
    "before_provider_request": "payload",
}


def answer_of(event: Event, returned: Any) -> Any:
    """On the extension's side: what a hook returned, with what it changed in its copy of the event."""
    kind = event["type"]
    if kind not in ANSWERS:
        return None
    field = _CHANGED_IN_PLACE.get(kind)
    if not field or not isinstance(returned, dict | None):
        return returned
    if returned and kind != "tool_call" and returned.keys() != {field}:
        return {field: returned}
    return {field: event[field]} | (returned or {})


def apply(event: Event, answer: Any) -> Event:
    """The event as the next hook, and in the end the host, should see it."""
    if answer is None or event["type"] not in ANSWERS:
        return event
    checks = ANSWERS[event["type"]]
    if not isinstance(answer, dict) or answer.keys() - checks.keys():
        raise PiError(f"it must return None, or a dict with some of the keys {', '.join(checks)}")
    answer = {key: value for key, value in answer.items() if value is not None}
    if wrong := [key for key, value in answer.items() if not checks[key](value)]:
        raise PiError(f"the {wrong[0]!r} that it returned has the wrong shape")
    match event["type"]:
        case "before_agent_start" if "message" in answer:
            answer["messages"] = [*event.get("messages", ()), answer.pop("message")]
        case "resources_discover":
            answer = {key: event.get(key, []) + paths for key, paths in answer.items()}
        case "message_end" if answer and answer["message"]["role"] != event["message"]["role"]:
            raise PiError("it may not change the role of a message")
        case "tool_result" if "content" in answer:
            answer.setdefault("structuredContent", None)
    return {**event, **answer}


def is_settled(event: Event) -> bool:
    """Whether an answer has left nothing for later hooks to decide."""
    handled = event.get("action") == "handled" or (event["type"] == "user_bash" and "result" in event)
    return bool(handled or event.get("block") or event.get("cancel"))
