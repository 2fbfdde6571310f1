"""Adding a message to the session: saved first, announced after."""

from typing import Any, TypeVar, cast

from pi_host.kernel.harness import Harness
from pi_host.kernel.history import History
from pi_host.kernel.session import Session
from pi_sdk import Message

M = TypeVar("M", bound=Message)
CUSTOM_FIELDS = ("customType", "content", "display", "details")


def save_message(session: Session, message: Message, **marks: Any) -> None:
    if message["role"] == "custom":
        fields = {name: value for name, value in message.items() if name in CUSTOM_FIELDS}
        session.append("custom_message", **fields)
    else:
        session.append("message", message=message, **marks)
    if message["role"] != "system":
        session.journal.start()


class Transcript:
    def __init__(self, history: History, harness: Harness) -> None:
        self.history = history
        self.session = history.session
        self.harness = harness
        self.added: list[Message] = []

    async def add(self, message: M, **marks: Any) -> M:
        await self.harness.emit({"type": "message_start", "message": message})
        return await self.finish(message, **marks)

    async def finish(self, message: M, **marks: Any) -> M:
        """Add a message whose start was announced already. `marks` go on its entry."""
        message = cast(M, await self.harness.revise(message))
        save_message(self.session, message, **marks)
        self.added.append(message)
        await self.harness.emit({"type": "message_end", "message": message})
        return message
