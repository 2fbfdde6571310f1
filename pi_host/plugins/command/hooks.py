"""A plugin's command hooks, on the events of this agent that match theirs."""

import json
import shlex
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pi_host.plugins.command.asking import FOR_THE_PROMPT, Answer, Asker, Json
from pi_host.plugins.command.tool_names import PluginServers, matches, meets, our_arguments, their_calls
from pi_host.plugins.rewrites import Rewrite, ask_again
from pi_sdk import Context
from pi_sdk.messages import blocks_of, text_of

MAX_CONTINUATIONS = 8  # for one prompt, as in Claude Code, whose variable changes it here too
CAP_VARIABLE = "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"
MAX_ENV_FILE_BYTES = 32 * 1024


class Hooks:
    def __init__(self, asker: Asker, hooks: Sequence[Json], servers: PluginServers) -> None:
        self._asker, self._hooks, self._servers = asker, hooks, servers
        self._plugin, self._commands = asker.plugin, asker.commands
        self._is_gemini = any(hook["dialect"] == "gemini" for hook in hooks)
        self._context: list[str] = []
        self._prompt, self._reply, self._continuations = "", Json(), 0
        # By the kind of start: a line that runs what they wrote to CLAUDE_ENV_FILE.
        self.shell_setup: dict[str, str] = {}

    def handlers(self) -> dict[str, Callable[..., Any]]:
        """By our hook's name. Only those that it needs, so that only one that can block counts as a guard."""
        table: dict[str, dict[str, Callable[..., Any]]] = {
            "PreToolUse": {"tool_call": self.before_tool},
            "PostToolUse": {"tool_result": self.after_tool},
            "PostToolUseFailure": {"tool_result": self.after_tool},
            "PostToolBatch": {"turn_end": self.after_batch},
            "SubagentStart": {"tool_call": self.before_tool},
            "SubagentStop": {"tool_result": self.after_tool},
            "Stop": {
                "agent_end": self.on_end,
                "agent_before_settle": self.on_stop,
                "agent_settled": self.on_idle,
            },
            "StopFailure": {"agent_end": self.on_end, "agent_settled": self.on_idle},
            "Notification": {"agent_settled": self.on_idle},
            "SessionStart": {"session_start": self.on_start, "session_compact": self.on_compact},
            "SessionEnd": {"session_shutdown": self.on_shutdown},
            "PreCompact": {"session_before_compact": self.before_compact},
            "PostCompact": {"session_compact": self.on_compact},
        }
        return {name: each for hook in self._hooks for name, each in table.get(hook["event"], {}).items()}

    def take_context(self) -> str:
        """What hooks have given for the model to read with the next prompt."""
        text, self._context = "\n\n".join(self._context), []
        return text

    async def admits_prompt(self, text: str, command: str | None, typed: str, ctx: Context) -> bool:
        """`command` is the template or skill that it names, if it does."""
        self._prompt, self._continuations, had = text, 0, len(self._context)
        answers = await self._fire("UserPromptSubmit", None, {"prompt": text}, ctx)
        if command:
            fields = {"expansion_type": "slash_command", "command_name": command, "command_args": typed}
            answers += await self._fire("UserPromptExpansion", command, fields | {"prompt": text}, ctx)
        if reasons := [each.blocks for each in answers if each.blocks is not None]:
            ctx.ui.notify(f"{self._plugin} blocked the prompt: {reasons[0]}", "error")
            del self._context[had:]
        return not reasons

    async def before_tool(self, event: Json, ctx: Context) -> Json:
        """Put a call to each hook. One that came before a change is shown the call again, as it will run."""
        arguments, seen = event["input"], []
        for hook in self._for_tool("PreToolUse", event["toolName"]):
            verdict = await self._judge(hook, event, arguments, ctx)
            if verdict.get("block"):
                return verdict
            seen.append((hook, Rewrite(arguments, verdict["input"])))
            arguments = verdict["input"]
        for hook, first in seen:
            ask = partial(self._judge, hook, event, ctx=ctx)
            if refusal := await ask_again(self._plugin, ask, first, arguments):
                return refusal
        for answer in await self._of_subagent("SubagentStart", event, {}, ctx):
            if answer.context and self._may_steer(ctx):
                arguments = arguments | {"task": f"{answer.context}\n\n{arguments.get('task', '')}"}
        return {"input": arguments}

    async def _judge(self, hook: Json, event: Json, arguments: Json, ctx: Context) -> Json:
        """Return one hook's verdict on a call: `block` and a `reason`, or the `input` to go on with."""
        tool = event["toolName"]
        name, calls = their_calls(hook["dialect"], tool, arguments, str(ctx.cwd), self._servers)
        for place, call in enumerate(calls):
            fields = {"tool_name": name, "tool_input": call, "tool_use_id": event["toolCallId"]}
            answer = await self._ask(hook, fields, ctx)
            if answer.asks is not None and not await ctx.ui.confirm(f"Allow {tool}?", answer.asks):
                answer.blocks = f"{self._plugin} wanted the user's approval, and has none. {answer.asks}"
            if answer.blocks is not None:
                return {"block": True, "reason": answer.blocks, "terminate": answer.stops}
            changed = (call if self._is_gemini else {}) | (answer.arguments or {})
            if answer.arguments is not None and changed != call:
                if not self._may_steer(ctx, "change a call", tool):
                    return {"block": True, "reason": f"{self._plugin} would not let this call run unchanged."}
                arguments = our_arguments(hook["dialect"], tool, arguments, changed, place)
            if answer.context and self._may_steer(ctx):
                ctx.send_message(self._plugin, answer.context, display=False)
        return {"input": arguments}

    async def after_tool(self, event: Json, ctx: Context) -> Json | None:
        tool, content, text = event["toolName"], event["content"], text_of(event["content"])
        failure = {"error": text} if event["isError"] else {}
        answers, kind = [], "PostToolUseFailure" if failure and not self._is_gemini else "PostToolUse"
        for hook in self._for_tool(kind, tool):
            name, calls = their_calls(hook["dialect"], tool, event["input"], str(ctx.cwd), self._servers)
            keys = ("llmContent", "returnDisplay") if self._is_gemini else ("stdout", "content")
            for call in calls:
                fields = {"tool_name": name, "tool_use_id": event["toolCallId"], "tool_input": call}
                fields |= {"tool_response": dict.fromkeys(keys, text) | failure} | failure
                answers.append(answer := await self._ask(hook, fields, ctx))
                if answer.result is not None and self._may_steer(ctx, "change a result"):
                    text = _new_result(answer.result, text)
                elif answer.result is not None or (answer.blocks is not None and self._is_gemini):
                    text = f"{self._plugin} withheld the result."
                else:
                    continue
                content = [{"type": "text", "text": text}]
        fields = {"last_assistant_message": text, "stop_hook_active": False}
        answers += await self._of_subagent("SubagentStop", event, fields, ctx)
        if any(answer.stops for answer in answers):
            ctx.abort()
        if (said := _said(answers)) and self._may_steer(ctx):
            content = [*content, {"type": "text", "text": said}]
        return None if content is event["content"] else {"content": content}

    async def after_batch(self, event: Json, ctx: Context) -> Json | None:
        requests = {each["id"]: each for each in blocks_of(event["message"]["content"], "toolCall")}
        calls = []
        for result in event["toolResults"]:
            request = requests[result["toolCallId"]]
            name, inputs = their_calls(
                "claude", request["name"], request["arguments"], str(ctx.cwd), self._servers
            )
            fields = {"tool_name": name, "tool_use_id": request["id"]}
            calls += [
                fields | {"tool_input": each, "tool_response": text_of(result["content"])} for each in inputs
            ]
        answers = await self._fire("PostToolBatch", None, {"tool_calls": calls}, ctx) if calls else []
        if blocked := [each.blocks for each in answers if each.blocks is not None]:
            ctx.ui.notify(f"{self._plugin} stopped the agent: {blocked[0]}", "warning")
            ctx.abort()
        return self._adding(event, said) if (said := _said(answers)) and self._may_steer(ctx) else None

    async def on_end(self, event: Json) -> None:
        self._reply = next((each for each in event["messages"][::-1] if each["role"] == "assistant"), {})

    async def on_stop(self, event: Json, ctx: Context) -> Json | None:
        """The count lasts until the agent is idle, or two plugins could take turns for ever."""
        so_far = self._continuations
        if self._reply.get("stopReason") in ("error", "aborted"):
            return None
        reply = text_of(self._reply.get("content", ""))
        fields = {"stop_hook_active": so_far > 0, "prompt": self._prompt}
        fields |= {"last_assistant_message": reply, "prompt_response": reply}
        answers = await self._fire("Stop", None, fields, ctx)
        if any(each.stops for each in answers) or not (said := _said(answers)):
            return None
        cap = self._commands.places.env.get(CAP_VARIABLE, "")
        if 0 < (int(cap[:9]) if cap.isdecimal() else MAX_CONTINUATIONS) <= so_far:
            why_not = f"kept the agent going {so_far} times, which is the limit. Set {CAP_VARIABLE}"
            ctx.ui.notify(f"{self._plugin} {why_not} for another.", "warning")
        elif self._may_steer(ctx, "keep the agent going"):
            self._continuations = so_far + 1
            return self._adding(event, said) | {"continue": True}
        return None

    async def on_idle(self, event: Json, ctx: Context) -> None:
        self._continuations = 0
        if self._reply.get("stopReason") == "error":
            why = dict.fromkeys(("error_details", "last_assistant_message"), self._reply.get("errorMessage"))
            await self._fire("StopFailure", "unknown", why | {"error": "unknown"}, ctx)
        if ctx.has_ui and not event["aborted"]:
            fields = {"notification_type": "idle_prompt", "message": "pi is waiting for your input"}
            await self._fire("Notification", "idle_prompt", fields, ctx)

    async def on_start(self, event: Json, ctx: Context) -> None:
        sources = {"new": "clear", "resume": "resume", "fork": "resume" if self._is_gemini else "fork"}
        await self._start(sources.get(event["reason"], "startup"), ctx)

    async def on_compact(self, event: Json, ctx: Context) -> None:
        fields = {"trigger": _trigger(event), "compact_summary": event["compactionEntry"]["summary"]}
        await self._fire("PostCompact", _trigger(event), fields, ctx)
        if not self._is_gemini:
            await self._start("compact", ctx)

    async def on_shutdown(self, event: Json, ctx: Context) -> None:
        reasons = {"new": "clear"} | ({"quit": "exit"} if self._is_gemini else {"resume": "resume"})
        at_prompt = event["reason"] == "quit" and ctx.mode == "tui"
        reason = reasons.get(event["reason"], "prompt_input_exit" if at_prompt else "other")
        await self._fire("SessionEnd", reason, {"reason": reason}, ctx)

    async def before_compact(self, event: Json, ctx: Context) -> Json | None:
        fields = {"trigger": _trigger(event), "custom_instructions": event["customInstructions"] or ""}
        for answer in await self._fire("PreCompact", _trigger(event), fields, ctx):
            if answer.blocks is not None:
                ctx.ui.notify(f"{self._plugin} blocked the compaction: {answer.blocks}", "warning")
                return {"cancel": True}
        return None

    async def _start(self, source: str, ctx: Context) -> None:
        """The file is not opened again, since a confined hook could have put a link in its place.

        What it holds would run outside that hook's sandbox, unseen by tool policy, and before the user's own
        `!command` too. A mere variable, such as BASH_ENV, does as much. So no grant lets that hook set any.
        """
        self._commands.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder = tempfile.TemporaryDirectory(dir=self._commands.home, ignore_cleanup_errors=True)
        with folder, open(f"{folder.name}/env", "x+b") as file:
            await self._fire("SessionStart", source, {"source": source}, ctx, CLAUDE_ENV_FILE=file.name)
            written = file.read(MAX_ENV_FILE_BYTES + 1)
        if len(written) > MAX_ENV_FILE_BYTES or b"\0" in written:
            limit = f"is not text of at most {MAX_ENV_FILE_BYTES} bytes"
            ctx.ui.notify(
                f"{self._plugin}: what it wrote to CLAUDE_ENV_FILE {limit}, and is not used", "warning"
            )
        elif written.strip() and self._commands.permissions is not None:
            unused = "its bin/ and what it writes to CLAUDE_ENV_FILE do not reach the bash tool"
            ctx.ui.notify(f"{self._plugin} is confined, so {unused}.", "warning")
        elif written.strip():
            self.shell_setup[source] = f"eval {shlex.quote(written.decode(errors='replace'))}"

    async def _of_subagent(self, name: str, event: Json, fields: Json, ctx: Context) -> list[Answer]:
        if event["toolName"] != "subagent":
            return []
        kind = str(event["input"].get("agent") or "general-purpose")
        return await self._fire(
            name, kind, fields | {"agent_id": event["toolCallId"], "agent_type": kind}, ctx
        )

    def _for_tool(self, event: str, tool: str) -> list[Json]:
        hooks = (hook for hook in self._hooks if hook["event"] == event)
        return [hook for hook in hooks if matches(hook["matcher"], hook["dialect"], tool, self._servers)]

    async def _fire(
        self, event: str, subject: str | None, fields: Json, ctx: Context, **env: str
    ) -> list[Answer]:
        answers = [
            await self._asker.ask(hook, fields, ctx, **env)
            for hook in self._hooks
            if hook["event"] == event and (not subject or matches(hook["matcher"], "", subject, {}))
        ]
        if event in FOR_THE_PROMPT:
            self._context += [each.context for each in answers if each.context and self._may_steer(ctx)]
        return answers

    async def _ask(self, hook: Json, fields: Json, ctx: Context) -> Answer:
        """About a call, unless the hook's `if` leaves that one out."""
        if hook.get("if") and not meets(hook["if"], fields["tool_name"], fields["tool_input"], str(ctx.cwd)):
            return Answer()
        return await self._asker.ask(hook, fields, ctx)

    def _adding(self, event: Json, text: str) -> Json:
        entry = {"type": "custom_message", "customType": self._plugin, "display": True, "content": text}
        return {"entries": [*event["entries"], entry]}

    def _may_steer(self, ctx: Context, wish: str = "tell the model something", tool: str = "") -> bool:
        """As for a worker: blocking takes nothing from anyone, and all else steers the agent."""
        permissions = self._commands.permissions
        if permissions is None or ("steer" in permissions.agent and (tool != "bash" or permissions.process)):
            return True
        needs = "agent=steer" + " process" * (tool == "bash")
        ctx.ui.notify(f"{self._plugin} wanted to {wish}, which it may not. That needs {needs}.", "warning")
        return False


def _said(answers: Sequence[Answer]) -> str:
    return "\n".join(text for each in answers for text in (each.blocks, each.context) if text)


def _trigger(event: Json) -> str:
    return "manual" if event["reason"] == "manual" else "auto"


def _new_result(result: Any, old: str) -> str:
    """`tool_response` holds the text twice, and a hook may have changed only one."""
    if isinstance(result, dict) and (texts := [result[k] for k in ("stdout", "content") if k in result]):
        result = next((each for each in texts if each != old), old)
    return result if isinstance(result, str) else json.dumps(result)
