"""The calls of one reply: run together, answered in order, and never repeated after a crash.

The session records a call's start before the tool runs, and its result as soon as there is one. So
the same code finishes a batch whether the reply arrived just now or before the process died.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, cast

from pi_host.kernel.abort import Abort
from pi_host.kernel.calls import Call, Caller, failure
from pi_host.kernel.harness import BoundTool
from pi_host.kernel.history import History
from pi_host.kernel.transcript import Transcript
from pi_sdk import ToolResultMessage
from pi_sdk.messages import blocks_of, now

STARTS_RECORDED = "startsRecorded"  # on a reply's entry: a call with no record of starting never started
STARTED = "pi-host.started"
FINISHED = "pi-host.finished"
OUTCOME_UNKNOWN = (
    "Outcome unknown: the agent was interrupted during this call. It may have done all, some or none of "
    "its work. Check before you repeat it."
)
CUT_OFF = "Not run: the reply reached its token limit, so these arguments may be cut off. Call it again."


def open_calls(history: History) -> list[Call]:
    """The calls in the last reply that have no result yet."""
    answered = 0
    for entry_id, message in reversed(history.items):
        if message["role"] == "toolResult":
            answered += 1
        elif message["role"] == "assistant" and message.get("stopReason") not in ("error", "aborted"):
            requests = blocks_of(message["content"], "toolCall")
            calls = [Call(request, f"{entry_id}.{place}") for place, request in enumerate(requests)]
            for call in calls:
                if message.get("stopReason") == "length":
                    call.result = failure(CUT_OFF)
                elif error := call.request.get("argumentsError"):
                    call.result = failure(error)
            return calls[answered:]
        else:
            break
    return []


class Batch:
    def __init__(self, transcript: Transcript, caller: Caller, tools: Mapping[str, BoundTool], abort: Abort):
        self._transcript, self._caller, self._tools, self._abort = transcript, caller, tools, abort
        self._session = transcript.session
        self._calls = open_calls(transcript.history)

    @property
    def terminates(self) -> bool:
        return all(call.result and call.result.get("terminate") for call in self._calls)

    async def run(self) -> list[ToolResultMessage]:
        tools = [self._tools.get(call.request["name"]) for call in self._calls]
        in_turn = any(tool and tool.alone for tool in tools)
        messages = []
        for group in [[call] for call in self._calls] if in_turn else [self._calls]:
            await self._run_together(group)
            messages += [await self._transcript.add(_message(call)) for call in group]
        return messages

    async def finish_after_crash(self) -> list[ToolResultMessage]:
        """Keep recorded results, run what never started or is safe to repeat, and own up to the rest."""
        records = self._session.every(f"custom/{STARTED}", f"custom/{FINISHED}")
        known = {entry["data"]["call"]: entry["data"].get("result") for entry in records}
        for call in self._calls:
            reply = self._session.entry(self._session.node(call.key.rpartition(".")[0]))
            tool = self._tools.get(call.request["name"])
            may_have_run = call.key in known or not reply.get(STARTS_RECORDED)
            call.result = call.result or known.get(call.key)
            if not call.result and may_have_run and not (tool and tool.repeatable):
                call.result = failure(OUTCOME_UNKNOWN)
        return await self.run()

    async def _run_together(self, calls: list[Call]) -> None:
        for call in calls:
            await self._caller.admit(call, self._tools, self._abort)
            if call.result is not None:
                await self._caller.announce(call)
        try:
            async with asyncio.TaskGroup() as group:
                for call in calls:
                    if call.result is None:
                        group.create_task(self._execute(call, alone=len(calls) == 1))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _execute(self, call: Call, *, alone: bool) -> None:
        def starting() -> None:
            if call.tool and not call.tool.repeatable:
                self._record(STARTED, call)

        await self._caller.execute(call, self._abort, starting)
        if not alone:  # its message has to wait for the others
            self._record(FINISHED, call, result=_saved_part(call))
        await self._caller.announce(call)

    def _record(self, custom_type: str, call: Call, **more: Any) -> None:
        self._session.append("custom", customType=custom_type, data={"call": call.key, **more})


def _saved_part(call: Call) -> dict[str, Any]:
    result = cast(dict[str, Any], call.result)
    kept = {name: result[name] for name in ("content", "details", "usage") if result.get(name) is not None}
    return kept | {"isError": bool(result.get("isError"))}


def _message(call: Call) -> ToolResultMessage:
    names = {"role": "toolResult", "toolCallId": call.request["id"], "toolName": call.request["name"]}
    return cast(ToolResultMessage, names | _saved_part(call) | call.timing | {"timestamp": now()})
