"""Passing a conversation to a worker and back at the cost of what has changed in it.

The worker keeps the last list of messages that it was sent for each kind of event. In place of `messages`, an
event has `changes`: the new `length`, and `at`, pairs of a place and the message that is now there. In place
of `messages`, an answer has `parts`: each is the place of a message that is kept, or a list of one new one.
The Node worker's side is `node/bridge/conversation.mjs`.
"""

import gc
from collections.abc import Callable
from typing import Any

from pi_sdk import PiError

Event = dict[str, Any]
EVENTS = ("context", "context_with_system")


class Sent:
    """The host's side: what one worker has been sent. The host replaces messages, and never changes one."""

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
        return _replaced(event, "messages", {"changes": changes})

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
    return _replaced(answer, "parts", {"messages": messages})


class Received:
    """A Python worker's side. No hook gets the messages that are kept here, so none can change them."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[list[Any], list[Callable[[], Any]]]] = {}

    def restore(self, event: Event) -> tuple[Event, Callable[[Any], Any]]:
        """Return an event whole, and what abridges the answer to it. Events must come in the order sent."""
        length, changed = event["changes"]["length"], event["changes"]["at"]
        messages, copiers = (each[:length] for each in self._kept.get(event["type"], ([], [])))
        for place, message in changed:
            messages[place : place + 1] = [message]
            copiers[place : place + 1] = [_copier(message)]
        self._kept[event["type"]] = messages, copiers
        copies = _copies(copiers)
        whole = _replaced(event, "changes", {"messages": list(copies)})
        return whole, lambda answer: _abridged_answer(answer, messages, copies)


def _abridged_answer(answer: Any, messages: list[Any], copies: list[Any]) -> Any:
    if not isinstance(answer, dict) or not isinstance(answer.get("messages"), list):
        return answer
    places = {id(copy): place for place, copy in enumerate(copies)}
    parts: list[Any] = []
    place = -1
    for message in answer["messages"]:
        place = places.get(id(message), place + 1)  # a hook's own copy is most likely of the next
        parts.append(place if place < len(messages) and message == messages[place] else [message])
    return _replaced(answer, "messages", {"parts": parts})


def _copies(copiers: list[Callable[[], Any]]) -> list[Any]:
    """Make the copies with the garbage collector paused, which would take twice as long as they do."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return [copy() for copy in copiers]
    finally:
        if was_collecting:
            gc.enable()


def _copier(value: Any) -> Callable[[], Any]:
    """Return a function that copies a JSON object or list. The copies share its texts, and so cost little."""
    items = value.items() if isinstance(value, dict) else enumerate(value)
    inner = [(key, _copier(each)) for key, each in items if isinstance(each, dict | list)]

    def copy() -> Any:
        made = value.copy()
        for key, copy_inner in inner:
            made[key] = copy_inner()
        return made

    return copy if inner else value.copy


def _replaced(fields: Event, name: str, others: Event) -> Event:
    return {key: value for key, value in fields.items() if key != name} | others
