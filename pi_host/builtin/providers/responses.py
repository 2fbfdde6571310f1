"""OpenAI Responses. Nothing is stored at the server, so reasoning goes back encrypted."""

from collections.abc import Iterator
from typing import Any

from pi_host.builtin.providers import content
from pi_sdk.providers import Api, StreamError, thinking_effort
from pi_sdk.wire import loads

FEWEST_OUTPUT_TOKENS = 16
DELTAS = {
    f"response.{name}.delta"
    for name in (
        "output_text",
        "refusal",
        "reasoning_summary_text",
        "reasoning_text",
        "function_call_arguments",
    )
}


class Responses(Api):
    only_reads = True

    def url(self) -> str:
        return f"{self.access['baseUrl']}/responses"

    def headers(self) -> dict[str, str]:
        style, session = self.compat.get("sessionAffinityFormat", "openai"), self.request["sessionId"]
        return super().headers() | (content.affinity_headers(session, style, "session-id") if session else {})

    def body(self) -> dict[str, Any]:
        request = self.request
        body = {"model": self.model["id"], "input": list(self._items()), "stream": True, "store": False}
        if self.compat.get("supportsMaxOutputTokens", True):
            body["max_output_tokens"] = max(request["maxTokens"], FEWEST_OUTPUT_TOKENS)
        if request["tools"]:
            # Left unsaid, the API makes a schema strict, and so every parameter required.
            lax = {"strict": False} if self.compat.get("supportsStrictMode", True) else {}
            body["tools"] = [
                {"type": "function", **content.described(tool), **lax} for tool in request["tools"]
            ]
        if request["thinking"] != "off":
            body["reasoning"] = {"effort": thinking_effort(request), "summary": "auto"}
            body["include"] = ["reasoning.encrypted_content"]
        elif self.model["reasoning"]:
            body["reasoning"] = {"effort": thinking_effort(request) or "none"}
        return body | content.openai_options(request, self.compat, keyed=True)

    def _items(self) -> Iterator[dict[str, Any]]:
        if system := self.request["system"]:
            developer = self.model["reasoning"] and self.compat.get("supportsDeveloperRole", True)
            yield {"role": "developer" if developer else "system", "content": system}
        yield from self.written(list[Any](), lambda items, message: items.extend(_items_of(message)))

    def read(self, event: Any) -> None:
        reply, kind, index = self.reply, event.get("type"), event.get("output_index")
        if index is None:  # llama.cpp names items only by their ids
            item = event.get("item") or {}
            index = event.get("item_id") or item.get("id") or item.get("call_id")
        if kind in DELTAS:
            if index in reply:
                reply.add(index, event["delta"])
        elif kind == "response.reasoning_summary_part.done" and index in reply:
            reply.add(index, "\n\n")
        elif kind == "response.output_item.added":
            self._open(index, event["item"])
        elif kind == "response.output_item.done":
            self._close(index, event["item"])
        elif kind == "response.created":
            reply.identify(event["response"].get("id"))
        elif kind in ("response.completed", "response.incomplete"):
            self._complete(event["response"])
        elif kind == "response.failed":
            raise StreamError(event["response"].get("error") or "The provider stopped the reply: error")
        elif kind == "error" or event.get("error"):
            raise StreamError(event.get("error") or event)

    def _open(self, index: int | str, item: dict[str, Any]) -> None:
        if item["type"] == "reasoning":
            self.reply.open_thinking(index)
        elif item["type"] == "message":
            self.reply.open_text(index)
        elif item["type"] == "function_call":
            self.reply.open_call(index, f"{item['call_id']}|{item.get('id') or ''}", item["name"])

    def _close(self, index: int | str, item: dict[str, Any]) -> None:
        if index not in self.reply:
            self._open(index, item)
        if item["type"] == "reasoning":
            self.reply.block(index)["thinkingSignature"] = content.json_text(item)
            parts = item.get("summary") or item.get("content") or ()
            self.reply.close(index, "\n\n".join(part["text"] for part in parts))
        elif item["type"] == "message":
            signature = {"v": 1, **{key: item[key] for key in ("id", "phase") if item.get(key)}}
            self.reply.block(index)["textSignature"] = content.json_text(signature)
            parts = item.get("content") or ()
            self.reply.close(index, "".join(part.get("text") or part.get("refusal", "") for part in parts))
        elif item["type"] == "function_call":
            self.reply.close(index, item.get("arguments"))

    def _complete(self, response: dict[str, Any]) -> None:
        self.finished = True
        self.reply.identify(response.get("id"))
        self._add_late_reasoning(response.get("output") or [])
        if usage := response.get("usage"):
            details = usage.get("input_tokens_details") or {}
            read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
            reasoning = (usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0
            fresh = max(0, (usage.get("input_tokens") or 0) - read - written)
            self.reply.count(fresh, usage.get("output_tokens") or 0, read, written, reasoning=reasoning)
        status = response.get("status") or "completed"
        if reason := (response.get("incomplete_details") or {}).get("reason"):
            self.reply.stop("length" if reason == "max_output_tokens" else None, f"{status}.{reason}")
        else:
            self.reply.stop("stop" if status == "completed" else None, status)

    def _add_late_reasoning(self, output: list[dict[str, Any]]) -> None:
        """Azure sends encrypted reasoning only with the whole response."""
        encrypted = {item.get("id"): item.get("encrypted_content") for item in output}
        for block in self.reply.message["content"]:
            item = loads(block.get("thinkingSignature", "{}"))
            if item and not item.get("encrypted_content") and (late := encrypted.get(item.get("id"))):
                block["thinkingSignature"] = content.json_text({**item, "encrypted_content": late})


def _items_of(message: Any) -> Iterator[dict[str, Any]]:
    if message["role"] == "assistant":
        yield from filter(None, map(_output, content.blocks_of(message)))
    elif message["role"] == "toolResult":
        text, images = content.split_result(message)
        output = [{"type": "input_text", "text": text}, *map(_input, images)] if images else text
        call_id = message["toolCallId"].partition("|")[0]
        yield {"type": "function_call_output", "call_id": call_id, "output": output}
    elif blocks := content.blocks_of(message):
        yield {"role": "user", "content": list(map(_input, blocks))}


def _input(block: Any) -> dict[str, Any]:
    if block["type"] == "text":
        return {"type": "input_text", "text": block["text"]}
    return {"type": "input_image", "detail": "auto", "image_url": content.data_url(block)}


def _output(block: Any) -> dict[str, Any] | None:
    if block["type"] == "thinking":
        return loads(block["thinkingSignature"]) if block.get("thinkingSignature") else None
    if block["type"] == "toolCall":
        call_id, _, item_id = block["id"].partition("|")
        call = {"call_id": call_id, "name": block["name"], "arguments": content.json_text(block["arguments"])}
        own = {"id": item_id} if item_id.startswith("fc_") else {}
        return {"type": "function_call", **own, **call, "status": "completed"}
    signature = block.get("textSignature", "")
    identity = loads(signature) if signature.startswith("{") else {"id": signature}
    if not identity.get("id"):
        return {"type": "message", "role": "assistant", "content": block["text"]}
    text = {"type": "output_text", "text": block["text"], "annotations": []}
    named = {key: identity[key] for key in ("id", "phase") if key in identity}
    return {"type": "message", "role": "assistant", "content": [text], "status": "completed", **named}
