"""A scripted reply, and how a server of each built-in API would send it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pi_sdk import wire
from pi_sdk.testing.provider_server import Answer


@dataclass(frozen=True)
class Said:
    """What a model says, in this order. Every reply used 11 tokens of input and 7 of output."""

    thinking: str = ""
    signature: str = ""
    text: Sequence[str] = ()  # the deltas
    calls: Sequence[tuple[str, str, str]] = ()  # id, name, and arguments as JSON
    at_limit: bool = False

    def reason(self, stop: str, tools: str, length: str) -> str:
        return length if self.at_limit else tools if self.calls else stop


@dataclass(frozen=True)
class Wire:
    """A server's side of an API."""

    encode: Callable[[Said], bytes]
    overflow: Answer
    rate_limit: Answer
    streams_arguments: bool = True  # or calls arrive whole, and so cannot be cut off


def _sse(events: Callable[[Said], Iterator[Any]], last: bytes = b"") -> Callable[[Said], bytes]:
    def frame(event: Any) -> bytes:
        name = f"event: {event['type']}\n".encode() if "type" in event else b""
        return name + b"data: " + wire.dumps(event) + b"\n\n"

    return lambda said: b"".join(map(frame, events(said))) + last


def _error(status: int, /, **fields: Any) -> Answer:
    return Answer(wire.dumps({"error": fields}), status)


def halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def _completions(said: Said) -> Iterator[Any]:
    deltas: list[Any] = [{"role": "assistant", "content": ""}]
    if said.thinking:
        detail = {"type": "reasoning.text", "text": said.thinking, "signature": said.signature, "index": 0}
        deltas.append({"reasoning": said.thinking, "reasoning_details": [detail]})
    deltas += [{"content": text} for text in said.text]
    for index, (call_id, name, arguments) in enumerate(said.calls):
        first, second = halves(arguments)
        call = {
            "index": index,
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": first},
        }
        deltas += [
            {"tool_calls": [call]},
            {"tool_calls": [{"index": index, "function": {"arguments": second}}]},
        ]
    for delta in deltas:
        yield {"id": "chatcmpl-1", "choices": [{"index": 0, "delta": delta}]}
    reason = said.reason("stop", "tool_calls", "length")
    yield {"id": "chatcmpl-1", "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
    yield {"id": "chatcmpl-1", "choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 7}}


def _anthropic(said: Said) -> Iterator[Any]:
    blocks: list[tuple[Any, list[Any]]] = []
    if said.thinking:
        thought = {"type": "thinking_delta", "thinking": said.thinking}
        signature = {"type": "signature_delta", "signature": said.signature}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [thought, signature]))
    if said.text:
        blocks.append(
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": text} for text in said.text])
        )
    for call_id, name, arguments in said.calls:
        parts = [{"type": "input_json_delta", "partial_json": part} for part in halves(arguments)]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, parts))
    yield {
        "type": "message_start",
        "message": {"id": "msg_1", "usage": {"input_tokens": 11, "output_tokens": 1}},
    }
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    reason = said.reason("end_turn", "tool_use", "max_tokens")
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}
    yield {"type": "message_stop"}


def _responses(said: Said) -> Iterator[Any]:
    items: list[tuple[dict[str, Any], str, Sequence[str]]] = []
    if said.thinking:
        summary = [{"type": "summary_text", "text": said.thinking}]
        reasoning = {
            "type": "reasoning",
            "id": "rs_1",
            "summary": summary,
            "encrypted_content": said.signature,
        }
        items.append((reasoning, "reasoning_summary_text", [said.thinking]))
    if said.text:
        content = [{"type": "output_text", "text": "".join(said.text)}]
        items.append(({"type": "message", "id": "msg_1", "content": content}, "output_text", said.text))
    for call_id, name, arguments in said.calls:
        call = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name}
        items.append(({**call, "arguments": arguments}, "function_call_arguments", halves(arguments)))
    yield {"type": "response.created", "response": {"id": "resp_1"}}
    for index, (item, kind, deltas) in enumerate(items):
        bare = {key: item[key] for key in ("type", "id", "call_id", "name") if key in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": bare}
        yield from (
            {"type": f"response.{kind}.delta", "output_index": index, "delta": each} for each in deltas
        )
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    status = said.reason("completed", "completed", "incomplete")
    details = {"reason": "max_output_tokens"} if said.at_limit else None
    usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    response = {"id": "resp_1", "status": status, "incomplete_details": details, "usage": usage}
    yield {"type": f"response.{status}", "response": response}


def _gemini(said: Said) -> Iterator[Any]:
    parts: list[dict[str, Any]] = [{"text": text} for text in said.text]
    for call_id, name, arguments in said.calls:
        parts.append({"functionCall": {"id": call_id, "name": name, "args": wire.loads(arguments)}})
    if said.thinking:
        parts[-len(said.calls) or -1]["thoughtSignature"] = said.signature
        parts.insert(0, {"text": said.thinking, "thought": True})
    for part in parts:
        yield {"responseId": "r1", "candidates": [{"content": {"role": "model", "parts": [part]}}]}
    usage = {"promptTokenCount": 11, "candidatesTokenCount": 7, "totalTokenCount": 18}
    yield {
        "candidates": [{"finishReason": said.reason("STOP", "STOP", "MAX_TOKENS")}],
        "usageMetadata": usage,
    }


_OPENAI_LIMIT = _error(429, code="rate_limit_exceeded", message="Request too large on tokens per min (TPM)")
_RESPONSES = Wire(
    _sse(_responses),
    _error(
        400, code="context_length_exceeded", message="Your input exceeds the context window of this model."
    ),
    _OPENAI_LIMIT,
)
WIRES = {
    "openai-completions": Wire(
        _sse(_completions, b"data: [DONE]\n\n"),
        _error(400, message="This model's maximum context length is 128000 tokens."),
        _OPENAI_LIMIT,
    ),
    "openai-responses": _RESPONSES,
    "azure-openai-responses": _RESPONSES,
    "anthropic-messages": Wire(
        _sse(_anthropic),
        _error(
            400, type="invalid_request_error", message="prompt is too long: 213462 tokens > 200000 maximum"
        ),
        _error(429, type="rate_limit_error", message="Reduce the prompt length or try again later."),
    ),
    "google-generative-ai": Wire(
        _sse(_gemini),
        _error(400, message="The input token count (1196265) exceeds the maximum number of tokens allowed."),
        _error(429, status="RESOURCE_EXHAUSTED", message="You exceeded your current quota. Retry in 7s."),
        streams_arguments=False,
    ),
}
