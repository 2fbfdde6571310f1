"""Turns any session's messages into ones that a given model's API accepts."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pi_sdk.messages import ModelMessage
from pi_sdk.providers.types import Model

NO_RESULT = "This call was interrupted, and has no result."
NO_IMAGE = "[An image was here, but this model reads only text.]"
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")


def hand_off(messages: Sequence[ModelMessage], model: Model) -> list[ModelMessage]:
    """The messages, which are not changed, as `model` can read them.

    Failed replies go. Another model's thinking and signatures go, and its call ids are made portable.
    Every call is followed by exactly one result, and every result follows its call.
    """
    sees_images = "image" in model["input"]
    valid_id = _MISTRAL_ID if "mistral" in model["provider"] + model["baseUrl"] else _PORTABLE_ID
    author = (model["provider"], model["api"], model["id"])
    used_ids: set[str] = set()
    converted: list[Any] = []
    for first, results in _turns(messages):
        if first["role"] == "user":
            converted.append(first if sees_images else _without_images(first))
        elif first.get("stopReason") not in ("error", "aborted"):
            own = (first.get("provider"), first.get("api"), first.get("model")) == author
            reply = first if own else {**first, "content": _foreign(first["content"], valid_id, used_ids)}
            converted.append(reply)
            for old, new in zip(_calls(first), _calls(reply), strict=True):
                used_ids.add(new["id"])
                result = _result_of(old, new["id"], results)
                converted.append(result if sees_images else _without_images(result))
    return converted


def _turns(messages: Sequence[Any]) -> Iterator[tuple[Any, dict[str, list[Any]]]]:
    """Each user or assistant message. A reply has the results that came before the next reply."""
    held: list[Any] = []
    results: dict[str, list[Any]] = {}
    for message in messages:
        if message["role"] == "toolResult":
            results.setdefault(message["toolCallId"], []).append(message)
            continue
        if message["role"] == "assistant":
            yield from ((each, results) for each in held)
            held, results = [], {}
        held.append(message)
    yield from ((each, results) for each in held)


def _calls(message: Any) -> list[Any]:
    return [block for block in message["content"] if block["type"] == "toolCall"]


def _foreign(content: list[Any], valid_id: re.Pattern[str], used_ids: set[str]) -> list[Any]:
    blocks = []
    for block in content:
        if block["type"] == "text":
            blocks.append({"type": "text", "text": block["text"]})
        elif block["type"] == "toolCall":
            call_id = block["id"]
            if call_id in used_ids or not valid_id.fullmatch(call_id):
                call_id = f"c{len(used_ids):08}"  # by position, so that the prompt cache holds between turns
            used_ids.add(call_id)
            blocks.append(
                {"type": "toolCall", "id": call_id, "name": block["name"], "arguments": block["arguments"]}
            )
    return blocks


def _result_of(call: Any, call_id: str, results: dict[str, list[Any]]) -> Any:
    if found := results.get(call["id"]):
        result = found.pop(0)
        return result if call_id == call["id"] else {**result, "toolCallId": call_id}
    content = [{"type": "text", "text": NO_RESULT}]
    names = {"toolCallId": call_id, "toolName": call["name"]}
    return {"role": "toolResult", **names, "content": content, "isError": True, "timestamp": 0}


def _without_images(message: Any) -> Any:
    content = message["content"]
    if isinstance(content, str) or "image" not in [block["type"] for block in content]:
        return message
    notice = {"type": "text", "text": NO_IMAGE}
    return {**message, "content": [notice if block["type"] == "image" else block for block in content]}
