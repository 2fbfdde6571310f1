"""Passing a conversation to a worker and back at the cost of what has changed in it.

The worker keeps the last list of messages that it was sent for each kind of event. In place of `messages`, an
event has `changes`: the new `length`, and `at`, pairs of a place and the message that is now there. In place
of `messages`, an answer has `parts`: each is the place of a message that is kept, or a list of one new one.
This is the host's side. The workers' are `python/conversation.py` and `node/bridge/conversation.mjs`.
"""

from typing import Any

from pi_sdk import PiError

Event = dict[str, Any]
EVENTS = ("context", "context_with_system")


class Sent:
    """What one worker has been sent. The host replaces messages, and never changes one."""

    def __init__(self) -> None:
        self._messages: dict[str, list[Any]] = {}

    def abridge(self, event: Event) -> Event:
        """Return an event as it is to be sent next. If it then is not, call `forget`."""
        if event["type"] not in EVENTS:
            return event
        messages, known = list(event["messages"]), self._messages.get(event["type"], [])
        places = list(range(len(known), len(messages)))
        if messages[: len(known)] != known:
            places += [
                place for place, (new, old) in enumerate(zip(messages, known, strict=False)) if new != old
            ]
        self._messages[event["type"]] = messages
        changes = {"length": len(messages), "at": [[place, messages[place]] for place in sorted(places)]}
        return replaced(event, "messages", {"changes": changes})

    def forget(self) -> None:
        """Have the next events sent whole."""
        self._messages.clear()


def whole_answer(event: Event, answer: Any) -> Any:
    """Return a worker's answer with its `messages` put together. `event` is what it heard, unabridged."""
    if (
        event["type"] not in EVENTS
        or not isinstance(answer, dict)
        or not isinstance(answer.get("parts"), list)
    ):
        return answer
    heard, messages = event["messages"], []
    for part in answer["parts"]:
        if type(part) is int and 0 <= part < len(heard):
            messages.append(heard[part])
        elif isinstance(part, list) and len(part) == 1:
            messages.append(part[0])
        else:
            raise PiError("its answer names a message that it was not sent")
    return replaced(answer, "parts", {"messages": messages})


def replaced(fields: Event, name: str, others: Event) -> Event:
    """Return an event or an answer with other fields in place of one."""
    return {key: value for key, value in fields.items() if key != name} | others
