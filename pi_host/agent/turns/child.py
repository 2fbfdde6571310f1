"""A child session: a conversation, model and budget of its own, and nothing else.

It loads no settings, package or tool. Each of its calls is made by its parent, so whatever holds the parent
(the sandbox, tool policy, project trust, a guard) holds the child without having to be copied.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from pi_common.manifest import check_keys
from pi_host.agent.context.toolbox import Toolbox
from pi_host.agent.state.budget import Meter
from pi_host.agent.state.choice import ModelChoice
from pi_host.agent.state.events import Events
from pi_host.agent.turns.conversation import Conversation
from pi_host.agent.turns.harness import PROVIDER_HOOKS, SessionHarness
from pi_host.config import settings
from pi_host.kernel.abort import Abort
from pi_host.kernel.calls import Call
from pi_host.kernel.harness import BoundTool, Event, Invocation
from pi_host.kernel.history import History
from pi_host.kernel.session import Session
from pi_host.plugins.manager import Declared, Plugins
from pi_sdk import AssistantMessage, PiError, ToolCall, ToolResult, Usage
from pi_sdk.messages import add_usage, no_usage
from pi_sdk.parsing import fields_of, parse
from pi_sdk.tools import text_result

MARK = "/child"  # in the key of every call that a child makes, and of those that such a call makes
SHOWN_CALLS = 5


class Child:
    def __init__(
        self,
        parent: Conversation,
        outer: Invocation,
        number: int,
        kind: str,
        tools: Sequence[str] | None,
        budget: Mapping[str, float],
    ) -> None:
        """It is child `number` of the call `outer`. `kind` names its usage in the parent's session."""
        self._parent, self._outer, self._kind = parent, outer, kind
        self._usage, self._mark = no_usage(), f"{MARK}{number}"
        self._calls: list[str] = []
        lender, config = parent.harness, parent.harness.config
        check_keys(budget, fields_of(settings.BudgetSettings), "a child's budget")
        limits = parse(settings.BudgetSettings, budget, "a child's budget", config.places.cache_dir)
        plugins, tree = _Lent(lender, tools, self._call), Session.create(config.places.cwd, None)
        self._events = Events(lender.events.warn)
        self._events.subscribe(self._watch)
        self._choice = ModelChoice(config, lender.models, plugins, tree, self._events)
        toolbox = Toolbox(plugins, {"tools": list(plugins.named["tools"])}, ())
        # With no guards or tool policy of its own, or the user would be asked twice.
        harness = replace(
            lender,
            events=self._events,
            plugins=plugins,
            choice=self._choice,
            toolbox=toolbox,
            history=History(tree),
            policy=None,
            guards=None,
            parent=None,
            run=None,
        )
        self._conversation = Conversation(harness, parent.library, Meter(tree, limits, self._charge))

    async def answer(self, prompt: str, model: str | None) -> AssistantMessage:
        conversation, usual = self._conversation, self._parent.harness.choice
        if model:
            await self._choice.select(model)
        else:
            self._choice.set_model(usual.require(), usual.thinking_level)
        await conversation.submit(prompt, source="extension")
        assert conversation.run
        budget = conversation.run.budget
        budget.within = self._parent.meter.budget
        try:
            await self._events.wait()
        finally:
            await conversation.abort()
        last = conversation.last_reply
        assert last
        stopped = budget.exceeded and {"stopReason": "aborted", "errorMessage": budget.exceeded["message"]}
        return cast(AssistantMessage, {**last, "usage": self._usage, **(stopped or {})})

    def _charge(self, usage: Usage | None) -> None:
        """As it is spent, so that an abort or a crash loses none of it."""
        if usage:
            self._usage = add_usage(self._usage, usage)
            self._parent.meter.record(self._kind, self._choice.require(), usage)

    def _watch(self, event: Event) -> None:
        if event["type"] == "message_end":
            self._charge(event["message"].get("usage"))

    async def _call(self, name: str, invocation: Invocation) -> ToolResult:
        about = next((each for each in invocation.arguments.values() if isinstance(each, str)), "")
        self._calls.append(" ".join([name, *about[:100].split()]))
        self._outer.update(text_result("\n".join(self._calls[-SHOWN_CALLS:])))
        step, toolbox = f"{self._mark}.{len(self._calls)}", self._parent.harness.toolbox
        request: ToolCall = {
            "type": "toolCall",
            "id": self._outer.id + step,
            "name": name,
            "arguments": invocation.arguments,
        }
        call = Call(request, self._outer.key + step, self._outer.id)
        return await self._parent.caller.call(call, toolbox.bound(toolbox.active), Abort())


class _Lent(Plugins):
    """Some of the parent's tools, and of its hooks only those on requests to a provider."""

    def __init__(self, parent: SessionHarness, names: Sequence[str] | None, call: Callable[..., Any]) -> None:
        plugins, active = parent.plugins, parent.toolbox.active
        super().__init__(plugins.host, parent.config.settings)
        if names is None:
            names = [name for name, tool in active.items() if tool.owner.name == "builtin:tools"]
        if missing := [name for name in names if name not in active]:
            raise PiError(f"a child cannot have {missing[0]}: this session's tools are {', '.join(active)}")
        self.named["tools"] = {name: active[name] for name in names}
        self.hooks = {name: hooks for name, hooks in plugins.hooks.items() if name in PROVIDER_HOOKS}
        self._call = call

    def bind(self, tool: Declared) -> BoundTool:
        """With no `writes`, since calls on one file take their turns in the parent."""
        spec, run = tool.spec, partial(self._call, tool.name)
        return BoundTool(tool.name, spec["description"], spec["parameters"], run, bool(spec.get("alone")))
