"""The agent's events as spans, named by OpenTelemetry's conventions for generative AI."""

import json
import os
import re
import time
from collections import Counter
from typing import Any

from pi_sdk import Context, text_of
from pi_sdk.messages import is_priced

from .exporter import Exporter, attributes

INTERNAL, CLIENT, ERROR = 1, 3, 2
MAX_TEXT = 16_000
# Where the conventions' name for a provider is not pi's.
PROVIDERS = {
    "amazon-bedrock": "aws.bedrock",
    "azure-openai-responses": "azure.ai.openai",
    "google": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
FINISH_REASONS = {"toolUse": "tool_call"}
Event = dict[str, Any]


class Span:
    def __init__(self, operation: str, subject: str, trace: str, parent: str, values: dict[str, Any]) -> None:
        self.trace, self.id = trace, os.urandom(8).hex()
        self.values = {"gen_ai.operation.name": operation, **values}
        self._fields = {
            "traceId": trace,
            "spanId": self.id,
            "parentSpanId": parent,
            "name": f"{operation} {subject}".strip(),
            "kind": CLIENT if operation == "chat" else INTERNAL,
            "startTimeUnixNano": str(time.time_ns()),
        }

    def ended(self, error: str | None) -> dict[str, Any]:
        return self._fields | {
            "endTimeUnixNano": str(time.time_ns()),
            "attributes": attributes(self.values | {"error.type": error}),
            "status": {"code": ERROR} if error else {},
        }


class Trace:
    """Each method hears the event of its name. A run, with its retries, is one `invoke_agent` span."""

    def __init__(self, exporter: Exporter, traceparent: str, content: bool) -> None:
        self._exporter, self._content = exporter, content
        self._outer = re.fullmatch(r"00-(?!0{32})([0-9a-f]{32})-([0-9a-f]{16})-..", traceparent.strip())
        self._run: Span | None = None
        self._chat: Span | None = None
        self._tools: dict[str, Span] = {}
        self._unsent: list[dict[str, Any]] = []  # the messages since the last reply
        self._total: Counter[str] = Counter()
        self._error: str | None = None

    async def agent_start(self, event: Event, ctx: Context) -> None:
        self._running(ctx)

    async def turn_start(self, event: Event, ctx: Context) -> None:
        run, model = self._running(ctx), _model(ctx)
        self._chat = Span("chat", model["gen_ai.request.model"] or "", run.trace, run.id, model)

    async def message_end(self, event: Event, ctx: Context) -> None:
        message = event["message"]
        if message["role"] != "assistant":
            if self._content and message["role"] in ("user", "toolResult", "custom"):
                self._unsent.append(_message(message))
        elif chat := self._chat:
            stop, usage = message["stopReason"], _usage(message["usage"])
            reason = FINISH_REASONS.get(stop, stop)
            chat.values |= usage | {
                "gen_ai.response.id": message.get("responseId"),
                "gen_ai.response.model": message.get("responseModel") or message["model"],
                "gen_ai.response.finish_reasons": [reason],
            }
            if self._content:
                chat.values["gen_ai.input.messages"] = _json(self._unsent)
                chat.values["gen_ai.output.messages"] = _json([_message(message) | {"finish_reason": reason}])
            self._total.update(usage)
            self._error = {"error": "provider_error", "aborted": "aborted"}.get(stop)
            self._exporter.add(chat.ended(self._error))
            self._chat, self._unsent = None, self._unsent if self._error else []

    async def tool_execution_start(self, event: Event, ctx: Context) -> None:
        parent = self._tools.get(event.get("parentToolCallId", "")) or self._running(ctx)
        values = {
            "gen_ai.tool.name": event["toolName"],
            "gen_ai.tool.call.id": event["toolCallId"],
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.arguments": _json(event["args"]) if self._content else None,
        }
        self._tools[event["toolCallId"]] = Span(
            "execute_tool", event["toolName"], parent.trace, parent.id, values
        )

    async def tool_execution_end(self, event: Event, ctx: Context) -> None:
        if span := self._tools.pop(event["toolCallId"], None):
            if self._content and not event["isError"]:
                span.values["gen_ai.tool.call.result"] = _short(text_of(event["result"]["content"]))
            self._exporter.add(span.ended("tool_error" if event["isError"] else None))

    async def agent_settled(self, event: Event, ctx: Context) -> None:
        for span in self._tools.values():
            self._exporter.add(span.ended("aborted"))
        if self._run:
            if "pi.usage.unpriced_replies" in self._total and not self._total["pi.usage.cost"]:
                del self._total["pi.usage.cost"]  # a failed request costs nothing, and the rest is unknown
            self._run.values |= self._total
            self._exporter.add(self._run.ended("aborted" if event["aborted"] else self._error))
        self._run, self._chat, self._tools, self._total, self._error = None, None, {}, Counter(), None

    async def session_shutdown(self, event: Event, ctx: Context) -> None:
        await self.agent_settled({"aborted": True}, ctx)
        await self._exporter.close()

    def _running(self, ctx: Context) -> Span:
        if not self._run:
            trace, parent = self._outer.groups() if self._outer else (os.urandom(16).hex(), "")
            self._run = Span("invoke_agent", "pi", trace, parent, _model(ctx) | {"gen_ai.agent.name": "pi"})
        return self._run


def _model(ctx: Context) -> dict[str, Any]:
    model: Any = ctx.model or {}
    return {
        "gen_ai.provider.name": PROVIDERS.get(model.get("provider"), model.get("provider")),
        "gen_ai.request.model": model.get("id"),
        "gen_ai.conversation.id": ctx.session_id,
    }


def _usage(usage: dict[str, Any]) -> dict[str, Any]:
    """The conventions count cached tokens as input, and pi counts them apart. An unknown cost is left out."""
    cost = {"pi.usage.cost": float(usage["cost"]["total"])}
    return {
        "gen_ai.usage.input_tokens": usage["input"] + usage["cacheRead"] + usage["cacheWrite"],
        "gen_ai.usage.output_tokens": usage["output"],
        "gen_ai.usage.cache_read.input_tokens": usage["cacheRead"],
        "gen_ai.usage.cache_creation.input_tokens": usage["cacheWrite"],
        **(cost if is_priced(usage) else {"pi.usage.unpriced_replies": 1}),
    }


def _message(message: dict[str, Any]) -> dict[str, Any]:
    content = message["content"]
    if message["role"] == "toolResult":
        part = {"type": "tool_call_response", "id": message["toolCallId"], "response": text_of(content)}
        return {"role": "tool", "parts": [part]}
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {
        "role": "assistant" if message["role"] == "assistant" else "user",
        "parts": list(map(_part, blocks)),
    }


def _part(block: dict[str, Any]) -> dict[str, Any]:
    match block["type"]:
        case "text":
            return {"type": "text", "content": block["text"]}
        case "thinking":
            return {"type": "reasoning", "content": block["thinking"]}
        case "toolCall":
            return {"type": "tool_call", **{key: block[key] for key in ("id", "name", "arguments")}}
    return {"type": block["type"]}


def _short(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _short(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_short, value))
    return f"{value[:MAX_TEXT]}..." if isinstance(value, str) and len(value) > MAX_TEXT else value


def _json(value: Any) -> str:
    return json.dumps(_short(value), ensure_ascii=False)
