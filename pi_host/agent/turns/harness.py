"""The kernel's harness: the session's model, prompt and tools, with every step shown to the plugins."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

from pi_host.agent.context.prompt import SystemPrompt, for_model, system_text
from pi_host.agent.context.thinking import opening_and_rest, takes_changes_at_the_end, without_thinking_before
from pi_host.agent.context.toolbox import Toolbox
from pi_host.agent.models.patterns import full_name
from pi_host.agent.models.registry import Models
from pi_host.agent.models.virtual import is_virtual
from pi_host.agent.state.choice import ModelChoice
from pi_host.agent.state.events import Events
from pi_host.agent.turns.parent import Parent
from pi_host.agent.view import View
from pi_host.agent.workspace.configuration import Configuration
from pi_host.agent.workspace.guards import Guards
from pi_host.kernel.harness import Event, Mend, Turn
from pi_host.kernel.history import History, current_system, system_change
from pi_host.plugins.manager import Plugins
from pi_sdk import (
    AssistantMessage,
    Message,
    SystemMessage,
    ThinkingLevel,
    ToolCall,
    ToolResult,
    ToolResultMessage,
)
from pi_sdk.messages import ToolSpec, blocks_of, now
from pi_sdk.providers import Model, Reply
from pi_sdk.providers.thinking import binds_thinking
from pi_sdk.wire import dumps

if TYPE_CHECKING:
    from pi_host.security.tool_calls.rules import ToolPolicy

ANSWERED = ("message_end", "turn_end")  # hooks hear these earlier than listeners, while they can still answer
PROVIDER_HOOKS = (
    "before_provider_headers",
    "before_provider_request",
    "after_provider_response",
    "provider_stream_event",
)


class TurnWatcher(Protocol):
    """The run under way."""

    forced_prompt: str | None
    failed: AssistantMessage | None  # the reply that is being tried again

    async def before_turn(self) -> None: ...

    async def after_turn(
        self, reply: AssistantMessage, results: list[ToolResultMessage]
    ) -> Literal["stop", "continue"] | None: ...


@dataclass(eq=False, repr=False)
class SessionHarness:
    """What the loop is given of one session."""

    config: Configuration
    view: View
    events: Events
    plugins: Plugins
    models: Models
    choice: ModelChoice
    history: History
    toolbox: Toolbox
    prompt: SystemPrompt
    policy: "ToolPolicy | None"
    guards: Guards | None
    parent: Parent | None
    run: TurnWatcher | None = None
    _unpriced: set[str] = field(default_factory=set)

    async def emit(self, event: Event) -> None:
        self.events.publish(event)
        if event["type"] in self.plugins.hooks and event["type"] not in ANSWERED:
            await self.plugins.dispatch(event)

    def emit_soon(self, event: Event) -> None:
        self.events.publish(event)
        if event["type"] in self.plugins.hooks:
            self.events.spawn(self.plugins.dispatch(event))

    async def prepare(self) -> None:
        assert self.run
        await self.choice.confirm()
        self._warn_if_unpriced(self.choice.require())
        if self.parent:
            await self.parent.before_turn(self.choice.require())
        await self.run.before_turn()

    def _warn_if_unpriced(self, model: Model) -> None:
        name = full_name(model)
        if self.config.settings.budget.cost is None or model["provider"] == "openrouter":
            return  # OpenRouter sends its own bill
        if not is_virtual(model) and not self.models.has_price(model) and name not in self._unpriced:
            self._unpriced.add(name)
            self.view.warn(
                f"The price of {name} is unknown, so --max-cost cannot stop it. "
                'Give it a "cost" in models.json, or use --max-tokens.'
            )

    def next_turn(self) -> Turn:
        model, thinking, tools = self.choice.require(), self.choice.thinking_level, self.toolbox.active
        sections = self.prompt.sections(tools)
        specs: list[ToolSpec] = [
            {"name": name, "description": tool.spec["description"], "parameters": tool.spec["parameters"]}
            for name, tool in tools.items()
        ]
        system: SystemMessage = {"role": "system", "content": "", "toolsAdded": specs, "timestamp": now()}
        if self.run and self.run.forced_prompt is not None:
            system["content"] = self.run.forced_prompt
        else:
            system["sections"] = dict(sections)
        blank = cast(AssistantMessage, Reply(model).message | {"thinkingLevel": thinking})
        change = system_change(current_system(self.history.messages), sections, specs)
        return Turn(
            self.toolbox.bound(tools), change, partial(self._stream, model, thinking, system, blank), blank
        )

    async def _stream(
        self,
        model: Model,
        thinking: ThinkingLevel,
        system: SystemMessage,
        blank: AssistantMessage,
        messages: list[Message],
    ) -> AsyncIterator[Any]:
        if is_virtual(model):
            failed = self.run.failed if self.run else None
            model, thinking = await self.choice.routing.route(model, thinking, messages, failed=failed)
            blank.update(cast(AssistantMessage, Reply(model).message | {"thinkingLevel": thinking}))
            self._warn_if_unpriced(model)
        system, messages = await self._conversation(model, system, messages)
        images = not self.config.settings.images.block_images
        events = self.models.stream(
            model,
            system=system_text(system),
            messages=list(for_model(messages, images=images, changes=True)),
            tools=system["toolsAdded"],
            thinking=thinking,
            session_id=self.history.session.id,
            hooks=[hook for hook in PROVIDER_HOOKS if hook in self.plugins.hooks],
        )
        async with aclosing(events):
            async for each in events:
                yield each

    async def _conversation(
        self, model: Model, system: SystemMessage, history: list[Message]
    ) -> tuple[SystemMessage, list[Message]]:
        said = [message for message in history if message["role"] != "system"]
        messages = (await self.plugins.dispatch({"type": "context", "messages": list(said)}))["messages"]
        event = await self.plugins.dispatch({"type": "context_with_system", "messages": [system, *messages]})
        rewrites = ["system", "compactionSummary"]
        is_as_recorded = takes_changes_at_the_end(model) and "sections" in system
        opening, messages = opening_and_rest(history) if is_as_recorded else (system, said)
        if is_as_recorded and opening["toolsAdded"] and event["messages"] == [system, *said]:
            rewrites.remove("system")
        else:
            opening = current_system(event["messages"])
            messages = [message for message in event["messages"] if message["role"] != "system"]
        if binds_thinking(model):
            messages = without_thinking_before(
                messages, [each for each in history if each["role"] in rewrites]
            )
        return opening, messages

    async def revise(self, message: Message) -> Message:
        revised = (await self.plugins.dispatch({"type": "message_end", "message": message}))["message"]
        content = revised.get("content")
        if blocks_of(content, "image"):
            resize = self.config.settings.images.auto_resize
            revised = revised | {"content": await asyncio.to_thread(_with_fit_images, content, resize)}
        return cast(Message, revised)

    async def where_is(self, tool: str) -> str | None:
        return await self.toolbox.where_is(tool)

    async def before_call(self, call: ToolCall, parent: str | None, settle: Mend) -> Mapping[str, Any]:
        """Tool policy comes after the guards, so that it judges the call as they have rewritten it."""
        event = _tool_event("tool_call", call, parent)
        if reason := await self._lost_guard():
            return {"block": True, "reason": reason}
        event = await self.plugins.judge(event, settle)
        if event.get("block"):
            return event
        # A guard may have been lost while it was being asked.
        if reason := await self._lost_guard() or await self._refusal(call["name"], event["input"]):
            return {"block": True, "reason": reason}
        if self.parent:
            return await self.parent.before_call({**call, "arguments": event["input"]})
        return event

    async def _lost_guard(self) -> str | None:
        return await self.guards.objection() if self.guards else None

    async def _refusal(self, tool: str, arguments: dict[str, Any]) -> str | None:
        """Return why tool policy does not let a call run, asking the user if it says to."""
        if not self.policy:
            return None
        action, rule = self.policy.judge(tool, arguments)
        if action != "ask":
            return None if action == "allow" else f"Denied by {rule}"
        if await self.view.dialog(
            "confirm", {"title": f"Allow {tool}?", "message": dumps(arguments).decode()}
        ):
            return None
        return (
            "The user did not allow this call"
            if self.view.has_ui
            else f"{rule} asks first, and nobody is there"
        )

    async def after_call(self, call: ToolCall, parent: str | None, result: ToolResult) -> ToolResult:
        if self.parent:
            result = await self.parent.after_call(call, result)
        if "tool_result" not in self.plugins.hooks:
            return result
        before = {"details": None, "isError": False, **result}
        event = await self.plugins.dispatch(_tool_event("tool_result", call, parent) | before)
        if event["content"] != result["content"]:  # or else a script could read what a hook took out
            event["structuredContent"] = None
        return cast(ToolResult, {k: event[k] for k in ToolResult.__annotations__ if event.get(k) is not None})

    async def after_turn(
        self, reply: AssistantMessage, results: list[ToolResultMessage]
    ) -> Literal["stop", "continue"] | None:
        assert self.run
        if self.parent:
            await self.parent.after_turn(reply["usage"])
        return await self.run.after_turn(reply, results)


def _with_fit_images(content: list[Any], resize: bool) -> list[Any]:
    from pi_sdk.images import acceptable

    fitted = (acceptable(block, resize=resize) if block["type"] == "image" else [block] for block in content)
    return [block for blocks in fitted for block in blocks]


def _tool_event(kind: str, call: ToolCall, parent: str | None) -> Event:
    names = {"toolName": call["name"], "toolCallId": call["id"], "parentToolCallId": parent}
    return {"type": kind, **names, "input": call["arguments"]}
