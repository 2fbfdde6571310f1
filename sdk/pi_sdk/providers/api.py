"""A model API: how one request is written, and how its reply is read."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import orjson

from pi_sdk import wire
from pi_sdk.providers.growing import Growing
from pi_sdk.providers.refusals import with_some_thinking, within_allowance, without_stale_thinking
from pi_sdk.providers.reply import Reply
from pi_sdk.providers.sse import EventSource
from pi_sdk.providers.types import Request

__all__ = ["encode"]

State = TypeVar("State")
_FILLER = (b"", b"null", b"ping", b"keep-alive", b"keepalive")


class StreamError(Exception):
    """Ends a reply with this text as its error. Begin it with the HTTP status, if there is one."""

    def __init__(self, error: Any, retry_after_ms: int | None = None) -> None:
        super().__init__(error if isinstance(error, str) else wire.dumps(error).decode())
        self.retry_after_ms = retry_after_ms


class Api(ABC):
    """Made anew for each request. The transport does the rest: hooks, HTTP, errors and abort."""

    only_reads = False  # set it if the request's messages are never changed: the next turn then reuses them

    def __init__(self, request: Request, reply: Reply) -> None:
        self.request = request
        self.reply = reply
        self.model = request["model"]
        self.access = request["access"]
        self.compat = self.model.get("compat", {})
        self.finished = False  # set it on the last event, so that a server that lingers is not waited for
        self._source, self._growing = EventSource(), Growing()

    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def body(self) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, event: Any) -> None:
        """Add one of the server's events to `self.reply`, or raise StreamError."""

    def written(self, blank: State, add: Callable[[State, Any], object]) -> State:
        """`blank`, after `add` has written each message into it. Only those that are new are written.

        So `add` may depend only on the model, `compat` and the base URL, and the result must not be changed.
        """
        key = type(self), self.model, self.compat, self.access["baseUrl"]
        return self._growing.fold(key, self.request["messages"], blank, add)

    def headers(self) -> dict[str, str]:
        key = self.access["apiKey"]
        return {"authorization": f"Bearer {key}"} if key else {}

    async def sign(self, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        """The headers to send, once extensions have had their say and the bytes are final."""
        return headers

    def amend(self, error: str) -> bool:
        """The server refused the request. Change `self.request` if that may help, and say whether you did."""
        for change in (without_stale_thinking, with_some_thinking, within_allowance):
            if (amended := change(self.request, error)) and amended != self.request:
                self.request = amended
                if change is without_stale_thinking:
                    self.reply.message["earlierThinkingDropped"] = True
                return True
        return False

    def decode(self, chunk: bytes) -> Iterable[Any]:
        """The events that a chunk of the response completes. By default, server-sent JSON."""
        return self._parsed(self._source.feed(chunk))

    def end(self) -> None:
        """The response is over. Raise StreamError if that is too soon."""
        try:
            for event in self._parsed(self._source.feed(b"\n\n")):
                self.read(event)
        except ValueError:
            raise StreamError("The stream ended without finishing its last event") from None
        if self._source.stray and self.reply.message["stopReason"] == "pending":
            raise StreamError(
                f"The server sent, in place of events: {self._source.stray.decode(errors='replace')}"
            )

    def _parsed(self, events: list[bytes]) -> Iterator[Any]:
        for data in events:
            if data == b"[DONE]":
                self.finished = True
            elif data not in _FILLER:
                yield wire.loads(data)


def encode(value: Any) -> bytes:
    """JSON without the halves of surrogate pairs that sessions may hold, which APIs refuse."""
    try:
        return orjson.dumps(value)
    except TypeError:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="ignore")
