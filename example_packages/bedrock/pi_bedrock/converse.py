"""Bedrock's ConverseStream API."""

import asyncio
import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any
from urllib.parse import quote

from botocore.eventstream import EventStreamBuffer

from pi_bedrock.signing import region, signed
from pi_sdk import StopReason
from pi_sdk.providers import Api, Reply, Request, StreamError, thinking_budget, thinking_effort

CACHE_POINT = {"cachePoint": {"type": "default"}}
STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "toolUse",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


class Converse(Api):
    def __init__(self, request: Request, reply: Reply) -> None:
        super().__init__(request, reply)
        self._frames = EventStreamBuffer()
        self._claude = "claude" in self.model["id"]
        if not self.access["baseUrl"]:
            self.access["baseUrl"] = f"https://bedrock-runtime.{region(self.access['env'])}.amazonaws.com"

    def url(self) -> str:
        return f"{self.access['baseUrl']}/model/{quote(self.model['id'], safe='')}/converse-stream"

    async def sign(self, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        if self.access["apiKey"]:
            return headers
        return await asyncio.to_thread(signed, url, headers, body, self.access["env"])

    def body(self) -> dict[str, Any]:
        request, cached = (
            self.request,
            [CACHE_POINT] if self._claude and self.model["cost"]["cacheWrite"] else [],
        )
        messages = list(self._messages())
        messages[-1]["content"] += cached
        body: dict[str, Any] = {"messages": messages, "inferenceConfig": {"maxTokens": request["maxTokens"]}}
        if request["system"]:
            body["system"] = [{"text": request["system"]}, *cached]
        if request["tools"]:
            body["toolConfig"] = {"tools": list(map(_tool, request["tools"]))}
        if self._claude and request["thinking"] != "off":
            body["additionalModelRequestFields"] = self._thinking()
        return body

    def _thinking(self) -> dict[str, Any]:
        if not self.compat.get("forceAdaptiveThinking"):
            return {"thinking": {"type": "enabled", "budget_tokens": thinking_budget(self.request)}}
        effort = thinking_effort(self.request)
        return {
            "thinking": {"type": "adaptive"},
            "output_config": {"effort": "low" if effort == "minimal" else effort},
        }

    def _messages(self) -> Iterator[dict[str, Any]]:
        """Roles must alternate, so neighbours of one role become one message."""
        turns = [(message["role"] == "assistant", _content(message)) for message in self.request["messages"]]
        for is_reply, group in groupby((turn for turn in turns if turn[1]), key=lambda turn: turn[0]):
            content = [block for _, blocks in group for block in blocks]
            yield {"role": "assistant" if is_reply else "user", "content": content}

    def decode(self, chunk: bytes) -> Iterator[Any]:
        self._frames.add_data(chunk)
        for frame in self._frames:
            if frame.headers.get(":message-type") != "event":
                kind = frame.headers.get(":exception-type") or frame.headers.get(":error-code")
                raise StreamError(f"{kind}: {frame.payload.decode(errors='replace')}")
            yield {"type": frame.headers[":event-type"], **json.loads(frame.payload)}

    def read(self, event: Any) -> None:
        index = event.get("contentBlockIndex")
        match event["type"]:
            case "contentBlockStart" if call := event["start"].get("toolUse"):
                self.reply.open_call(index, call["toolUseId"], call["name"])
            case "contentBlockDelta":
                self._read_delta(index, event["delta"])
            case "contentBlockStop" if index in self.reply:
                self.reply.close(index)
            case "messageStop":
                self.reply.stop(STOP_REASONS.get(event["stopReason"]), event["stopReason"])
            case "metadata":
                names = ("input", "output", "cacheReadInput", "cacheWriteInput")
                self.reply.count(*(event["usage"].get(f"{name}Tokens", 0) for name in names))

    def _read_delta(self, index: int, delta: dict[str, Any]) -> None:
        reply = self.reply
        if "toolUse" in delta:
            reply.add(index, delta["toolUse"]["input"])
        elif "text" in delta:
            if index not in reply:
                reply.open_text(index)
            reply.add(index, delta["text"])
        elif thought := delta.get("reasoningContent"):
            if index not in reply:
                reply.open_thinking(index, thinkingSignature="")
            reply.block(index)["thinkingSignature"] += thought.get("signature") or thought.get(
                "redactedContent", ""
            )
            if "redactedContent" in thought:
                reply.block(index)["redacted"] = True
            if "text" in thought:
                reply.add(index, thought["text"])


def _tool(tool: Any) -> dict[str, Any]:
    description = tool["description"] or tool["name"]
    return {
        "toolSpec": {
            "name": tool["name"],
            "description": description,
            "inputSchema": {"json": tool["parameters"]},
        }
    }


def _content(message: Any) -> list[dict[str, Any]]:
    content = message["content"]
    written = [{"type": "text", "text": content}] if isinstance(content, str) else content
    blocks = [_block(block) for block in written if block["type"] != "text" or block["text"].strip()]
    if message["role"] != "toolResult":
        return blocks
    status = "error" if message.get("isError") else "success"
    result = {
        "toolUseId": message["toolCallId"],
        "content": blocks or [{"text": "(nothing)"}],
        "status": status,
    }
    return [{"toolResult": result}]


def _block(block: Any) -> dict[str, Any]:
    match block["type"]:
        case "text":
            return {"text": block["text"]}
        case "image":
            return {
                "image": {
                    "format": block["mimeType"].removeprefix("image/"),
                    "source": {"bytes": block["data"]},
                }
            }
        case "toolCall":
            return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["arguments"]}}
    signature = block.get("thinkingSignature")
    if block.get("redacted"):
        return {"reasoningContent": {"redactedContent": signature}}
    signed_by = {"signature": signature} if signature else {}
    return {"reasoningContent": {"reasoningText": {"text": block["thinking"], **signed_by}}}
