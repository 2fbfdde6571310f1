"""Putting one event to one hook, and understanding its answer."""

import json
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pi_common.layouts.plugins.commands import skill_variables
from pi_common.other_agents.interface import HookFormat
from pi_common.other_agents.known import HOOK_FORMATS
from pi_common.runnable import CommandHook
from pi_host.plugins.command.running import MAX_OUTPUT_BYTES, Job, Outcome, run
from pi_host.security.sandbox.commands import PackageCommands
from pi_sdk import Context, PiError
from pi_sdk.text import plain_output

Json = dict[str, Any]
PREVIEW_CHARS = 2000
FOR_THE_PROMPT = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")  # whose plain output is context
# The events at which a hook can keep something from running, or from the model.
GUARDING = ("PreToolUse", "UserPromptSubmit", "UserPromptExpansion", "PostToolUse", "PostToolUseFailure")
_NOT_RUN = 126  # from here up, a shell's codes for a program that it could not start or that was killed
# Python and Node exit with 1 when they crash, as a hook does that only warns. They also print one of these.
_CRASH_REPORTS = [
    r"Traceback \(most recent call last\):",
    r'^ *File "[^"\n]*", line \d',
    r"^Fatal Python error:",
    r": (No module named|Error while finding module specification)",
    r"^Node\.js v\d",
]


@dataclass
class HookAnswer:
    """What a hook said, in whichever agent's format."""

    blocks: str | None = None  # the reason, if it blocks
    asks: str | None = None  # the reason, if it wants the user's approval
    stops: bool = False  # it wants the agent to stop
    context: str = ""  # for the model to read
    arguments: Json | None = None  # for the call
    result: Any = None  # in place of the tool's


@dataclass(frozen=True)
class HookRunner:
    """Runs the hooks of one plugin, and deals with those that fail."""

    plugin: str
    commands: PackageCommands
    is_required: bool  # by policy
    options: Mapping[str, str | None] = field(default_factory=dict, repr=False)  # as in a `Job`

    async def ask(self, hook: CommandHook, fields: Json, ctx: Context, **env: str) -> HookAnswer:
        """Put an event to a hook. Raises if a guard fails to give its verdict."""
        hook_format = HOOK_FORMATS[hook.dialect]
        is_awaited = hook.event in GUARDING and not hook.is_async
        job = Job(hook.command, hook.seconds, _event_json(hook, fields, ctx), is_awaited, self.options)
        if hook.skill:
            env |= skill_variables(Path(self.commands.readable[0], hook.skill))
        try:
            outcome = await run(self.commands, job, ctx, **env)
        except (PiError, OSError) as error:
            self._fail(hook, str(error), ctx)
            return HookAnswer()
        said = _json_said(outcome, hook_format)
        if said and said.get("systemMessage"):
            ctx.ui.notify(f"{self.plugin}: {str(said['systemMessage'])[: hook_format.max_context_chars]}")
        answer = _understood(self.plugin, said or {})
        if hook.name in hook_format.cannot_block:
            answer.blocks = None
        elif answer.blocks is None and _is_denial(outcome.code, hook_format):
            reason = outcome.stderr or outcome.stdout or f"Blocked by a hook of {self.plugin}."
            answer.blocks, answer.asks = reason, None
        if answer.blocks is None:
            self._check(hook, outcome, said, ctx)
        if said is None and not outcome.code and hook.event in FOR_THE_PROMPT:
            answer.context = "" if _is_broken_json(outcome.stdout, hook) else outcome.stdout
        answer.context = _within(hook_format.max_context_chars, answer.context)
        answer.blocks = answer.blocks and _within(hook_format.max_context_chars, answer.blocks)
        return answer

    def _check(self, hook: CommandHook, outcome: Outcome, said: Json | None, ctx: Context) -> None:
        """Deal with a hook that did not block, and may have failed."""
        exited = f"({outcome.code}): {_shortened(outcome.stderr)}"
        has_spoken = said and said.get("systemMessage")
        if _has_crashed(outcome) or not 0 <= outcome.code < _NOT_RUN:
            self._fail(hook, f"it could not be run to its end {exited}", ctx)
        elif outcome.is_cut and hook.event not in FOR_THE_PROMPT:
            self._fail(hook, f"its output is over the limit of {MAX_OUTPUT_BYTES >> 20} MiB", ctx)
        elif said is None and _is_broken_json(outcome.stdout, hook):
            self._fail(hook, f"its answer is not valid JSON: {outcome.stdout[:500]}", ctx)
        elif outcome.code and self._must_succeed(hook):
            raise PiError(f"policy requires it, and its {hook.name} hook failed {exited}")
        elif outcome.code and not has_spoken:  # to its own agent, this is how a hook warns
            ctx.ui.notify(f"{self.plugin}: its {hook.name} hook failed {exited}", "warning")

    def _fail(self, hook: CommandHook, why: str, ctx: Context) -> None:
        if hook.is_guard or self._must_succeed(hook):
            raise PiError(why)
        ctx.ui.notify(f"{self.plugin}: its {hook.name} hook failed: {why}", "warning")

    def _must_succeed(self, hook: CommandHook) -> bool:
        return self.is_required and hook.event in GUARDING


def _event_json(hook: CommandHook, fields: Json, ctx: Context) -> bytes:
    """Write the event as the hook's own agent does, in compact UTF-8: many hooks search it as text."""
    common = {
        "session_id": ctx.session_id,
        "transcript_path": ctx.session_file or "",
        "cwd": str(ctx.cwd),
        "hook_event_name": hook.name,
        "permission_mode": "default",
        "timestamp": datetime.now(UTC).isoformat(),
        "model": ctx.model["id"] if ctx.model else "",
    }
    text = json.dumps(common | fields, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # which writes half of a surrogate pair as JSON does


def _within(limit: int, text: str) -> str:
    """Return a text for the model. If it is too long, return its start and the path of a file with it all."""
    if len(text) <= limit:
        return text
    where = ""
    with suppress(OSError):
        with tempfile.NamedTemporaryFile("wb", prefix="pi-hook-", suffix=".txt", delete=False) as file:
            file.write(text.encode(errors="replace"))
        where = f" All of it is in {file.name}."
    return f"{text[:PREVIEW_CHARS]}\n[This is the start of a hook's {len(text)} characters.{where}]"


def _shortened(text: str) -> str:
    """Keep both ends of a long error: Node names its error at the start, and Python at the end."""
    return text if len(text) <= 800 else f"{text[:400]} … {text[-400:]}"


def _has_crashed(outcome: Outcome) -> bool:
    if outcome.code != 1:
        return False
    return any(
        re.search("|".join(_CRASH_REPORTS), plain_output(output), re.M)
        for output in (outcome.stderr, outcome.stdout)
    )


def _is_denial(code: int, hook_format: HookFormat) -> bool:
    return code == 2 or (code > 2 and hook_format.higher_codes_block)


def _is_broken_json(stdout: str, hook: CommandHook) -> bool:
    """Whether output that is no JSON was meant to be. From a guard, a mere beginning may be of a refusal."""
    return stdout.startswith("{") and (hook.is_guard or stdout.endswith("}"))


def _understood(plugin: str, said: Json) -> HookAnswer:
    """Read a hook's JSON. An `allow` is no approval: tool policy judges the call all the same."""
    specific = said.get("hookSpecificOutput")
    if not isinstance(specific, dict):
        specific = {}
    decisions = (specific.get("permissionDecision"), said.get("decision"))
    reason = specific.get("permissionDecisionReason") or said.get("reason") or said.get("stopReason")
    reason = str(reason or said.get("systemMessage") or f"Blocked by a hook of {plugin}.")
    answer = HookAnswer(
        stops=said.get("continue") is False,
        context=str(specific.get("additionalContext") or ""),
        result=specific.get("updatedToolOutput", specific.get("updatedMCPToolOutput")),
    )
    if answer.stops or "deny" in decisions or "block" in decisions:
        answer.blocks = reason
    if "ask" in decisions or "defer" in decisions:
        answer.asks = reason
    arguments = specific.get("updatedInput", specific.get("tool_input"))
    if isinstance(arguments, dict):
        answer.arguments = arguments
    return answer


def _json_said(outcome: Outcome, hook_format: HookFormat) -> Json | None:
    """Find the hook's answer. It may come after other lines, and some agents also look on stderr."""
    output = outcome.stdout
    if hook_format.reads_answers_loosely and not output:
        output = outcome.stderr
    for text in (output, output.rpartition("\n")[2], output[output.rfind("\n{") + 1 :]):
        with suppress(ValueError, RecursionError):
            said = json.loads(text)
            if hook_format.reads_answers_loosely and isinstance(said, str):  # it was encoded twice
                said = json.loads(said)
            if isinstance(said, dict):
                return said
    return None
