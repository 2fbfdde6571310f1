"""Messages and their parts: plain dictionaries, in the shape that sessions store them."""

import time
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

__all__ = ["Content", "Model", "StopReason", "cost_text", "is_priced"]

ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
StopReason = Literal["pending", "stop", "length", "toolUse", "error", "aborted"]


class TextContent(TypedDict):
    type: Literal["text"]
    text: str
    textSignature: NotRequired[str]


class ImageContent(TypedDict):
    type: Literal["image"]
    data: str  # base64
    mimeType: str


class ThinkingContent(TypedDict):
    type: Literal["thinking"]
    thinking: str
    thinkingSignature: NotRequired[str]
    redacted: NotRequired[bool]


class ToolCall(TypedDict):
    type: Literal["toolCall"]
    id: str
    name: str
    arguments: dict[str, Any]
    thoughtSignature: NotRequired[str]
    argumentsError: NotRequired[str]  # why they could not be read; such a call never runs


Content = TextContent | ImageContent


class Cost(TypedDict):
    """US dollars."""

    input: float
    output: float
    cacheRead: float
    cacheWrite: float
    total: float
    totalFromProvider: NotRequired[bool]  # the server named this total, so it is no estimate
    priced: NotRequired[bool]  # written only where `total` would mislead: see `is_priced`


class Usage(TypedDict):
    """Tokens. `reasoning` is a part of `output`, and `cacheWrite1h` a part of `cacheWrite`."""

    input: int
    output: int
    cacheRead: int
    cacheWrite: int
    cacheWrite1h: NotRequired[int]
    reasoning: NotRequired[int]
    totalTokens: int
    cost: Cost


class Model(TypedDict):
    """Metadata, as in `models.json`. Extensions and clients see it, so it holds no secret."""

    id: str
    name: str
    provider: str
    api: str
    baseUrl: str
    reasoning: bool
    input: list[str]
    cost: dict[str, Any]  # US dollars a million tokens: input, output, cacheRead, cacheWrite, and tiers
    contextWindow: int
    maxTokens: int
    thinkingLevelMap: NotRequired[dict[str, str | None]]
    compat: NotRequired[dict[str, Any]]
    inputLimits: NotRequired[dict[str, Any]]
    samplingParams: NotRequired[dict[str, Any]]
    samplingParamsByThinkingLevel: NotRequired[dict[str, dict[str, Any]]]
    free: NotRequired[bool]  # without this, a listed model whose `cost` is all zeros has an unknown price
    provisional: NotRequired[bool]  # its window is a guess: the provider is asked again, by id, before a turn


class ToolSpec(TypedDict):
    """A tool as the model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class SystemMessage(TypedDict):
    """A change to the prompt and the tools. Replaying these in order gives the current ones."""

    role: Literal["system"]
    content: str | list[TextContent]
    sections: NotRequired[dict[str, str | None]]
    toolsAdded: NotRequired[list[ToolSpec]]
    toolsRemoved: NotRequired[list[dict[str, str]]]
    timestamp: int


class UserMessage(TypedDict):
    role: Literal["user"]
    content: str | list[Content]
    timestamp: int


class AssistantMessage(TypedDict):
    role: Literal["assistant"]
    content: list[TextContent | ThinkingContent | ToolCall]
    api: str
    provider: str
    model: str
    usage: Usage
    stopReason: StopReason
    timestamp: int
    errorMessage: NotRequired[str]
    responseId: NotRequired[str]
    responseModel: NotRequired[str]
    rawStopReason: NotRequired[str]
    retryAfterMs: NotRequired[int]
    thinkingLevel: NotRequired[ThinkingLevel]
    durationMs: NotRequired[int]
    earlierThinkingDropped: NotRequired[bool]  # the server refused it, so it is not sent again


class ToolResultMessage(TypedDict):
    role: Literal["toolResult"]
    toolCallId: str
    toolName: str
    content: list[Content]
    isError: bool
    timestamp: int
    details: NotRequired[Any]
    usage: NotRequired[Usage]
    durationMs: NotRequired[int]


class CustomMessage(TypedDict):
    """From an extension. The model reads `content` as a user message, and never sees `details`."""

    role: Literal["custom"]
    customType: str
    content: str | list[Content]
    display: bool
    details: NotRequired[Any]
    timestamp: int


class BashExecutionMessage(TypedDict):
    """A command that the user ran with `!`."""

    role: Literal["bashExecution"]
    command: str
    output: str
    exitCode: NotRequired[int | None]
    cancelled: bool
    truncated: bool
    fullOutputPath: NotRequired[str]
    excludeFromContext: NotRequired[bool]
    timestamp: int


class SummaryMessage(TypedDict):
    """Stands for compacted history, or for a branch that was left."""

    role: Literal["compactionSummary", "branchSummary"]
    summary: str
    tokensBefore: NotRequired[int]
    fromId: NotRequired[str | None]
    timestamp: int


ModelMessage = UserMessage | AssistantMessage | ToolResultMessage
Message = ModelMessage | SystemMessage | CustomMessage | BashExecutionMessage | SummaryMessage


def now() -> int:
    """A message's timestamp: milliseconds since the epoch."""
    return time.time_ns() // 1_000_000


def no_usage() -> Usage:
    cost: Cost = {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0}
    return {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0, "cost": cost}


def text_of(content: Any) -> str:
    """The text in the `content` of a message or a tool result."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def blocks_of(content: Any, kind: str) -> list[Any]:
    """Those of one type in a `content`, which may also be plain text or missing."""
    blocks = content if isinstance(content, list) else ()
    return [block for block in blocks if isinstance(block, dict) and block["type"] == kind]


def add_usage(first: Usage, second: Usage) -> Usage:
    def add(left: Any, right: Any, names: Any) -> Any:
        return {name: left.get(name, 0) + right.get(name, 0) for name in names if name != "cost"}

    blank = no_usage()
    total: Usage = add(first, second, blank) | {"cost": add(first["cost"], second["cost"], blank["cost"])}
    if (both := is_priced(first) and is_priced(second)) != is_priced(total):
        total["cost"]["priced"] = both
    return total


def is_priced(usage: Mapping[str, Any]) -> bool:
    """Say whether a usage's total is its whole cost. Zero for some tokens is unknown, unless it is marked."""
    cost = usage.get("cost", {})
    has_tokens = any(usage.get(kind) for kind in ("input", "output", "cacheRead", "cacheWrite"))
    return bool(cost.get("priced", cost.get("total") or cost.get("totalFromProvider") or not has_tokens))


def cost_text(dollars: float, is_whole: bool, digits: int = 3) -> str:
    """Write a cost for a person: `$0.120`, `$0.120+?` if a part has no known price, or `$?` if none has."""
    if is_whole:
        return f"${dollars:.{digits}f}"
    return f"${dollars:.{digits}f}+?" if dollars else "$?"
