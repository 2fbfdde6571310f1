"""Messages that the user typed during a run. They are in the session, so a crash loses none."""

from collections.abc import Callable
from typing import Literal

from pi_host.kernel.harness import Event
from pi_host.kernel.session import Session
from pi_sdk import Message, UserMessage
from pi_sdk.messages import text_of

Lane = Literal["steering", "followUp"]
QUEUED = "pi-host.queued"


class Inbox:
    def __init__(
        self, session: Session, announce: Callable[[Event], None], all_at_once: Callable[[Lane], bool]
    ):
        self._session, self._announce, self._all_at_once = session, announce, all_at_once
        self._lanes: dict[Lane, list[UserMessage]] = self._undelivered()
        self._taken: list[UserMessage] = []
        self._last_stamp = 0

    def __len__(self) -> int:
        return sum(map(len, self._lanes.values()))

    def texts(self) -> dict[str, list[str]]:
        return {
            lane: [text_of(each["content"]) for each in said] for lane, said in _typed(self._lanes).items()
        }

    def put(self, lane: Lane, message: UserMessage) -> None:
        # Its timestamp is how the message is recognised once delivered, so no two may share one.
        message["timestamp"] = self._last_stamp = max(message["timestamp"], self._last_stamp + 1)
        self._save({**self._lanes, lane: [*self._lanes[lane], message]})

    def clear(self) -> dict[str, list[str]]:
        texts = self.texts()
        if len(self):
            self._save({"steering": [], "followUp": []})
        return texts

    def take(self, lane: Lane) -> list[Message]:
        count = len(self._lanes[lane]) if self._all_at_once(lane) else 1
        taken, self._lanes[lane] = self._lanes[lane][:count], self._lanes[lane][count:]
        if taken:
            self._taken = taken
            self._announce({"type": "queue_update", **self.texts()})
        return list(taken)

    def _save(self, lanes: dict[Lane, list[UserMessage]]) -> None:
        delivered = self._delivered() if self._taken else set()
        on_their_way = [message for message in self._taken if message["timestamp"] not in delivered]
        data = _typed(lanes | {"steering": on_their_way + lanes["steering"]})
        self._session.append("custom", customType=QUEUED, data=data)
        self._lanes = lanes
        self._announce({"type": "queue_update", **self.texts()})

    def _undelivered(self) -> dict[Lane, list[UserMessage]]:
        entry = self._session.latest(f"custom/{QUEUED}")
        if not entry or not any(entry["data"].values()):
            return {"steering": [], "followUp": []}
        delivered = self._delivered()
        lanes: dict[Lane, list[UserMessage]] = entry["data"]
        return {
            lane: [m for m in waiting if m["timestamp"] not in delivered] for lane, waiting in lanes.items()
        }

    def _delivered(self) -> set[int]:
        said = (self._session.entry(node) for node in self._session.ancestry() if node.kind == "message/user")
        return {entry["message"].get("timestamp") for entry in said}


def _typed(lanes: dict[Lane, list[UserMessage]]) -> dict[Lane, list[UserMessage]]:
    """An extension's own messages wait here too, but are neither shown nor saved until delivered."""
    return {lane: [each for each in waiting if each["role"] == "user"] for lane, waiting in lanes.items()}
