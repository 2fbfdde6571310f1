"""Google Gemini."""

import os
import re
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

from pi_host.builtin.providers import content
from pi_sdk.messages import StopReason
from pi_sdk.providers import Api, StreamError, thinking_budget, thinking_effort

STOP_REASONS: dict[str, StopReason] = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
SIGNATURES = {"text": "textSignature", "thinking": "thinkingSignature", "toolCall": "thoughtSignature"}


class Gemini(Api):
    only_reads = True

    @property
    def _modern(self) -> bool:
        """From Gemini 3, calls have ids and signatures, results hold images, and thinking has levels."""
        is_named_so = re.search(r"gemini-([3-9]|[a-z-]+-latest)|gemma-?[4-9]", self.model["id"].lower())
        return bool(is_named_so) or self.compat.get("thinkingConfig") == "level"

    def url(self) -> str:
        model = quote(self.model["id"].removeprefix("models/"), safe="@")
        return f"{self.access['baseUrl']}/models/{model}:streamGenerateContent?alt=sse"

    def headers(self) -> dict[str, str]:
        return {"x-goog-api-key": key} if (key := self.access["apiKey"]) else {}

    def body(self) -> dict[str, Any]:
        request, modern = self.request, self._modern
        with_ids = self.compat.get("requiresToolCallId", modern)
        writers = partial(_content, with_ids=with_ids), partial(_results, with_ids=with_ids, modern=modern)
        contents = [each for each in content.with_batched_results(self, *writers) if each["parts"]]
        if modern:
            _sign_current_turn(contents)
        config = {"maxOutputTokens": request["maxTokens"], **self._thinking()}
        body: dict[str, Any] = {"contents": contents, "generationConfig": config}
        if request["system"]:
            body["systemInstruction"] = {"role": "user", "parts": [{"text": request["system"]}]}
        if request["tools"]:
            body["tools"] = [{"functionDeclarations": list(map(_declaration, request["tools"]))}]
        return body

    def _thinking(self) -> dict[str, Any]:
        if not self.model["reasoning"]:
            return {}
        if self.request["thinking"] == "off":
            is_gemma = "gemma" in self.model["id"]  # which has a switch, and no budget
            return {"thinkingConfig": {"thinkingLevel": "MINIMAL"} if is_gemma else {"thinkingBudget": 0}}
        if self._modern and self.compat.get("thinkingConfig") != "budget":
            level = "high" if "gemma" in self.model["id"] else str(thinking_effort(self.request))
            amount: dict[str, Any] = {"thinkingLevel": level.upper()}
        else:
            amount = {"thinkingBudget": thinking_budget(self.request)}
        return {"thinkingConfig": {"includeThoughts": True, **amount}}

    def read(self, event: Any) -> None:
        if event.get("error"):
            raise StreamError(event["error"])
        if blocked := event.get("promptFeedback", {}).get("blockReason"):
            raise StreamError(f"Gemini refused the prompt: {blocked}")
        self.reply.identify(event.get("responseId"))
        for candidate in event.get("candidates", ())[:1]:
            for part in candidate.get("content", {}).get("parts", ()):
                if "functionCall" in part:
                    self._read_call(part)
                elif "text" in part:
                    self._read_text(part)
            if reason := candidate.get("finishReason"):
                self.reply.stop(STOP_REASONS.get(reason), reason)
        if usage := event.get("usageMetadata"):
            cached, thoughts = usage.get("cachedContentTokenCount", 0), usage.get("thoughtsTokenCount", 0)
            output = usage.get("candidatesTokenCount", 0) + thoughts
            self.reply.count(usage.get("promptTokenCount", 0) - cached, output, cached, reasoning=thoughts)

    def _read_text(self, part: dict[str, Any]) -> None:
        reply, kind = self.reply, "thinking" if part.get("thought") else "text"
        signature = part.get("thoughtSignature")
        if not (part["text"] or signature):
            return
        if "prose" not in reply or reply.block("prose")["type"] != kind:
            (reply.open_text if kind == "text" else reply.open_thinking)("prose")
        if signature:
            reply.block("prose")[SIGNATURES[kind]] = signature
        reply.add("prose", part["text"])

    def _read_call(self, part: dict[str, Any]) -> None:
        reply, call = self.reply, part["functionCall"]
        if "prose" in reply:
            reply.close("prose")
        call_id = call.get("id")
        if not call_id or any(block.get("id") == call_id for block in reply.message["content"]):
            call_id = f"call_{os.urandom(8).hex()}"
        reply.open_call("call", call_id, call["name"])
        if signature := part.get("thoughtSignature"):
            reply.block("call")["thoughtSignature"] = signature
        reply.add("call", content.json_text(call.get("args") or {}))
        reply.close("call")


def _declaration(tool: Any) -> dict[str, Any]:
    return {
        "name": tool["name"],
        "description": tool["description"],
        "parametersJsonSchema": tool["parameters"],
    }


def _content(message: Any, with_ids: bool) -> dict[str, Any]:
    is_reply = message["role"] == "assistant"
    blocks = message["content"] if is_reply else content.blocks_of(message)
    parts = [part for block in blocks if (part := _part(block, with_ids))]
    return {"role": "model" if is_reply else "user", "parts": parts}


def _part(block: Any, with_ids: bool) -> dict[str, Any] | None:
    kind = block["type"]
    if kind == "image":
        return {"inlineData": {"mimeType": block["mimeType"], "data": block["data"]}}
    signed = {"thoughtSignature": signature} if (signature := block.get(SIGNATURES[kind])) else {}
    if kind == "toolCall":
        call = {"name": block["name"], "args": block["arguments"]}
        if with_ids:
            call["id"] = block["id"]
        return {"functionCall": call, **signed}
    if content.is_blank(block[kind]) and not signed:
        return None
    return {"text": block[kind], **({"thought": True} if kind == "thinking" else {}), **signed}


def _results(results: list[Any], with_ids: bool, modern: bool) -> Iterator[dict[str, Any]]:
    parts, later = [], []
    for result in results:
        text, images = content.split_result(result)
        pictures = [_part(image, with_ids) for image in images]
        response = {
            "name": result["toolName"],
            "response": {"error" if result.get("isError") else "output": text},
        }
        if with_ids:
            response["id"] = result["toolCallId"]
        if modern and pictures:
            response["parts"] = pictures
        else:
            later += pictures
        parts.append({"functionResponse": response})
    yield {"role": "user", "parts": parts}
    if later:
        yield {"role": "user", "parts": [{"text": content.IMAGES_FOLLOW}, *later]}


def _sign_current_turn(contents: list[dict[str, Any]]) -> None:
    """Only the first call of each step since the user last spoke is checked."""
    for place in reversed(range(len(contents))):
        step = contents[place]
        if step["role"] == "user" and "functionResponse" not in step["parts"][0]:
            return
        call = next((part for part in step["parts"] if "functionCall" in part), None)
        if call and "thoughtSignature" not in call:
            signed = call | {"thoughtSignature": content.UNSIGNED}
            contents[place] = step | {"parts": [signed if part is call else part for part in step["parts"]]}
