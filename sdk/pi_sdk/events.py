"""The events that hooks hear, and the answers that they may give. At run time each is a plain dict."""

from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict, is_typeddict

from pi_sdk.messages import (
    AssistantMessage,
    Content,
    ImageContent,
    Message,
    Model,
    ThinkingLevel,
    ToolResultMessage,
    Usage,
)
from pi_sdk.tools import ToolResult

Truth = Annotated[bool, "any value that is true or false"]
NewEntry = Annotated[dict[str, Any], "an entry of type custom, custom_message or context_edit"]
Entry = dict[str, Any]  # as saved in the session
OpenReason = Literal["startup", "reload", "new", "resume", "fork"]


class Event(TypedDict):
    type: str


class SessionStart(Event):
    reason: OpenReason
    previousSessionFile: str | None


class ResourcesDiscover(Event):
    cwd: str
    reason: OpenReason


class Resources(TypedDict, total=False):
    skillPaths: list[str]
    promptPaths: list[str]
    themePaths: list[str]


class SessionShutdown(Event):
    reason: Literal["quit", "reload", "new", "resume", "fork"]


class SessionInfoChanged(Event):
    name: str


class McpServersChange(Event):
    servers: list[dict[str, Any]]  # each with its `name`, `config` and `extensionPath`


class Cancel(TypedDict, total=False):
    cancel: Truth


class BeforeSwitch(Event):
    reason: Literal["new", "resume"]
    targetSessionFile: NotRequired[str]


class BeforeFork(Event):
    entryId: str | None
    position: Literal["before", "at"]


class Summary(TypedDict, total=False):
    summary: Required[str]
    firstKeptEntryId: str
    details: Any
    usage: Usage


class CompactionPlan(TypedDict):
    messagesToSummarize: list[Message]
    previousSummary: str | None
    firstKeptEntryId: str | None
    tokensBefore: int


class BeforeCompact(Event):
    reason: str
    customInstructions: str | None
    willRetry: bool
    preparation: CompactionPlan


class CompactAnswer(Cancel, total=False):
    compaction: Summary


class Compacted(Event):
    compactionEntry: Entry
    fromExtension: bool
    reason: str
    willRetry: bool


class CompactFailed(Event):
    reason: str
    aborted: bool
    errorMessage: NotRequired[str | None]


class MovePlan(TypedDict):
    targetId: str
    oldLeafId: str | None
    commonAncestorId: str | None
    entriesToSummarize: list[Entry]
    userWantsSummary: bool


class BeforeTree(Event):
    preparation: MovePlan


class TreeAnswer(Cancel, total=False):
    summary: Summary


class TreeMoved(Event):
    newLeafId: str | None
    oldLeafId: str | None
    summaryEntry: Entry | None


class Input(Event):
    text: str
    images: list[ImageContent]
    source: str
    streamingBehavior: str | None


class InputAnswer(TypedDict, total=False):
    action: Literal["continue", "transform", "handled"]
    text: str
    images: list[Content]


class UserBash(Event):
    command: str
    cwd: str
    excludeFromContext: bool


class BashResult(TypedDict, total=False):
    output: Required[str]
    exitCode: int | None


class BashAnswer(TypedDict, total=False):
    result: BashResult


class BeforeAgentStart(Event):
    prompt: str
    images: list[ImageContent]
    systemPrompt: str


class NewMessage(TypedDict, total=False):
    customType: Required[str]
    content: Required[str | list[Content]]
    display: Truth
    details: Any


class StartAnswer(TypedDict, total=False):
    systemPrompt: str
    message: NewMessage


class AgentEnd(Event):
    messages: list[Message]
    willRetry: bool


class BeforeSettle(Event):
    entries: list[NewEntry]  # those that earlier hooks proposed


class TurnEnd(BeforeSettle):
    message: AssistantMessage
    toolResults: list[ToolResultMessage]


TurnAnswer = TypedDict("TurnAnswer", {"entries": list[NewEntry], "continue": Truth}, total=False)


class AgentSettled(Event):
    aborted: bool


class Messages(Event):
    messages: list[Message]


class MessagesAnswer(TypedDict, total=False):
    messages: list[Message]


class MessageEvent(Event):
    message: Message


class MessageAnswer(TypedDict, total=False):
    message: Message


class MessageUpdate(Event):
    assistantMessageEvent: dict[str, Any]
    usage: Usage


class _OfCall(Event):
    toolName: str
    toolCallId: str
    parentToolCallId: NotRequired[str | None]


class ToolCallEvent(_OfCall):
    input: dict[str, Any]


class ToolCallAnswer(TypedDict, total=False):
    block: Truth
    reason: str
    terminate: Truth
    input: dict[str, Any]


class ToolResultEvent(ToolCallEvent):
    content: list[Content]
    details: Any
    isError: bool


class ToolResultAnswer(TypedDict, total=False):
    content: list[Content]
    details: Any
    structuredContent: Any
    isError: bool
    usage: Usage


class ExecutionStart(_OfCall):
    args: dict[str, Any]


class ExecutionUpdate(ExecutionStart):
    partialResult: ToolResult


class ExecutionEnd(_OfCall):
    result: ToolResult
    isError: bool
    durationMs: NotRequired[int]


class ProviderHeaders(Event):
    headers: dict[str, str | None]


class HeadersAnswer(TypedDict, total=False):
    headers: dict[str, Any]


class ProviderRequest(Event):
    payload: dict[str, Any]


class RequestAnswer(TypedDict, total=False):
    payload: dict[str, Any]


class ProviderResponse(Event):
    status: int
    headers: dict[str, str]


class ProviderStreamEvent(Event):
    data: Any


class ModelSelect(Event):
    model: Model
    previousModel: Model | None
    source: str


class ThinkingLevelSelect(Event):
    level: ThinkingLevel
    previousLevel: ThinkingLevel


class UiPrompt(Event):
    kind: Literal["select", "confirm", "input", "editor", "custom"]
    title: str


__all__ = [name for name, value in list(vars().items()) if is_typeddict(value) and name[0] != "_"]
