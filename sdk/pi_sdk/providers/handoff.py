"""Turns any session's messages into ones that a given model's API accepts."""

import re
from collections.abc import Sequence
from typing import Any

from pi_sdk.messages import Model, ModelMessage
from pi_sdk.providers.growing import Growing

NO_RESULT = "This call was interrupted, and has no result."
NO_IMAGE = "[An image was here, but this model reads only text.]"
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")


def hand_off(messages: Sequence[ModelMessage], model: Model) -> list[ModelMessage]:
    """The messages, which are not changed, as `model` can read them.

    Failed replies go. Another model's thinking and signatures go, and its call ids are made portable.
    Every call is followed by exactly one result, and every result follows its call.
    """
    return hand_off_growing(messages, model, Growing())


def hand_off_growing(messages: Sequence[ModelMessage], model: Model, earlier: Growing) -> list[ModelMessage]:
    return list(earlier.fold(model, _honoured(messages), _HandOff(model), _HandOff.add).converted)


class _HandOff:
    def __init__(self, model: Model) -> None:
        self.converted: list[Any] = []
        self._kinds = {"text", "image"} if "image" in model["input"] else {"text"}
        self._valid_id = _MISTRAL_ID if "mistral" in model["provider"] + model["baseUrl"] else _PORTABLE_ID
        self._author = (model["provider"], model["api"], model["id"])
        self._used_ids: set[str] = set()
        self._waiting: dict[str, list[int]] = {}  # the places of the last reply's results, by original id

    def add(self, message: Any) -> None:
        if message["role"] == "system":
            self.converted.append(message)
        elif message["role"] == "user":
            self.converted.append(_readable(message, self._kinds))
        elif message["role"] != "toolResult":
            self._waiting = {}
            if message.get("stopReason") not in ("error", "aborted"):
                self._add_reply(message)
        elif waiting := self._waiting.get(message["toolCallId"]):
            place = waiting.pop(0)
            if (call_id := self.converted[place]["toolCallId"]) != message["toolCallId"]:
                message = {**message, "toolCallId": call_id}
            self.converted[place] = _readable(message, self._kinds)

    def _add_reply(self, reply: Any) -> None:
        original = reply["content"]
        if (reply.get("provider"), reply.get("api"), reply.get("model")) != self._author:
            original = [block for block in original if block["type"] in ("text", "toolCall")]
            reply = {
                **reply,
                "content": [_foreign(each, self._valid_id, self._used_ids) for each in original],
            }
        self.converted.append(reply)
        for old, new in zip(original, reply["content"], strict=True):
            if old["type"] == "toolCall":
                self._used_ids.add(new["id"])
                self._waiting.setdefault(old["id"], []).append(len(self.converted))
                self.converted.append(_no_result(new))


def disowned(message: Any) -> Any:
    """A reply as if another model had made it, so that it is sent without its thinking and signatures."""
    return {**message, "model": ""} if message["role"] == "assistant" else message


def _honoured(messages: Sequence[Any]) -> Sequence[Any]:
    """Thinking that was once refused stays out, since later thinking is bound to its absence."""
    for place in reversed(range(len(messages))):
        if "earlierThinkingDropped" in messages[place] and messages[place]["stopReason"] != "error":
            return [*map(disowned, messages[:place]), *messages[place:]]
    return messages


def _foreign(block: Any, valid_id: re.Pattern[str], used_ids: set[str]) -> Any:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    call_id, position = block["id"], len(used_ids)
    while call_id in used_ids or not valid_id.fullmatch(call_id):
        call_id = f"c{position:08}"  # by position, so that the prompt cache holds between turns
        position += 1
    used_ids.add(call_id)
    return {"type": "toolCall", "id": call_id, "name": block["name"], "arguments": block["arguments"]}


def _no_result(call: Any) -> Any:
    content = [{"type": "text", "text": NO_RESULT}]
    names = {"toolCallId": call["id"], "toolName": call["name"]}
    return {"role": "toolResult", **names, "content": content, "isError": True, "timestamp": 0}


def _readable(message: Any, kinds: set[str]) -> Any:
    content = message["content"]
    if isinstance(content, str) or kinds.issuperset([block["type"] for block in content]):
        return message
    notice = {"type": "text", "text": NO_IMAGE}
    known = (block for block in content if block["type"] in ("text", "image"))
    return {**message, "content": [block if block["type"] in kinds else notice for block in known]}
