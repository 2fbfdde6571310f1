"""Anthropic Messages."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pi_host.builtin.providers import content
from pi_sdk.json_schema import object_schema
from pi_sdk.messages import StopReason
from pi_sdk.providers import Api, Reply, Request, StreamError, thinking_budget, thinking_effort

SMALLEST_BUDGET = 1024
# The server adds to the prompt once any tool is deferred. With this one it does so from the first request,
# and so the first change of tools does not cost the cache.
RESERVED_TOOL = {
    "name": "pi_reserved",
    "description": "Not for use.",
    "input_schema": {"type": "object", "properties": {}},
    "defer_loading": True,
}
DELTA_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "pause_turn": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "toolUse",
}


class AnthropicMessages(Api):
    only_reads = True

    def __init__(self, request: Request, reply: Reply) -> None:
        super().__init__(request, reply)
        self._usage: dict[str, Any] = {}
        self._inputs: dict[int, str] = {}  # some gateways send a call's input whole, at its start
        self._stop_reason = self._explanation = ""

    @property
    def _at_vertex(self) -> bool:
        return self.access["baseUrl"].endswith("/publishers/anthropic")

    @property
    def _takes_changes(self) -> bool:
        return bool(self.compat.get("supportsMidConvoToolChanges") and self.request["tools"])

    def url(self) -> str:
        if self._at_vertex:
            return f"{self.access['baseUrl']}/models/{self.model['id']}:streamRawPredict"
        base = self.access["baseUrl"]
        return f"{base}/messages" if re.match(r"[^?#]*/v1/?($|[?#])", base) else f"{base}/v1/messages"

    def headers(self) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if key := self.access["apiKey"]:
            headers["x-api-key"] = key
        elif token := self.access["env"].get("ANTHROPIC_AUTH_TOKEN"):
            self.access["headers"] = {"authorization": f"Bearer {token}", **self.access["headers"]}
        betas = []
        if self.request["tools"] and not self.compat.get("supportsEagerToolInputStreaming", True):
            betas.append("fine-grained-tool-streaming-2025-05-14")
        if "budget_tokens" in self._thinking().get("thinking", ()):
            betas.append("interleaved-thinking-2025-05-14")
        if "block_binding" in self._thinking().get("thinking", ()):
            betas.append("thinking-binding-controls-2026-08-01")
        if self._takes_changes:
            betas.append("inline-tools-2026-09-15")
        if betas:
            headers["anthropic-beta"] = ",".join(betas)
        if self.compat.get("sendSessionAffinityHeaders"):
            openrouter = self.compat.get("sessionAffinityFormat") == "openrouter"
            headers["x-session-id" if openrouter else "x-session-affinity"] = self.request["sessionId"]
        return headers

    def body(self) -> dict[str, Any]:
        request = self.request
        mark = {"cache_control": content.cache_control(request, self.compat)}
        written = content.with_batched_results(self, self._message, _results)
        messages = _changes_before_replies(message for message in written if message["content"])
        if messages and messages[-1]["role"] != "assistant":
            *earlier, last = messages[-1]["content"]
            messages[-1] = messages[-1] | {"content": [*earlier, last | mark]}
        body = {
            "model": self.model["id"],
            "messages": messages,
            "max_tokens": request["maxTokens"],
            "stream": True,
        }
        if request["system"]:
            body["system"] = [{"type": "text", "text": request["system"], **mark}]
        if tools := [self._tool(tool) for tool in request["tools"]]:
            body["tools"] = tools
            if self.compat.get("supportsCacheControlOnTools", True):
                tools[-1] |= mark
            if self._takes_changes:
                tools.append(dict(RESERVED_TOOL))
        if self._at_vertex:
            del body["model"]
            body["anthropic_version"] = "vertex-2023-10-16"
        return body | self._thinking()

    def _thinking(self) -> dict[str, Any]:
        if not self.model["reasoning"]:
            return {}
        if self.request["thinking"] != "off" and self.compat.get("forceAdaptiveThinking"):
            effort = thinking_effort(self.request)
            config = {"effort": "low" if effort == "minimal" else effort}
            thinking: dict[str, Any] = {"type": "adaptive", "display": "summarized"}
            if self.compat.get("supportsThinkingBlockBinding"):
                thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
            return {"thinking": thinking, "output_config": config}
        if budget := thinking_budget(self.request):
            budget = max(budget, SMALLEST_BUDGET)
            return {"thinking": {"type": "enabled", "budget_tokens": budget, "display": "summarized"}}
        return {"thinking": {"type": "disabled"}}

    def _tool(self, tool: Any) -> dict[str, Any]:
        schema = {"type": "object", "properties": {}, "required": [], **tool["parameters"]}
        eager = (
            {"eager_input_streaming": True}
            if self.compat.get("supportsEagerToolInputStreaming", True)
            else {}
        )
        return {"name": tool["name"], "description": tool["description"], "input_schema": schema, **eager}

    def _message(self, message: Any) -> dict[str, Any]:
        parts = [part for block in content.blocks_of(message) if (part := self._part(block))]
        return {"role": message["role"], "content": [*parts, *self._tool_changes(message)]}

    def _tool_changes(self, message: Any) -> Iterator[dict[str, Any]]:
        for tool in message.get("toolsRemoved", ()):
            yield {"type": "tool_removal", "tool": {"type": "tool_reference", "name": tool["name"]}}
        for tool in message.get("toolsAdded", ()):
            definition = self._tool({**tool, "parameters": object_schema(tool["parameters"])})
            yield {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}

    def _part(self, block: Any) -> dict[str, Any] | None:
        if block["type"] == "toolCall":
            return {"type": "tool_use", "id": block["id"], "name": block["name"], "input": block["arguments"]}
        if block["type"] != "thinking":
            return _plain(block)
        thought, signature = block["thinking"], block.get("thinkingSignature", "")
        if block.get("redacted"):
            return {"type": "redacted_thinking", "data": signature}
        if signature or self.compat.get("allowEmptySignature"):
            return {"type": "thinking", "thinking": thought, "signature": signature}
        return None if content.is_blank(thought) else {"type": "text", "text": thought}

    def read(self, event: Any) -> None:
        reply, index = self.reply, event.get("index")
        match event.get("type"):
            case "content_block_delta" if index in reply:
                delta = event["delta"]
                if field := DELTA_FIELDS.get(delta["type"]):
                    reply.add(index, delta[field])
                    if self._inputs and delta[field]:
                        self._inputs.pop(index, None)
                elif delta["type"] == "signature_delta":
                    reply.block(index)["thinkingSignature"] += delta["signature"]
            case "content_block_start":
                self._open(index, event["content_block"])
            case "content_block_stop" if index in reply:
                reply.close(index, self._inputs.pop(index, None))
            case "message_start":
                reply.identify(event["message"].get("id"), event["message"].get("model"))
                self._count(event["message"].get("usage") or {})
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                details = event["delta"].get("stop_details") or {}
                self._explanation = details.get("explanation") or self._explanation
                self._count(event.get("usage") or {})
            case "message_stop":
                self.finished = True
                if self._stop_reason:
                    reply.stop(STOP_REASONS.get(self._stop_reason), self._stop_reason, self._explanation)
            case "error":
                raise StreamError(event.get("error", event))

    def _open(self, index: int, block: dict[str, Any]) -> None:
        match block["type"]:
            case "text":
                self.reply.open_text(index)
            case "thinking":
                self.reply.open_thinking(index, thinkingSignature=block.get("signature") or "")
            case "redacted_thinking":
                self.reply.open_thinking(index, thinkingSignature=block["data"], redacted=True)
            case "tool_use":
                self.reply.open_call(index, block["id"], block["name"])
                if block.get("input"):
                    self._inputs[index] = content.json_text(block["input"])
        if index in self.reply and (first := block.get("text") or block.get("thinking")):
            self.reply.add(index, first)

    def _count(self, reported: dict[str, Any]) -> None:
        self._usage |= {key: value for key, value in reported.items() if value is not None}
        names = ("input", "output", "cache_read_input", "cache_creation_input")
        parts = {"cacheWrite1h": self._usage.get("cache_creation", {}).get("ephemeral_1h_input_tokens") or 0}
        if reasoning := self._usage.get("output_tokens_details", {}).get("thinking_tokens"):
            parts["reasoning"] = reasoning
        self.reply.count(*(self._usage.get(f"{name}_tokens", 0) for name in names), **parts)


def _changes_before_replies(messages: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """A system message must follow a user's, and be followed by a reply or by nothing."""
    ordered: list[dict[str, Any]] = []
    waiting: list[Any] = []
    for message in messages:
        if message["role"] == "system":
            waiting += message["content"]
            continue
        if waiting and message["role"] == "assistant" and ordered[-1]["role"] == "user":
            ordered.append({"role": "system", "content": waiting})
            waiting = []
        ordered.append(message)
    return [*ordered, {"role": "system", "content": waiting}] if waiting else ordered


def _plain(block: Any) -> dict[str, Any]:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": block["mimeType"], "data": block["data"]},
    }


def _results(results: list[Any]) -> list[dict[str, Any]]:
    """An error result may hold only text, so its images follow the batch."""
    blocks, later = [], []
    for result in results:
        text, images = content.split_result(result)
        body: Any = text
        if result.get("isError"):
            later += images
        elif images:
            body = [{"type": "text", "text": text}, *map(_plain, images)]
        fields = {
            "tool_use_id": result["toolCallId"],
            "content": body,
            "is_error": bool(result.get("isError")),
        }
        blocks.append({"type": "tool_result", **fields})
    if later:
        blocks += [{"type": "text", "text": content.IMAGES_FOLLOW}, *map(_plain, later)]
    return [{"role": "user", "content": blocks}]
