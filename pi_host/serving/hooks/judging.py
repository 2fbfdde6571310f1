"""Putting another agent's event to the hooks of one package, as a session puts its own."""

import os
from collections.abc import Sequence
from typing import cast

from pi_common.other_agents.calling import Call, Caller, Json, Verdict, text_in
from pi_common.runnable import GUARD_EVENT, CommandHook
from pi_host.plugins.command.asking import HookAnswer, HookRunner
from pi_host.plugins.command.hooks import Hooks
from pi_host.plugins.command.tool_names import PluginServers
from pi_host.serving.hooks.stand_in import StandIn
from pi_sdk import Context

_AFTER_A_TOOL = ("PostToolUse", "PostToolUseFailure")
_ENDINGS = ("Stop", "SubagentStop")  # at which a block keeps the agent going
# The field of each event that a hook's matcher goes by.
_MATCHED_BY = {
    "SessionStart": "source",
    "SessionEnd": "reason",
    "PreCompact": "trigger",
    "PostCompact": "trigger",
    "SubagentStart": "agent_type",
    "SubagentStop": "agent_type",
    "Notification": "notification_type",
    "StopFailure": "error",
    "UserPromptExpansion": "command_name",
}


class CalledHooks(Hooks):
    """One package's hooks on one event. `fields` is that event, with the common names for its fields."""

    def __init__(
        self,
        runner: HookRunner,
        hooks: Sequence[CommandHook],
        servers: PluginServers,
        caller: Caller,
        fields: Json,
        *,
        is_native: bool,
    ) -> None:
        """`is_native` says that the package was written for the agent that calls."""
        super().__init__(runner, hooks, servers)
        self._event, self._caller, self._fields, self._is_native = hooks[0].event, caller, fields, is_native
        self._session = StandIn(runner.commands.places.cwd, fields, can_ask=caller.can_ask)
        self._ctx = cast(Context, self._session)

    async def verdict(self, known_servers: Sequence[str]) -> Verdict:
        """Run the hooks that match. Raises if a guard fails to give its verdict."""
        if self._event == GUARD_EVENT:
            verdict = await self._before(self._calls(known_servers))
        elif self._event in _AFTER_A_TOOL:
            verdict = await self._after(self._calls(known_servers))
        else:
            verdict = await self._other()
        session = self._session
        return verdict._replace(
            stops=verdict.stops or session.is_aborted,
            context="\n\n".join(dict.fromkeys(session.context)),
            notice="\n".join(dict.fromkeys(session.notices)),
        )

    def _calls(self, known_servers: Sequence[str]) -> list[Call]:
        calls = list(map(self._as_in_a_session, self._caller.calls(self._fields, known_servers)))
        if self._is_native and self._is_patch(calls):  # which such a hook expects whole
            calls.append(Call(self._fields["tool_name"], self._fields["tool_input"]))
        return calls

    def _is_patch(self, calls: Sequence[Call]) -> bool:
        changes_files = calls[0].tool in ("write", "edit")
        return changes_files and self._caller.other_calls(self._fields, ()) is not None

    def _as_in_a_session(self, call: Call) -> Call:
        """Count a path from the agent's own folder, and spell a plugin's server as our tools' names do."""
        tool, arguments = call
        if tool in ("read", "write", "edit") and isinstance(arguments.get("path"), str):
            path = os.path.join(str(self._fields.get("cwd") or os.getcwd()), arguments["path"])
            arguments = arguments | {"path": os.path.normpath(path)}
        for name in self._servers:
            tool = tool.replace(f"mcp__{name}__", f"mcp__{name.replace('-', '_')}__", 1)
        return Call(tool, arguments)

    async def _before(self, calls: Sequence[Call]) -> Verdict:
        changed = None
        for call in calls:
            answer = await self.before_tool(self._as_event(call), self._ctx)
            if answer.get("block"):
                return Verdict(blocks=answer["reason"], stops=bool(answer.get("terminate")))
            if answer["input"] == call.arguments:
                continue
            if len(calls) == 1 and not self._is_patch(calls):
                changed = self._caller.changed_input(self._fields["tool_input"], call, answer["input"])
            if changed is None:
                return Verdict(blocks=f"{self._plugin} would not let this call run unchanged.")
        return Verdict(asks="\n".join(dict.fromkeys(self._session.questions)) or None, arguments=changed)

    async def _after(self, calls: Sequence[Call]) -> Verdict:
        response = self._fields.get("tool_response")
        has_failed = self._event == "PostToolUseFailure"
        text = original = str(self._fields.get("error")) if has_failed else text_in(response)
        for call in calls:
            outcome = {"content": [{"type": "text", "text": text}], "isError": has_failed}
            if answer := await self.after_tool(self._as_event(call) | outcome, self._ctx):
                text, *added = (block["text"] for block in answer["content"])
                self._session.context += added
        return Verdict(result=None if text == original else text)

    async def _other(self) -> Verdict:
        fields = {}
        if self._event in _ENDINGS:  # the two dialects' names for the model's last words
            reply = self._fields.get("last_assistant_message") or self._fields.get("prompt_response") or ""
            fields = {"last_assistant_message": reply, "prompt_response": reply}
        subject = str(self._fields.get(_MATCHED_BY.get(self._event, "")) or "")
        hooks = self._matching(self._event, subject)
        answers = [await self._run(hook, fields, self._ctx) for hook in hooks]
        stops = any(each.stops for each in answers)
        blocks = "\n".join(each.blocks for each in answers if each.blocks) or None
        context = [each.context for each in answers if each.context]
        if self._event in _ENDINGS:
            said = "" if stops else "\n".join(filter(None, [blocks, *context]))
            goes_on = said and self._may_steer(self._ctx, "keep the agent going")
            return Verdict(blocks=said if goes_on else None)
        if context and not blocks and self._may_steer(self._ctx):
            self._session.context += context
        if blocks and self._event == "PostToolBatch" and not self._may_steer(self._ctx):
            blocks = f"{self._plugin} stopped the agent."
        return Verdict(blocks=blocks, stops=stops)

    def _as_event(self, call: Call) -> Json:
        id_ = str(self._fields.get("tool_use_id") or "")
        return {"toolName": call.tool, "input": call.arguments, "toolCallId": id_}

    async def _run(self, hook: CommandHook, fields: Json, ctx: Context, **env: str) -> HookAnswer:
        """Add what else the agent said. A hook that was written for it gets the result in its own shape."""
        said = {key: value for key, value in self._fields.items() if key != "hook_event_name"}
        own = {key: said[key] for key in said.keys() & {"tool_response"}} if self._is_native else {}
        return await super()._run(hook, said | fields | own, ctx, **env)
