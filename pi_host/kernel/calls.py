"""One tool call: validated, offered to the guards, run, and made a result whatever goes wrong."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast
from weakref import WeakValueDictionary

from pi_host.kernel.abort import Abort, Aborted
from pi_host.kernel.arguments import validate
from pi_host.kernel.harness import BoundTool, Event, Harness, Invocation
from pi_host.kernel.journal import SessionNotSaved
from pi_sdk import ToolCall, ToolResult, text_of
from pi_sdk.errors import describe
from pi_sdk.lookalikes import locate
from pi_sdk.output import within_limits


@dataclass(eq=False, repr=False)
class Call:
    """A call on its way. It is over once it has a `result`."""

    request: ToolCall
    key: str
    parent: str | None = None  # the call that made this one, if the model did not
    tool: BoundTool | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    result: ToolResult | None = None
    timing: dict[str, int] = field(default_factory=dict)

    def finish(self, result: ToolResult) -> None:
        """What a model will read is cut to size. A tool that calls another gets all of it."""
        text = text_of(result["content"])
        if not self.parent and (cut := within_limits(text)) != text:
            images = [block for block in result["content"] if block["type"] != "text"]
            result = {**result, "content": [{"type": "text", "text": cut}, *images]}
        self.result = result

    def event(self, phase: str, **fields: Any) -> Event:
        names = {"toolCallId": self.request["id"], "toolName": self.request["name"]}
        nested = {"parentToolCallId": self.parent} if self.parent else {}
        return {"type": f"tool_execution_{phase}", **names, **fields, **nested}


def failure(text: str) -> ToolResult:
    return {"content": [{"type": "text", "text": text}], "details": {}, "isError": True}


class Caller:
    def __init__(self, harness: Harness, cwd: Path) -> None:
        self._harness = harness
        self._cwd = cwd
        self._file_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def call(self, call: Call, tools: Mapping[str, BoundTool], abort: Abort) -> ToolResult:
        """All three steps, for a call that is not part of a batch."""
        await self.admit(call, tools, abort)
        if call.result is None:
            await self.execute(call, abort)
        return await self.announce(call)

    async def admit(self, call: Call, tools: Mapping[str, BoundTool], abort: Abort) -> None:
        await self._harness.emit(call.event("start", args=call.request["arguments"]))
        if call.result is None and (refusal := await _attempt(abort.guard(self._check(call, tools)))):
            call.finish(refusal)

    async def _check(self, call: Call, tools: Mapping[str, BoundTool]) -> ToolResult | None:
        call.tool = tools.get(call.request["name"])
        if not call.tool:
            name = call.request["name"]
            return failure(await self._harness.where_is(name) or f"Tool {name} not found")
        tool, given = call.tool, call.request["arguments"]

        def settle(arguments: dict[str, Any]) -> dict[str, Any]:
            return tool.repair(validate(tool, arguments))

        valid = settle(await tool.prepare(given) if tool.prepare else given)
        verdict = await self._harness.before_call({**call.request, "arguments": valid}, call.parent, settle)
        if verdict.get("block"):
            refusal = failure(str(verdict.get("reason") or "This call was blocked"))
            return {**refusal, "terminate": True} if verdict.get("terminate") else refusal
        if "result" in verdict:
            return cast(ToolResult, verdict["result"])
        call.arguments = verdict["input"]
        return None

    async def execute(self, call: Call, abort: Abort, starting: Callable[[], None] = lambda: None) -> None:
        """Run an admitted call. `starting` is the last thing to happen before the tool does."""
        assert call.tool
        tool, began = call.tool, time.monotonic()
        so_far: ToolResult = {"content": []}

        def update(progress: ToolResult) -> None:
            if call.result is None:
                so_far["content"] = progress["content"]
                self._harness.emit_soon(call.event("update", args=call.arguments, partialResult=progress))

        async def run() -> ToolResult:
            async with self._turn_at_file(call.arguments.get(tool.writes or "")):
                starting()
                return await tool.run(Invocation(call.request["id"], call.key, call.arguments, update))

        result = await _attempt(abort.guard(run()), so_far) or failure("The tool gave no result")
        call.result = result
        call.timing = {"durationMs": round((time.monotonic() - began) * 1000)}
        ran: ToolCall = {**call.request, "arguments": call.arguments}
        call.finish(await self._harness.after_call(ran, call.parent, result))

    async def announce(self, call: Call) -> ToolResult:
        assert call.result is not None
        shown = {name: value for name, value in call.result.items() if name != "isError"}
        failed = bool(call.result.get("isError"))
        await self._harness.emit(call.event("end", result=shown, isError=failed, **call.timing))
        return call.result

    def _turn_at_file(self, path: Any) -> AbstractAsyncContextManager[None]:
        if not isinstance(path, str):
            return nullcontext()
        name = os.path.realpath(locate(path, self._cwd))
        return self._file_locks.setdefault(name, asyncio.Lock())


async def _attempt(step: Awaitable[ToolResult | None], so_far: ToolResult | None = None) -> ToolResult | None:
    try:
        return await step
    except SessionNotSaved:
        raise
    except Aborted as error:
        return failure("\n\n".join(filter(None, [text_of(so_far["content"]) if so_far else "", str(error)])))
    except Exception as error:
        return failure(describe(error))
