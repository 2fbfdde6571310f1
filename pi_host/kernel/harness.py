"""All that the kernel asks of the world around it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple, Protocol

from pi_sdk import AssistantMessage, Message, SystemMessage, ToolCall, ToolResult, ToolResultMessage

Event = dict[str, Any]
Mend = Callable[[dict[str, Any]], dict[str, Any]]  # takes a call's arguments, and gives those to go on with


class Invocation(NamedTuple):
    """One call, as a tool receives it."""

    id: str
    key: str  # the same if the call is run again after a crash
    arguments: dict[str, Any]
    update: Callable[[ToolResult], None]


class BoundTool(NamedTuple):
    """A declared tool, and the way to reach it. The options are those of `pi_sdk.Tool`."""

    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[Invocation], Awaitable[ToolResult]]
    alone: bool = False
    repeatable: bool = False
    writes: str | None = None
    prepare: Callable[[dict[str, Any]], Awaitable[Any]] | None = None  # mends arguments before validation
    repair: Mend = dict  # and after it


class Turn(NamedTuple):
    """The model, tools and prompt, fixed from the request to the last tool result."""

    tools: Mapping[str, BoundTool]
    system_change: SystemMessage | None
    stream: Callable[[list[Message]], AsyncIterator[Any]]
    blank_reply: AssistantMessage  # who answers: the start of a reply that is aborted before it begins


class Harness(Protocol):
    async def emit(self, event: Event) -> None: ...

    def emit_soon(self, event: Event) -> None:
        """Like `emit`, for a caller that cannot wait."""

    async def prepare(self) -> None:
        """Between turns: the moment to make room in the context."""

    def next_turn(self) -> Turn: ...

    async def revise(self, message: Message) -> Message:
        """The last word on a message before it is saved."""

    async def where_is(self, tool: str) -> str | None:
        """Say how to reach a tool that was called and is not offered, if there is a way."""

    async def before_call(self, call: ToolCall, parent: str | None, settle: Mend) -> Mapping[str, Any]:
        """Gives `block` and a `reason`, the `input` to run with, or a `result` that was got elsewhere.

        Changed arguments go through `settle`.
        """

    async def after_call(self, call: ToolCall, parent: str | None, result: ToolResult) -> ToolResult: ...

    async def after_turn(
        self, reply: AssistantMessage, results: list[ToolResultMessage]
    ) -> Literal["stop", "continue"] | None: ...
