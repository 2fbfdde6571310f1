"""What a hook may answer to each event, and how the answers add up."""

from functools import cache
from typing import Any, get_args, get_type_hints

from pi_host.plugins.shapes import conforms, hints_of
from pi_sdk import PiError, hookspecs

Event = dict[str, Any]
_CHANGED_IN_PLACE = {
    "tool_call": "input",
    "before_provider_headers": "headers",
    "before_provider_request": "payload",
}


def _takes_answer(kind: str) -> bool:
    return bool(getattr(hookspecs, f"pi_{kind}").__annotations__["return"] != "None")


@cache
def types_of(kind: str) -> tuple[Any, dict[str, Any]]:
    """Return an event's type and the fields of its answer, both read from its hook's signature."""
    from pi_sdk import Context, events

    hints = get_type_hints(getattr(hookspecs, f"pi_{kind}"), {"events": events, "Context": Context})
    return hints["event"], hints_of(get_args(hints["return"])[0]) if _takes_answer(kind) else {}


def answer_of(event: Event, returned: Any) -> Any:
    """Return a hook's whole answer: what it returned, and what it changed in its copy of the event.

    This runs on the extension's side.
    """
    kind = event["type"]
    if not _takes_answer(kind):
        return None
    field = _CHANGED_IN_PLACE.get(kind)
    if not field or not isinstance(returned, dict | None):
        return returned
    if returned and kind != "tool_call" and returned.keys() != {field}:
        return {field: returned}
    return {field: event[field]} | (returned or {})


def apply(event: Event, answer: Any) -> Event:
    """Check a hook's answer, and return the event as the next hook, or the host, should see it."""
    if answer is None or not _takes_answer(event["type"]):
        return event
    checks = types_of(event["type"])[1]
    if not isinstance(answer, dict) or answer.keys() - checks.keys():
        raise PiError(f"it must return None, or a dict with some of the keys {', '.join(checks)}")
    answer = {key: value for key, value in answer.items() if value is not None}
    if wrong := [
        key for key, value in answer.items() if not conforms(_unchecked(event, key, value), checks[key])
    ]:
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


def _unchecked(event: Event, key: str, value: Any) -> Any:
    """Return a field of an answer without the messages that are the event's own."""
    if key != "messages" or not isinstance(value, list):
        return value
    known = set(map(id, event.get(key, ())))
    return [message for message in value if id(message) not in known]


def is_settled(event: Event) -> bool:
    """Say whether an answer has left nothing for later hooks to decide."""
    handled = event.get("action") == "handled" or (event["type"] == "user_bash" and "result" in event)
    return bool(handled or event.get("block") or event.get("cancel"))
