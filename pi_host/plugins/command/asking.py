"""Putting one event to one hook, and understanding its answer."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pi_host.plugins.command.running import MAX_OUTPUT_BYTES, Job, Outcome, run
from pi_host.security.sandbox.commands import PackageCommands
from pi_sdk import Context, PiError
from pi_sdk.text import plain_output

Json = dict[str, Any]
FOR_THE_PROMPT = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")  # whose plain output is context
# The events at which a hook can keep something from running, or from the model.
_GUARDING = ("PreToolUse", "UserPromptSubmit", "UserPromptExpansion", "PostToolUse", "PostToolUseFailure")
_NOT_RUN = 126  # from here up, a shell's codes for a program that it could not start or that was killed
# Python and Node exit with 1 when they crash, as a hook does that only warns. They also print one of these.
_CRASH_REPORTS = [
    r"Traceback \(most recent call last\):",
    r'^ *File "[^"\n]*", line \d',
    r"^Fatal Python error:",
    r": (No module named|Error while finding module specification)",
    r"^Node\.js v\d",
]
_CRASH = re.compile("|".join(_CRASH_REPORTS), re.M)
_CANNOT_BLOCK = "SessionStart SessionEnd PreCompress PostCompact StopFailure SubagentStart Notification"


@dataclass
class Answer:
    """What a hook said, in either dialect."""

    blocks: str | None = None  # the reason
    asks: str | None = None
    stops: bool = False
    context: str = ""
    arguments: Json | None = None
    result: Any = None  # in place of the tool's


@dataclass(frozen=True)
class Asker:
    """Runs the hooks of one plugin."""

    plugin: str
    commands: PackageCommands
    is_required: bool  # by policy

    async def ask(self, hook: Json, fields: Json, ctx: Context, **env: str) -> Answer:
        """Put an event to a hook. Raises if a guard fails to give its verdict."""
        is_guard = hook["event"] in _GUARDING and not hook.get("async")
        job = Job(hook["command"], hook["seconds"], _event_json(hook, fields, ctx), is_guard)
        try:
            outcome = await run(self.commands, job, ctx, **env)
        except (PiError, OSError) as error:
            self._fail(hook, str(error), ctx)
            return Answer()
        said = _json_said(outcome, hook["dialect"])
        if said and said.get("systemMessage"):
            ctx.ui.notify(f"{self.plugin}: {said['systemMessage']}")
        answer = _understood(self.plugin, said or {})
        if hook["name"] in _CANNOT_BLOCK.split():
            answer.blocks = None
        elif answer.blocks is None and _is_denial(outcome.code, hook["dialect"]):
            reason = outcome.stderr or outcome.stdout or f"Blocked by a hook of {self.plugin}."
            answer.blocks, answer.asks = reason, None
        if answer.blocks is None:
            self._check(hook, outcome, said, ctx)
        if said is None and not outcome.code and hook["event"] in FOR_THE_PROMPT:
            answer.context = "" if _is_broken_json(outcome.stdout, hook) else outcome.stdout
        return answer

    def _check(self, hook: Json, outcome: Outcome, said: Json | None, ctx: Context) -> None:
        """Deal with a hook that did not block, and may have failed."""
        exited = f"({outcome.code}): {_shortened(outcome.stderr)}"
        has_spoken = said and said.get("systemMessage")
        if _has_crashed(outcome) or not 0 <= outcome.code < _NOT_RUN:
            self._fail(hook, f"it could not be run to its end {exited}", ctx)
        elif outcome.is_cut and hook["event"] not in FOR_THE_PROMPT:
            self._fail(hook, f"its output is over the limit of {MAX_OUTPUT_BYTES >> 20} MiB", ctx)
        elif said is None and _is_broken_json(outcome.stdout, hook):
            self._fail(hook, f"its answer is not valid JSON: {outcome.stdout[:500]}", ctx)
        elif outcome.code and self._must_succeed(hook):
            raise PiError(f"policy requires it, and its {hook['name']} hook failed {exited}")
        elif outcome.code and not has_spoken:  # to its own agent, this is how a hook warns
            ctx.ui.notify(f"{self.plugin}: its {hook['name']} hook failed {exited}", "warning")

    def _fail(self, hook: Json, why: str, ctx: Context) -> None:
        if hook["event"] == "PreToolUse" or self._must_succeed(hook):
            raise PiError(why)
        ctx.ui.notify(f"{self.plugin}: its {hook['name']} hook failed: {why}", "warning")

    def _must_succeed(self, hook: Json) -> bool:
        return self.is_required and hook["event"] in _GUARDING


def _event_json(hook: Json, fields: Json, ctx: Context) -> bytes:
    """Write the event as the hook's own agent does, in compact UTF-8: many hooks search it as text."""
    common = {
        "session_id": ctx.session_id,
        "transcript_path": ctx.session_file or "",
        "cwd": str(ctx.cwd),
        "hook_event_name": hook["name"],
        "permission_mode": "default",
        "timestamp": datetime.now(UTC).isoformat(),
        "model": ctx.model["id"] if ctx.model else "",
    }
    text = json.dumps(common | fields, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # which writes half of a surrogate pair as JSON does


def _shortened(text: str) -> str:
    """Node names its error at the start, and Python at the end."""
    return text if len(text) <= 800 else f"{text[:400]} … {text[-400:]}"


def _has_crashed(outcome: Outcome) -> bool:
    if outcome.code != 1:
        return False
    return any(_CRASH.search(plain_output(output)) for output in (outcome.stderr, outcome.stdout))


def _is_denial(code: int, dialect: str) -> bool:
    return code >= 2 if dialect == "gemini" else code == 2


def _is_broken_json(stdout: str, hook: Json) -> bool:
    """Whether output that is no JSON was meant to be. From a guard, a mere beginning may be of a refusal."""
    return stdout.startswith("{") and (hook["event"] == "PreToolUse" or stdout.endswith("}"))


def _understood(plugin: str, said: Json) -> Answer:
    """An `allow` is no approval: tool policy judges the call all the same."""
    own = table if isinstance(table := said.get("hookSpecificOutput"), dict) else {}
    decisions, stops = (own.get("permissionDecision"), said.get("decision")), said.get("continue") is False
    reason = own.get("permissionDecisionReason") or said.get("reason") or said.get("stopReason")
    reason = str(reason or said.get("systemMessage") or f"Blocked by a hook of {plugin}.")
    changed = own.get("updatedInput", own.get("tool_input"))
    return Answer(
        reason if stops or "deny" in decisions or "block" in decisions else None,
        reason if "ask" in decisions or "defer" in decisions else None,
        stops,
        str(own.get("additionalContext") or ""),
        changed if isinstance(changed, dict) else None,
        own.get("updatedToolOutput", own.get("updatedMCPToolOutput")),
    )


def _json_said(outcome: Outcome, dialect: str) -> Json | None:
    """Find the hook's answer. It may come after other lines, and Gemini CLI also looks on stderr."""
    output = outcome.stdout
    if dialect == "gemini" and not output:
        output = outcome.stderr
    for text in (output, output.rpartition("\n")[2], output[output.rfind("\n{") + 1 :]):
        with suppress(ValueError, RecursionError):
            said = json.loads(text)
            if dialect == "gemini" and isinstance(said, str):  # it was encoded twice
                said = json.loads(said)
            if isinstance(said, dict):
                return said
    return None
