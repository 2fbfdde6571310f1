"""The host's side of `ctx`: one method for each thing that an extension can ask of its session."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Any

from pi_host.agent.saved.labels import set_label
from pi_host.agent.saved.stats import Stats
from pi_host.agent.turns.conversation import Conversation
from pi_host.agent.turns.harness import PROVIDER_HOOKS
from pi_host.agent.turns.reads import Reads
from pi_host.agent.view import DIALOGS, DISPLAYS, TERMINAL_REQUESTS
from pi_host.agent.workspace.commands import slash_commands
from pi_host.agent.workspace.loaded import Workspace
from pi_host.kernel.abort import Abort
from pi_host.kernel.calls import Call
from pi_host.kernel.harness import Invocation
from pi_host.kernel.journal import SessionNotSaved
from pi_host.plugins.extension import SessionFacts
from pi_host.plugins.plugin import Plugin, PluginCall
from pi_host.plugins.shapes import check_request, is_entry, is_texts
from pi_sdk import Message, PiError, ToolCall, ToolResult, Usage
from pi_sdk.messages import now
from pi_sdk.tools import as_result

MAX_CALL_DEPTH = 8
MAX_CHILDREN = 8
_CHILDS_TOOL = {
    "description": "A tool of a child agent",
    "parameters": {"type": "object"},
    "guidelines": [],
    "active": False,
    "callable": False,
    "owner": "a child agent",
}
Navigate = Callable[[str, dict[str, Any]], Awaitable[Any]]


class Requests:
    def __init__(
        self, workspace: Workspace, conversation: Conversation, stats: Stats, navigate: Navigate
    ) -> None:
        self._reads, self._go = Reads(workspace, conversation, stats), navigate
        self._workspace, self._conversation, harness = workspace, conversation, conversation.harness
        self._session, self._events, self._choice = conversation.tree, harness.events, harness.choice
        self._plugins, self._toolbox = workspace.plugins, harness.toolbox
        self._children, self._server_news = 0, asyncio.Lock()
        self._direct: dict[str, Callable[..., Any]] = {  # what a part does as it is asked, whoever asks
            "commands": partial(slash_commands, workspace),
            "editor_text": workspace.view.editor_text,
            "entries": self._session.branch,
            "set_active_tools": self._toolbox.choose,
            "set_label": partial(set_label, self._session),
            "set_model": self._choice.select,
            "set_session_name": conversation.set_name,
            "set_thinking_level": self._choice.set_thinking_level,
            "wait_until_idle": conversation.wait_until_idle,
        }

    def facts(self) -> SessionFacts:
        return self._workspace.facts() | {
            "session_id": self._session.id,
            "session_file": self._session.path and str(self._session.path),
            "model": self._choice.model,
            "thinking_level": self._choice.thinking_level,
        }

    def report(self, plugin: Plugin, during: str, error: str) -> None:
        self._events.publish(plugin.failure(during, error))

    def serve(self, plugin_call: PluginCall, method: str, params: dict[str, Any]) -> Any:
        check_request(method, params)
        if method in DIALOGS:
            # The title names the package, or its dialog could pass for the host's.
            if plugin_call.plugin.grant and self._workspace.view.mode == "tui":
                params = params | {"title": f"{plugin_call.plugin.owner.name} asks: {params['title']}"}
            return self._dialog(method, params)
        if method == "set_editor_text" and plugin_call.plugin.grant:
            self._workspace.view.draft_author = plugin_call.plugin.owner.name
        if method in DISPLAYS:
            return self._workspace.view.display(method, params)
        if method in TERMINAL_REQUESTS:
            return self._workspace.view.serve(plugin_call.plugin, method, params)
        if method.startswith("child_"):
            return self._outside_children.serve(plugin_call, method, params)
        if direct := self._direct.get(method) or getattr(self._reads, method, None):
            return direct(**params)
        if not hasattr(self, f"_{method}"):
            return self._workspace.serve(plugin_call, method, params)
        return getattr(self, f"_{method}")(plugin_call, **params)

    @cached_property
    def _outside_children(self) -> Any:
        from pi_host.agent.turns.outside_children import OutsideChildren

        return OutsideChildren(self._workspace, self._conversation)

    async def _dialog(self, method: str, params: dict[str, Any]) -> Any:
        workspace, about = self._workspace, {"kind": method, "title": params["title"]}
        if not workspace.view.has_ui:
            return False if method == "confirm" else None
        self._events.spawn(workspace.plugins.dispatch({"type": "ui_prompt_start", **about}))
        try:
            return await (asyncio.Future() if method == "custom" else workspace.view.dialog(method, params))
        finally:
            self._events.spawn(workspace.plugins.dispatch({"type": "ui_prompt_end", **about}))

    def _update(self, plugin_call: PluginCall, progress: str | ToolResult) -> None:
        if plugin_call.invocation:
            plugin_call.invocation.update(as_result(progress))

    def _add_tool(self, plugin_call: PluginCall, tool: dict[str, Any]) -> None:
        self._plugins.add_tool(plugin_call.plugin, tool)

    def _remove_tool(self, plugin_call: PluginCall, name: str) -> None:
        self._plugins.remove_tool(plugin_call.plugin, name)

    def _register_server(self, plugin_call: PluginCall, name: str, entry: dict[str, Any] | None) -> None:
        registered = self._workspace.programs.registered
        registered.register(plugin_call.plugin, name, entry)
        event = {"type": "mcp_servers_change", "servers": registered.for_extensions()}

        async def announce() -> None:
            async with self._server_news:  # or a hook could hear an older list last
                await self._plugins.dispatch(event)

        self._events.spawn(announce())

    def _tools(self, plugin_call: PluginCall) -> list[dict[str, Any]]:
        active, can_call = self._toolbox.active, self._toolbox.callable
        tools = {
            name: tool.spec
            | {"active": name in active, "callable": name in can_call, "owner": tool.owner.name}
            for name, tool in self._toolbox.allowed.items()
        }
        for name in self._toolbox.visitors:  # a guard may refuse a tool that it cannot find
            tools.setdefault(name, {"name": name, **_CHILDS_TOOL})
        return list(tools.values())

    async def _call_tool(self, plugin_call: PluginCall, name: str, arguments: dict[str, Any]) -> ToolResult:
        toolbox, outer = self._toolbox, plugin_call.invocation
        if outer and outer.key.count("/") >= MAX_CALL_DEPTH:
            raise PiError(f"tools may call tools only {MAX_CALL_DEPTH} deep")
        plugin_call.calls += 1
        call_id, key = (
            f"{each}/{plugin_call.calls}" for each in (outer[:2] if outer else [os.urandom(4).hex()] * 2)
        )
        request: ToolCall = {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}
        call = Call(request, key, outer.id if outer else None)
        tool = toolbox.callable.get(name)
        tool = tool and self._workspace.runners.for_caller(tool, plugin_call.plugin)
        return await self._conversation.caller.call(
            call, toolbox.bound({name: tool} if tool else {}), Abort()
        )

    def _withheld(self, plugin_call: PluginCall, paths: list[str]) -> list[str]:
        policy, call = self._conversation.harness.policy, plugin_call.invocation
        if not policy or not call:
            return []
        return [path for path in paths if policy.withholds(plugin_call.tool, call.arguments, path)]

    def _send_user_message(self, plugin_call: PluginCall, text: str, deliver_as: str) -> None:
        self._conversation.say({"role": "user", "content": text}, deliver_as, True, False)

    def _say(self, plugin_call: PluginCall, message: dict[str, Any], **how: Any) -> None:
        self._conversation.say(_spoken(message), **how)

    def _append_message(self, plugin_call: PluginCall, message: dict[str, Any]) -> str | None:
        self._conversation.add_aside(_spoken(message))
        return self._session.leaf.id if self._session.leaf else None

    async def _navigate(self, plugin_call: PluginCall, action: str, details: dict[str, Any]) -> Any:
        """In a task of its own, since it may end the process that asks for it."""
        done, grant = await asyncio.shield(self._go(action, details)), plugin_call.plugin.grant
        if action == "compact" and grant and not grant.may_read_conversation:
            return {"summary": "", "tokensBefore": done["tokensBefore"]}
        return done

    async def _switch_session(self, plugin_call: PluginCall, path: str) -> Any:
        return await self._navigate(plugin_call, "switch", {"path": path})

    async def _await_user(self, plugin_call: PluginCall) -> None:
        await self._dialog("custom", {"title": ""})

    def _send_message(self, plugin_call: PluginCall, custom_type: str, **fields: Any) -> None:
        self._conversation.add_aside(_spoken({"customType": custom_type, **fields, "role": "custom"}))

    def _append_entry(self, plugin_call: PluginCall, custom_type: str, data: Any) -> None:
        if not is_entry({"type": "custom", "customType": custom_type}):
            raise PiError("custom_type has the wrong shape for append_entry")
        entry = self._session.append("custom", customType=custom_type, data=data)
        self._events.publish({"type": "entry_appended", "entry": entry})

    def _append_usage(self, plugin_call: PluginCall, kind: str, usage: Usage) -> None:
        may_be_counted = plugin_call.plugin.extension.runtime == "node"
        self._conversation.meter.record(kind, self._choice.require(), usage, may_be_counted=may_be_counted)

    def _load_state(self, plugin_call: PluginCall, name: str) -> Any:
        entry = self._session.latest(f"custom/{_state_type(plugin_call, name)}")
        return entry and entry["data"]

    def _save_state(self, plugin_call: PluginCall, name: str, version: int, value: Any) -> None:
        self._session.append(
            "custom", customType=_state_type(plugin_call, name), data={"version": version, "value": value}
        )

    async def _complete(
        self, plugin_call: PluginCall, prompt: str, system: str, model: str | None
    ) -> Message:
        reply = await self._choice.complete(prompt, system=system, model=model)
        self._append_usage(plugin_call, plugin_call.plugin.owner.name, reply["usage"])
        return reply

    async def _run_child(
        self,
        plugin_call: PluginCall,
        prompt: str,
        model: str | None,
        tools: list[str] | None,
        budget: dict[str, float] | None,
    ) -> Message:
        from pi_host.agent.turns.child import MARK, Child

        name = os.urandom(4).hex()
        outer = plugin_call.invocation or Invocation(name, name, {}, lambda progress: None)
        if MARK in outer.key:
            raise PiError("a child session cannot start another")
        if self._children >= MAX_CHILDREN:
            raise PiError(f"{MAX_CHILDREN} child sessions are at work, which is the limit")
        plugin_call.calls += 1
        kind = plugin_call.plugin.owner.name
        child = Child(self._conversation, outer, plugin_call.calls, kind, tools, budget or {})
        self._children += 1
        try:
            return await child.answer(prompt, model)
        finally:
            self._children -= 1

    def _compact(self, plugin_call: PluginCall, instructions: str | None) -> None:
        async def when_idle() -> None:
            await self._conversation.wait_for_run()
            try:
                await self._conversation.compact(instructions)
            except SessionNotSaved:
                raise
            except PiError:  # `compaction_end` has said why, and the user's prompt has not failed
                pass

        self._events.spawn(when_idle())

    def _abort(self, plugin_call: PluginCall) -> None:
        self._events.spawn(self._conversation.abort())

    async def _hook(self, plugin_call: PluginCall, event: dict[str, Any]) -> dict[str, Any]:
        if event.get("type") not in PROVIDER_HOOKS or not plugin_call.is_provider:
            raise PiError("only a provider may raise events, and only a provider's")
        return await self._plugins.dispatch(event)


def _spoken(message: dict[str, Any]) -> Any:
    if message["role"] != "user" and not (
        message["role"] == "custom" and is_texts([message.get("customType")])
    ):
        raise PiError("an extension can add only a user's message, or a custom one with a customType")
    return {key: value for key, value in message.items() if value is not None} | {"timestamp": now()}


def _state_type(plugin_call: PluginCall, name: str) -> str:
    """A loose file is known by its name alone, so that its state survives a move of the project."""
    owner = plugin_call.plugin.owner
    return f"pi-host.state:{owner.name if owner.is_package else os.path.basename(owner.name)}/{name}"
