"""Builds an assistant message from the pieces of a stream, and the events that tell of it."""

import json
from collections.abc import Hashable
from typing import Any

from pi_sdk import wire
from pi_sdk.messages import Model, StopReason, no_usage, now
from pi_sdk.providers.types import StreamEvent

SHOWN_ARGUMENT_CHARS = 2000
_EVENT_PREFIX = {"text": "text", "thinking": "thinking", "toolCall": "toolcall"}


class Reply:
    """Blocks are named by any key that suits the API. Events gather until they are taken."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.message: dict[str, Any] = {
            "role": "assistant",
            "content": [],
            "api": model["api"],
            "provider": model["provider"],
            "model": model["id"],
            "usage": no_usage(),
            "stopReason": "pending",
            "timestamp": now(),
        }
        self._events: list[StreamEvent] = []
        self._open: dict[Hashable, tuple[int, str, list[str]]] = {}

    def __contains__(self, key: Hashable) -> bool:
        """Whether the block is open."""
        return key in self._open

    def take(self) -> list[StreamEvent]:
        """The events since the last call."""
        events, self._events = self._events, []
        return events

    def start(self) -> None:
        """The server has accepted the request."""
        self._events.append({"type": "start", "message": {**self.message, "content": []}})

    def identify(self, response_id: str | None, model_id: str | None = None) -> None:
        """Record the server's id for the reply, and the model that answered if it is another."""
        if response_id:
            self.message.setdefault("responseId", response_id)
        if model_id and model_id != self.model["id"]:
            self.message.setdefault("responseModel", model_id)

    def open_text(self, key: Hashable) -> None:
        self._begin(key, {"type": "text", "text": ""})

    def open_thinking(self, key: Hashable, **fields: Any) -> None:
        self._begin(key, {"type": "thinking", "thinking": "", **fields})

    def open_call(self, key: Hashable, call_id: str, name: str) -> None:
        call_id = str(call_id)  # some servers number their calls
        block = {"type": "toolCall", "id": call_id, "name": name, "arguments": {}}
        self._begin(key, block, id=call_id, toolName=name)

    def block(self, key: Hashable) -> dict[str, Any]:
        """An open block, to set a signature on."""
        block: dict[str, Any] = self.message["content"][self._open[key][0]]
        return block

    def add(self, key: Hashable, delta: str) -> None:
        """More of a block's text, or of a call's arguments as JSON."""
        index, event_type, parts = self._open[key]
        parts.append(delta + "")  # a delta that is not text fails here, while the reply can still be ended
        self._events.append({"type": event_type, "contentIndex": index, "delta": delta})

    def close(self, key: Hashable, whole: str | None = None) -> None:
        """End a block. `whole`, where the API repeats it, replaces the deltas."""
        index, block = self._open[key][0], self.block(key)
        self._settle(key, whole)
        kind = block["type"]
        fields = {"toolCall": block} if kind == "toolCall" else {"content": block[kind]}
        self._events.append({"type": f"{_EVENT_PREFIX[kind]}_end", "contentIndex": index, **fields})

    def count(self, input: int, output: int, cache_read: int = 0, cache_write: int = 0, **parts: int) -> None:
        """Set the usage so far. `input` leaves out cached tokens; `parts` are `reasoning`, `cacheWrite1h`."""
        tokens = {"input": input, "output": output, "cacheRead": cache_read, "cacheWrite": cache_write}
        cost = _cost(self.model, tokens, parts.get("cacheWrite1h", 0))
        self.message["usage"] = {**tokens, **parts, "totalTokens": sum(tokens.values()), "cost": cost}
        self._events.append({"type": "usage", "usage": self.message["usage"]})

    def bill(self, dollars: float) -> None:
        """After `count`: the total that the provider says it charged, in place of our reckoning."""
        self.message["usage"]["cost"].update(total=dollars, totalFromProvider=True)

    def stop(self, reason: StopReason | None, raw: str | None = None, explanation: str = "") -> None:
        """Record why the model stopped. None is for a reason that has no name here: an error.

        The provider's `explanation`, such as of a refusal, is added to the error's text.
        """
        self.message["stopReason"] = reason or "error"
        if raw:
            self.message["rawStopReason"] = raw
        if self.message["stopReason"] == "error":
            why = f"{raw}. {explanation}" if explanation else raw
            self.message["errorMessage"] = f"The provider stopped the reply: {why}"

    def finish(self) -> None:
        """The stream is over. Without a stop reason it ended early, which is an error."""
        message = self.message
        if message["stopReason"] == "pending":
            return self.fail("The stream ended without a stop reason")
        for key in list(self._open):
            self.close(key)
        if message["stopReason"] == "stop" and any(b["type"] == "toolCall" for b in message["content"]):
            message["stopReason"] = "toolUse"
        kind = "error" if message["stopReason"] == "error" else "done"
        return self._events.append({"type": kind, "message": message})

    def fail(self, error: str, retry_after_ms: int | None = None) -> None:
        """End with an error, keeping what came before."""
        for key in list(self._open):
            self._settle(key, None)
        self.message.update(stopReason="error", errorMessage=error)
        if retry_after_ms is not None:
            self.message["retryAfterMs"] = retry_after_ms
        self._events.append({"type": "error", "message": self.message})

    def _begin(self, key: Hashable, block: dict[str, Any], **fields: str) -> None:
        if key in self._open:
            self.close(key)
        index, prefix = len(self.message["content"]), _EVENT_PREFIX[block["type"]]
        self.message["content"].append(block)
        self._open[key] = (index, f"{prefix}_delta", [])
        self._events.append({"type": f"{prefix}_start", "contentIndex": index, **fields})

    def _settle(self, key: Hashable, whole: str | None) -> None:
        block = self.block(key)
        parts = self._open.pop(key)[2]
        # Servers written in JavaScript can split a character between two deltas, as surrogates.
        text = (whole or "".join(parts)).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        block.update(_arguments(text) if block["type"] == "toolCall" else {block["type"]: text})


def _arguments(text: str) -> dict[str, Any]:
    """Arguments that are not whole are never guessed at: `argumentsError` stops the call from running."""
    try:
        arguments = _parse(text) if text.strip() else {}
        problem = "they are not a JSON object"
    except (ValueError, RecursionError) as error:
        arguments, problem = None, f"they are not whole, valid JSON ({error})"
    if isinstance(arguments, dict):
        return {"arguments": arguments}
    shown = text[:SHOWN_ARGUMENT_CHARS]
    return {"arguments": {}, "argumentsError": f"The arguments were not used: {problem}. They began: {shown}"}


def _parse(text: str) -> Any:
    try:
        return wire.loads(text)
    except ValueError:
        # Models put raw line breaks in strings, and the meaning is plain. NaN is not JSON.
        return json.loads(text, strict=False, parse_constant=wire.loads)


def _cost(model: Model, tokens: dict[str, int], written_for_an_hour: int) -> dict[str, float]:
    prompt = tokens["input"] + tokens["cacheRead"] + tokens["cacheWrite"]
    tiers = [tier for tier in model["cost"].get("tiers", ()) if prompt > tier["inputTokensAbove"]]
    prices = max(tiers, key=lambda tier: tier["inputTokensAbove"], default=model["cost"])
    cost = {kind: prices[kind] / 1e6 * count for kind, count in tokens.items()}
    cost["cacheWrite"] += (2 * prices["input"] - prices["cacheWrite"]) / 1e6 * written_for_an_hour
    return {**cost, "total": sum(cost.values()), "totalFromProvider": False}
