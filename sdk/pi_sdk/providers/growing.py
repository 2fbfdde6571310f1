"""Converting a conversation at the cost of its new messages."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

State = TypeVar("State")


class Growing:
    """Keeps one conversion, and goes on with it while the conversation has only grown."""

    def __init__(self) -> None:
        self._kept: tuple[object, list[Any], Any] | None = None

    def fold(
        self, key: object, messages: Sequence[Any], blank: State, add: Callable[[State, Any], object]
    ) -> State:
        """`blank` with each message added. `key` is all else that `add` looks at. The result is kept."""
        kept, self._kept, messages = self._kept, None, list(messages)
        done, state = 0, blank
        if kept and kept[0] == key and kept[1] == messages[: len(kept[1])]:
            done, state = len(kept[1]), kept[2]
        for message in messages[done:]:
            add(state, message)
        self._kept = key, messages, state
        return state
