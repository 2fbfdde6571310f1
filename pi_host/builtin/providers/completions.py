"""OpenAI Chat Completions, which most other servers speak too."""

import os
from collections.abc import Hashable
from copy import deepcopy
from itertools import groupby
from typing import Any

from pi_host.builtin.providers import content
from pi_host.builtin.providers.dialects import dialect, routing_fields, thinking_fields
from pi_sdk.messages import StopReason
from pi_sdk.providers import Api, Reply, Request, StreamError
from pi_sdk.wire import loads

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
STOP_REASONS: dict[str, StopReason] = {
    "stop": "stop",
    "end": "stop",
    "eos": "stop",
    "length": "length",
    "model_length": "length",
    "tool_calls": "toolUse",
    "function_call": "toolUse",
}


class ChatCompletions(Api):
    only_reads = True

    def __init__(self, request: Request, reply: Reply) -> None:
        super().__init__(request, reply)
        self.compat = dialect(self.model)
        self._calls: dict[Hashable, int] = {}  # by the server's index, and by its id
        self._details: list[dict[str, Any]] = []
        self._identified = False

    def url(self) -> str:
        return f"{self.access['baseUrl']}/chat/completions"

    def headers(self) -> dict[str, str]:
        headers, session = super().headers(), self.request["sessionId"]
        if session and self.compat.get("sendSessionAffinityHeaders"):
            style = self.compat.get("sessionAffinityFormat", "openai")
            headers |= content.affinity_headers(session, style, "session_id")
            if style != "openrouter":
                headers["x-session-affinity"] = session
        return headers

    def body(self) -> dict[str, Any]:
        request, compat = self.request, self.compat
        body: dict[str, Any] = {"model": self.model["id"], "messages": self._messages(), "stream": True}
        if compat.get("supportsUsageInStreaming", True):
            body["stream_options"] = {"include_usage": True}
        if compat.get("supportsStore", True):
            body["store"] = False
        body[compat.get("maxTokensField", "max_completion_tokens")] = request["maxTokens"]
        if request["tools"]:
            body["tools"] = [self._tool(tool) for tool in request["tools"]]
            if compat.get("zaiToolStream"):
                body["tool_stream"] = True
        elif compat.get("requiresToolsWithToolHistory") and any("tool_calls" in m for m in body["messages"]):
            body["tools"] = []
        if compat.get("cacheControlFormat") == "anthropic":
            _mark_for_cache(body, content.cache_control(request, compat))
        options = content.openai_options(request, compat, keyed="api.openai.com" in self.access["baseUrl"])
        return body | thinking_fields(request, compat) | routing_fields(compat) | options

    def _tool(self, tool: Any) -> dict[str, Any]:
        function = content.described(tool)
        if self.compat.get("supportsStrictMode"):
            function["strict"] = False
        return {"type": "function", "function": function}

    def _messages(self) -> list[dict[str, Any]]:
        written, pictures = map(list, self.written((list[Any](), list[Any]()), self._add))
        if pictures:
            self._add_pictures(written, pictures)
        if system := self.request["system"]:
            developer = self.model["reasoning"] and self.compat.get("supportsDeveloperRole")
            written.insert(0, {"role": "developer" if developer else "system", "content": system})
        return written

    def _add(self, so_far: tuple[list[Any], list[Any]], message: Any) -> None:
        written, pictures = so_far  # a tool message holds only text, so a batch's images follow it
        if message["role"] == "toolResult":
            text, images = content.split_result(message)
            pictures += images
            written.append({"role": "tool", "content": text, "tool_call_id": message["toolCallId"]})
            if self.compat.get("requiresToolResultName"):
                written[-1]["name"] = message["toolName"]
            return
        if pictures:
            self._add_pictures(written, pictures)
        (self._add_prompt if message["role"] == "user" else self._add_reply)(written, message)

    def _add_pictures(self, written: list[Any], pictures: list[Any]) -> None:
        self._add_prompt(written, {"content": [{"type": "text", "text": content.IMAGES_FOLLOW}, *pictures]})
        pictures.clear()

    def _add_prompt(self, written: list[Any], prompt: Any) -> None:
        said = prompt["content"]
        if not isinstance(said, str):
            said = [_part(block) for block in content.blocks_of(prompt)]
        if said:
            if (
                self.compat.get("requiresAssistantAfterToolResult")
                and written
                and written[-1]["role"] == "tool"
            ):
                written.append({"role": "assistant", "content": "Noted."})
            written.append({"role": "user", "content": said})

    def _add_reply(self, written: list[Any], reply: Any) -> None:
        compat, text = self.compat, ""
        message: dict[str, Any] = {"role": "assistant", "content": None}
        for block in reply["content"]:
            if block["type"] == "toolCall":
                function = {"name": block["name"], "arguments": content.json_text(block["arguments"])}
                call = {"id": block["id"], "type": "function", "function": function}
                if signature := block.get("thoughtSignature", ""):
                    call |= _extra(signature)
                message.setdefault("tool_calls", []).append(call)
            elif block["type"] == "text":
                text += "" if content.is_blank(block["text"]) else block["text"]
            elif compat.get("requiresThinkingAsText"):
                text += f"{block['thinking']}\n\n"
            else:
                message |= _replayed(block)
        if (
            text
            or compat.get("requiresAssistantAfterToolResult")
            or compat.get("requiresNonNullAssistantContent")
        ):
            message["content"] = text
        if compat.get("requiresReasoningContentOnAssistantMessages") and self.model["reasoning"]:
            message.setdefault("reasoning_content", "")
        if "tool_calls" in message and "generativelanguage.googleapis.com" in self.access["baseUrl"]:
            message["tool_calls"][0] = _extra(content.UNSIGNED) | message["tool_calls"][0]
        if text or "tool_calls" in message:
            written.append(message)

    def read(self, event: Any) -> None:
        if error := event.get("error"):
            raise StreamError({"message": error} if isinstance(error, str) else error)
        if not self._identified:
            self.reply.identify(event.get("id"), event.get("model"))
            self._identified = bool(event.get("id"))
        usage = event.get("usage")
        if choices := event.get("choices"):
            choice = choices[0]
            if choice.get("error"):
                raise StreamError(choice["error"])
            usage = usage or choice.get("usage")
            if delta := choice.get("delta"):
                self._read_delta(delta)
            if reason := choice.get("finish_reason"):
                self.reply.stop(STOP_REASONS.get(reason), reason)
        if usage:
            self._count(usage)

    def _read_delta(self, delta: dict[str, Any]) -> None:
        text = delta.get("content")
        if len(delta) > 1 or not text:
            self._read_reasoning(delta)
        if isinstance(text, list):  # Mistral's models that think send parts
            for part in text:
                thought = "".join(each.get("text", "") for each in part.get("thinking", ()))
                self._think(thought, "")
                self._read_delta({"content": part.get("text")})
        elif text := text or delta.get("refusal"):
            if "text" not in self.reply:
                self.reply.open_text("text")
            self.reply.add("text", text)
        for call in delta.get("tool_calls") or ():
            self._read_call(call)

    def _read_reasoning(self, delta: dict[str, Any]) -> None:
        for field in REASONING_FIELDS:
            if thought := delta.get(field):
                self._think(thought, field)
                break
        for detail in delta.get("reasoning_details") or ():
            if "thinking" not in self.reply:
                self.reply.open_thinking("thinking")
            self._details.append(detail)

    def _think(self, thought: str, field: str) -> None:
        """The signature is the field that the thought came in, and is to go back in."""
        if thought:
            if "thinking" not in self.reply:
                self.reply.open_thinking("thinking", thinkingSignature=field)
            self.reply.add("thinking", thought)

    def _read_call(self, call: dict[str, Any]) -> None:
        function, index, call_id = call.get("function") or {}, call.get("index"), call.get("id")
        call_id = None if call_id is None else str(call_id)
        name = function.get("name") or ""
        key = self._calls.get(index)
        # Some servers give every call the same index, or none; a new id with a name starts a new call.
        if key is not None and call_id and name and call_id != self.reply.block(key)["id"]:
            key = self._calls.get(call_id)
        if key is None:
            key = len(self.reply.message["content"])
            self.reply.open_call(key, call_id or f"call_{os.urandom(8).hex()}", name)
        elif name:
            self.reply.block(key)["name"] = name
        self._calls[index] = self._calls[call_id or index] = key
        if signature := ((call.get("extra_content") or {}).get("google") or {}).get("thought_signature"):
            self.reply.block(key)["thoughtSignature"] = signature
        arguments = function.get("arguments") or ""
        self.reply.add(key, arguments if isinstance(arguments, str) else content.json_text(arguments))

    def _count(self, usage: dict[str, Any]) -> None:
        prompt = usage.get("prompt_tokens_details") or {}
        read = (
            prompt.get("cached_tokens")
            or usage.get("prompt_cache_hit_tokens")
            or usage.get("cached_tokens")
            or 0
        )
        written = prompt.get("cache_write_tokens") or 0
        reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
        fresh = max(0, (usage.get("prompt_tokens") or 0) - read - written)
        self.reply.count(fresh, usage.get("completion_tokens") or 0, read, written, reasoning=reasoning)
        if self.model["provider"] == "openrouter" and usage.get("cost") is not None:
            upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
            self.reply.bill(usage["cost"] + (upstream if usage.get("is_byok") else 0))

    def end(self) -> None:
        super().end()
        if self._details:
            self.reply.block("thinking")["thinkingSignature"] = content.json_text(_joined(self._details))
        if self.reply.message["stopReason"] == "pending" and not self.compat.get(
            "supportsFinishReason", True
        ):
            self.reply.stop("stop")


def _part(block: Any) -> dict[str, Any]:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    return {"type": "image_url", "image_url": {"url": content.data_url(block)}}


def _extra(signature: str) -> dict[str, Any]:
    """Where Gemini wants a call's signature back. Pi keeps a reasoning detail, as JSON, in the same field."""
    return (
        {} if signature.startswith("{") else {"extra_content": {"google": {"thought_signature": signature}}}
    )


def _replayed(thinking: Any) -> dict[str, Any]:
    signature = thinking.get("thinkingSignature") or ""
    if signature.startswith("["):
        return {"reasoning_details": loads(signature)}
    return {signature: thinking["thinking"]} if signature in REASONING_FIELDS else {}


def _joined(details: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams each reasoning detail in pieces, and wants it back whole."""
    whole = []
    for (kind, _), group in groupby(details, key=lambda detail: (detail.get("type"), detail.get("index"))):
        pieces = list(group)
        if field := {"reasoning.text": "text", "reasoning.summary": "summary"}.get(kind or ""):
            merged = {
                key: value for piece in pieces for key, value in piece.items() if value not in (None, "")
            }
            pieces = [{**merged, field: "".join(piece.get(field) or "" for piece in pieces)}]
        whole += pieces
    return whole


def _mark_for_cache(body: dict[str, Any], mark: dict[str, str]) -> None:
    if body.get("tools"):
        body["tools"][-1]["cache_control"] = mark
    messages = body["messages"]
    spoken = [place for place, message in enumerate(messages) if message["content"]]
    system = [place for place in spoken[:1] if messages[place]["role"] in ("system", "developer")]
    for place in system + spoken[-1:]:
        message = messages[place] = deepcopy(messages[place])  # the next turn marks another
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        for part in [part for part in message["content"] if part["type"] == "text"][-1:]:
            part["cache_control"] = mark
