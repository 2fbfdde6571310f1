"""The conversation that a Python worker keeps between events. `workers/conversation.py` has the format.

A hook gets copies, which it may change or keep. Most hooks do neither, and then the same copies serve again.
"""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from pi_host.plugins.workers.conversation import Event, replaced

PAUSE_EVENTS = 16  # a hook that has changed or kept a copy will most likely do so again


class Conversation:
    """The messages of one kind of event, as the host last sent them."""

    def __init__(self) -> None:
        self._messages: list[Any] = []  # which no hook ever gets
        self._copiers: list[Callable[[], Any]] = []
        self._copies: list[Any] = []
        self._containers: list[list[Any]] = []  # for each copy, every dict and list in it
        self._pause = 0  # for so many events more, the copies are made afresh and not looked after

    def restore(self, event: Event) -> tuple[Event, Callable[[Any], Any]]:
        """Return an event whole, and what abridges the answer to it. Events must come in the order sent."""
        if not self._pause and not self._is_untouched():
            self._pause = PAUSE_EVENTS
        length, changed = event["changes"]["length"], event["changes"]["at"]
        # New lists, as a hook that is still running has the old ones.
        messages, copiers, copies = self._messages[:length], self._copiers[:length], self._copies[:length]
        containers = self._containers[:length]
        for place, message in changed:
            here, copy = slice(place, place + 1), _copier(message)
            messages[here], copiers[here], copies[here] = [message], [copy], [copy()]
            containers[here] = [list(_containers_of(copies[place]))]
        if self._pause:
            self._pause -= 1
            copies = _fresh_copies(copiers)
            containers = [] if self._pause else [list(_containers_of(copy)) for copy in copies]
        self._messages, self._copiers, self._copies, self._containers = messages, copiers, copies, containers
        whole = replaced(event, "changes", {"messages": list(copies)})
        return whole, lambda answer: _abridged_answer(answer, messages, copies)

    def _is_untouched(self) -> bool:
        """Say whether the copies are as they were made, and no hook holds any part of one."""
        probe: list[Any] = [{}]
        unshared = _reference_counts([list(probe)])  # held by its parent and by one list, as each of ours is
        with suppress(Exception):  # a hook may have put anything there
            return _reference_counts(self._containers) <= unshared and self._copies == self._messages
        return False


def _reference_counts(containers: Iterable[list[Any]]) -> set[int]:
    return set(map(sys.getrefcount, chain.from_iterable(containers)))


def _containers_of(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _containers_of(inner)


def _abridged_answer(answer: Any, messages: list[Any], copies: list[Any]) -> Any:
    if not isinstance(answer, dict) or not isinstance(answer.get("messages"), list):
        return answer
    places = {id(copy): place for place, copy in enumerate(copies)}
    parts: list[Any] = []
    place = -1
    for message in answer["messages"]:
        place = places.get(id(message), place + 1)  # a hook's own copy is most likely of the next
        parts.append(place if place < len(messages) and message == messages[place] else [message])
    return replaced(answer, "messages", {"parts": parts})


def _fresh_copies(copiers: list[Callable[[], Any]]) -> list[Any]:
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
