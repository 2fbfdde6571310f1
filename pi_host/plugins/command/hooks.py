"""A plugin's command hooks, on the events of this agent that match theirs."""

import json
import os
import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pi_common.other_agents.claude_code import ENV_FILE_VARIABLE, STOP_LIMIT_VARIABLE
from pi_common.other_agents.known import COMMON_HOOK_FORMAT, HOOK_FORMATS
from pi_common.runnable import GUARD_EVENT, CommandHook
from pi_host.plugins.command.asking import FOR_THE_PROMPT, HookAnswer, HookRunner, Json
from pi_host.plugins.command.tool_names import (
    PluginServers,
    matches,
    matches_tool,
    meets,
    our_arguments,
    their_calls,
)
from pi_host.plugins.rewrites import Rewrite, ask_again
from pi_sdk import Context
from pi_sdk.messages import blocks_of, text_of

MAX_CONTINUATIONS = 8  # for one prompt, as in Claude Code, whose variable changes it here too
MAX_ENV_FILE_BYTES = 32 * 1024


class Hooks:
    """The command hooks of one plugin in one session. Its methods handle our events, and run those hooks."""

    def __init__(self, runner: HookRunner, hooks: Sequence[CommandHook], servers: PluginServers) -> None:
        self._runner = runner
        self._declared = hooks
        self._hooks = [hook for hook in hooks if not hook.skill]  # those that are on
        self._waiting = [hook for hook in hooks if hook.skill]  # until their skill is used
        self._servers = servers
        self._plugin = runner.plugin
        self._commands = runner.commands
        # The hooks that a plugin declares are all one agent's, and come first.
        self._format = HOOK_FORMATS[hooks[0].dialect] if hooks else COMMON_HOOK_FORMAT
        self._context: list[str] = []  # for the model to read with the next prompt
        self._prompt = ""  # the user's last
        self._reply: Json = {}  # the model's last
        self._continuations = 0  # how often Stop hooks have kept the agent going for this prompt
        # By the kind of start: a line that runs what they wrote to CLAUDE_ENV_FILE.
        self.shell_setup: dict[str, str] = {}

    def handlers(self) -> dict[str, Callable[..., Any]]:
        """Map the name of each of our events that the plugin has a hook for to the method that handles it.

        No others are listed, so that only a plugin that can block a call counts as a guard.
        """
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
        found = {name: each for hook in self._declared for name, each in table.get(hook.event, {}).items()}
        return found | {"tool_result": self.after_tool} if self._waiting else found

    def on_use(self, file: str | Path) -> None:
        """Turn on the hooks in the frontmatter of a skill or command, for the rest of the session."""
        root = self._commands.readable[0]
        used = [hook for hook in self._waiting if _is_same(Path(root, hook.skill or ""), file)]
        self._waiting = [hook for hook in self._waiting if hook not in used]
        self._hooks = [*self._hooks, *used]

    def _notice_reading(self, event: Json, ctx: Context) -> None:
        """The model uses a skill by reading it: with the read tool, or else with a command that names it."""
        if event["toolName"] == "read":
            self.on_use(ctx.cwd / os.path.expanduser(str(event["input"].get("path", ""))))
        elif event["toolName"] == "bash":
            for file in {Path(self._commands.readable[0], hook.skill or "") for hook in self._waiting}:
                if str(file) in str(event["input"].get("command")):
                    self.on_use(file)

    def take_context(self) -> str:
        """Return, and forget, what hooks have given for the model to read with the next prompt."""
        text, self._context = "\n\n".join(self._context), []
        return text

    async def admits_prompt(self, text: str, command: str | None, typed: str, ctx: Context) -> bool:
        """Put a prompt to the hooks, and return whether none blocked it.

        `command` is the template or skill that it names, if it does, and `typed` is what follows that.
        """
        self._prompt = text
        self._continuations = 0
        context_before = len(self._context)
        answers = await self._fire("UserPromptSubmit", None, {"prompt": text}, ctx)
        if command:
            fields = {"expansion_type": "slash_command", "command_name": command, "command_args": typed}
            answers += await self._fire("UserPromptExpansion", command, fields | {"prompt": text}, ctx)
        if reasons := [each.blocks for each in answers if each.blocks is not None]:
            ctx.ui.notify(f"{self._plugin} blocked the prompt: {reasons[0]}", "error")
            del self._context[context_before:]
        return not reasons

    async def before_tool(self, event: Json, ctx: Context) -> Json:
        """Put a call to each hook. One that came before a change is shown the call again, as it will run."""
        arguments, seen = event["input"], []
        for hook in self._for_tool(GUARD_EVENT, event["toolName"]):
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

    async def _judge(self, hook: CommandHook, event: Json, arguments: Json, ctx: Context) -> Json:
        """Return one hook's verdict on a call: `block` and a `reason`, or the `input` to go on with."""
        tool = event["toolName"]
        name, calls = their_calls(self._format, tool, arguments, str(ctx.cwd), self._servers)
        for position, call in enumerate(calls):
            fields = {"tool_name": name, "tool_input": call, "tool_use_id": event["toolCallId"]}
            answer = await self._ask(hook, fields, ctx)
            if answer.asks is not None and not await ctx.ui.confirm(f"Allow {tool}?", answer.asks):
                answer.blocks = f"{self._plugin} wanted the user's approval, and has none. {answer.asks}"
            if answer.blocks is not None:
                return {"block": True, "reason": answer.blocks, "terminate": answer.stops}
            changed = answer.arguments or {}
            if self._format.merges_arguments:
                changed = call | changed
            if answer.arguments is not None and changed != call:
                if not self._may_steer(ctx, "change a call", tool):
                    return {"block": True, "reason": f"{self._plugin} would not let this call run unchanged."}
                arguments = our_arguments(self._format, tool, arguments, changed, position)
            if answer.context and self._may_steer(ctx):
                ctx.send_message(self._plugin, answer.context, display=False)
        return {"input": arguments}

    async def after_tool(self, event: Json, ctx: Context) -> Json | None:
        """Put a tool's result to the hooks, and return its new content if they changed or added to it."""
        tool = event["toolName"]
        content = event["content"]
        text = text_of(content)
        failure = {"error": text} if event["isError"] else {}
        hears_failures_apart = "PostToolUseFailure" in self._format.events.values()
        kind = "PostToolUseFailure" if failure and hears_failures_apart else "PostToolUse"
        answers = []
        for hook in self._for_tool(kind, tool):
            name, calls = their_calls(self._format, tool, event["input"], str(ctx.cwd), self._servers)
            for call in calls:
                fields = {"tool_name": name, "tool_use_id": event["toolCallId"], "tool_input": call}
                fields["tool_response"] = dict.fromkeys(self._format.result_keys, text) | failure
                answer = await self._ask(hook, fields | failure, ctx)
                answers.append(answer)
                withholds = answer.blocks is not None and self._format.block_withholds_result
                if answer.result is not None and self._may_steer(ctx, "change a result"):
                    text = _new_result(answer.result, text)
                elif answer.result is not None or withholds:
                    text = f"{self._plugin} withheld the result."
                else:
                    continue
                content = [{"type": "text", "text": text}]
        fields = {"last_assistant_message": text, "stop_hook_active": False}
        answers += await self._of_subagent("SubagentStop", event, fields, ctx)
        if self._waiting and not failure:
            self._notice_reading(event, ctx)
        if any(answer.stops for answer in answers):
            ctx.abort()
        said = _said(answers)
        if said and self._may_steer(ctx):
            content = [*content, {"type": "text", "text": said}]
        return None if content is event["content"] else {"content": content}

    async def after_batch(self, event: Json, ctx: Context) -> Json | None:
        """Put all of a turn's calls to the PostToolBatch hooks, which may add context or stop the run."""
        requests = {each["id"]: each for each in blocks_of(event["message"]["content"], "toolCall")}
        calls = []
        for result in event["toolResults"]:
            request = requests[result["toolCallId"]]
            name, inputs = their_calls(
                self._format, request["name"], request["arguments"], str(ctx.cwd), self._servers
            )
            fields = {"tool_name": name, "tool_use_id": request["id"]}
            calls += [
                fields | {"tool_input": each, "tool_response": text_of(result["content"])} for each in inputs
            ]
        answers = await self._fire("PostToolBatch", None, {"tool_calls": calls}, ctx) if calls else []
        if blocked := [each.blocks for each in answers if each.blocks is not None]:
            ctx.ui.notify(f"{self._plugin} stopped the agent: {blocked[0]}", "warning")
            ctx.abort()
        said = _said(answers)
        if said and self._may_steer(ctx):
            return self._adding(event, said)
        return None

    async def on_end(self, event: Json) -> None:
        """Remember the model's last reply, for the hooks that come after the run."""
        self._reply = next((each for each in event["messages"][::-1] if each["role"] == "assistant"), {})

    async def on_stop(self, event: Json, ctx: Context) -> Json | None:
        """Run the Stop hooks, which may keep the agent going a limited number of times.

        The count lasts until the agent is idle, or two plugins could take turns for ever.
        """
        so_far = self._continuations
        if self._reply.get("stopReason") in ("error", "aborted"):
            return None
        reply = text_of(self._reply.get("content", ""))
        fields = {"stop_hook_active": so_far > 0, "prompt": self._prompt}
        fields |= {"last_assistant_message": reply, "prompt_response": reply}
        answers = await self._fire("Stop", None, fields, ctx)
        said = _said(answers)
        if not said or any(each.stops for each in answers):
            return None
        given = self._commands.places.env.get(STOP_LIMIT_VARIABLE, "")
        limit = int(given[:9]) if given.isdecimal() else MAX_CONTINUATIONS  # 0 is none
        if 0 < limit <= so_far:
            why_not = f"kept the agent going {so_far} times, which is the limit. Set {STOP_LIMIT_VARIABLE}"
            ctx.ui.notify(f"{self._plugin} {why_not} for another.", "warning")
        elif self._may_steer(ctx, "keep the agent going"):
            self._continuations = so_far + 1
            return self._adding(event, said) | {"continue": True}
        return None

    async def on_idle(self, event: Json, ctx: Context) -> None:
        """Run the StopFailure hooks if the run failed, and the Notification hooks if a user is waited for."""
        self._continuations = 0
        if self._reply.get("stopReason") == "error":
            why = dict.fromkeys(("error_details", "last_assistant_message"), self._reply.get("errorMessage"))
            await self._fire("StopFailure", "unknown", why | {"error": "unknown"}, ctx)
        if ctx.has_ui and not event["aborted"]:
            fields = {"notification_type": "idle_prompt", "message": "pi is waiting for your input"}
            await self._fire("Notification", "idle_prompt", fields, ctx)

    async def on_start(self, event: Json, ctx: Context) -> None:
        """Run the SessionStart hooks."""
        reason = event["reason"]
        if reason == "startup" and any(each["type"] == "message" for each in await ctx.entries()):
            reason = "resume"  # as with `pi -c`
        await self._start(self._format.start_sources.get(reason, "startup"), ctx)

    async def on_compact(self, event: Json, ctx: Context) -> None:
        """Run the PostCompact hooks and, where the plugin's agent does, the SessionStart hooks again."""
        fields = {"trigger": _trigger(event), "compact_summary": event["compactionEntry"]["summary"]}
        await self._fire("PostCompact", _trigger(event), fields, ctx)
        if self._format.starts_after_compaction:
            await self._start("compact", ctx)

    async def on_shutdown(self, event: Json, ctx: Context) -> None:
        """Run the SessionEnd hooks."""
        at_prompt = event["reason"] == "quit" and ctx.mode == "tui"
        reason = self._format.end_reasons.get(event["reason"], "prompt_input_exit" if at_prompt else "other")
        await self._fire("SessionEnd", reason, {"reason": reason}, ctx)

    async def before_compact(self, event: Json, ctx: Context) -> Json | None:
        """Run the PreCompact hooks, and cancel the compaction if one blocks."""
        fields = {"trigger": _trigger(event), "custom_instructions": event["customInstructions"] or ""}
        for answer in await self._fire("PreCompact", _trigger(event), fields, ctx):
            if answer.blocks is not None:
                ctx.ui.notify(f"{self._plugin} blocked the compaction: {answer.blocks}", "warning")
                return {"cancel": True}
        return None

    async def _start(self, source: str, ctx: Context) -> None:
        """Run the SessionStart hooks, and keep what they write to CLAUDE_ENV_FILE for the bash tool.

        The file is not opened again, since a confined hook could have put a link in its place. What it holds
        would run outside that hook's sandbox, unseen by tool policy, and before the user's own `!command`
        too. A mere variable, such as BASH_ENV, does as much. So no grant lets a confined hook set any.
        """
        self._commands.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder = tempfile.TemporaryDirectory(dir=self._commands.home, ignore_cleanup_errors=True)
        with folder, open(f"{folder.name}/env", "x+b") as file:
            await self._fire(
                "SessionStart", source, {"source": source}, ctx, **{ENV_FILE_VARIABLE: file.name}
            )
            written = file.read(MAX_ENV_FILE_BYTES + 1)
        if len(written) > MAX_ENV_FILE_BYTES or b"\0" in written:
            limit = f"is not text of at most {MAX_ENV_FILE_BYTES} bytes"
            ctx.ui.notify(
                f"{self._plugin}: what it wrote to {ENV_FILE_VARIABLE} {limit}, and is not used", "warning"
            )
        elif written.strip() and self._commands.permissions is not None:
            unused = f"its bin/ and what it writes to {ENV_FILE_VARIABLE} do not reach the bash tool"
            ctx.ui.notify(f"{self._plugin} is confined, so {unused}.", "warning")
        elif written.strip():
            self.shell_setup[source] = f"eval {shlex.quote(written.decode(errors='replace'))}"

    async def _of_subagent(self, name: str, event: Json, fields: Json, ctx: Context) -> list[HookAnswer]:
        if event["toolName"] != "subagent":
            return []
        kind = str(event["input"].get("agent") or "general-purpose")
        return await self._fire(
            name, kind, fields | {"agent_id": event["toolCallId"], "agent_type": kind}, ctx
        )

    def _for_tool(self, event: str, tool: str) -> list[CommandHook]:
        hooks = (hook for hook in self._hooks if hook.event == event)
        return [hook for hook in hooks if matches_tool(hook.matcher, self._format, tool, self._servers)]

    def _matching(self, event: str, subject: str | None) -> list[CommandHook]:
        hooks = (hook for hook in self._hooks if hook.event == event)
        return [hook for hook in hooks if not subject or matches(hook.matcher, [subject])]

    async def _fire(
        self, event: str, subject: str | None, fields: Json, ctx: Context, **env: str
    ) -> list[HookAnswer]:
        """Run each hook on an event whose matcher fits `subject`, or all of them if there is no subject."""
        answers = [await self._run(hook, fields, ctx, **env) for hook in self._matching(event, subject)]
        if event in FOR_THE_PROMPT:
            self._context += [each.context for each in answers if each.context and self._may_steer(ctx)]
        return answers

    async def _ask(self, hook: CommandHook, fields: Json, ctx: Context) -> HookAnswer:
        """Put a tool call to a hook, unless the hook's `if` leaves that call out."""
        if hook.condition and not meets(
            hook.condition, fields["tool_name"], fields["tool_input"], str(ctx.cwd)
        ):
            return HookAnswer()
        return await self._run(hook, fields, ctx)

    async def _run(self, hook: CommandHook, fields: Json, ctx: Context, **env: str) -> HookAnswer:
        if hook not in self._hooks:  # it was to run once, and has
            return HookAnswer()
        if hook.is_once:
            self._hooks = [each for each in self._hooks if each != hook]
        return await self._runner.ask(hook, fields, ctx, **env)

    def _adding(self, event: Json, text: str) -> Json:
        entry = {"type": "custom_message", "customType": self._plugin, "display": True, "content": text}
        return {"entries": [*event["entries"], entry]}

    def _may_steer(self, ctx: Context, wish: str = "tell the model something", tool: str = "") -> bool:
        """Say whether the plugin may steer the agent, and warn if not. Blocking needs no permission."""
        permissions = self._commands.permissions
        if permissions is None or ("steer" in permissions.agent and (tool != "bash" or permissions.process)):
            return True
        needs = "agent=steer process" if tool == "bash" else "agent=steer"
        ctx.ui.notify(f"{self._plugin} wanted to {wish}, which it may not. That needs {needs}.", "warning")
        return False


def _is_same(file: Path, other: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return file.samefile(other)
    return False


def _said(answers: Sequence[HookAnswer]) -> str:
    return "\n".join(text for each in answers for text in (each.blocks, each.context) if text)


def _trigger(event: Json) -> str:
    return "manual" if event["reason"] == "manual" else "auto"


def _new_result(result: Any, old: str) -> str:
    """`tool_response` holds the text twice, and a hook may have changed only one."""
    if isinstance(result, dict):
        texts = [result[key] for key in COMMON_HOOK_FORMAT.result_keys if key in result]
        if texts:
            result = next((each for each in texts if each != old), old)
    return result if isinstance(result, str) else json.dumps(result)
