"""Putting one event to one hook, and understanding its answer."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pi_host.plugins.command.running import run
from pi_host.security.sandbox.commands import Commands
from pi_sdk import Context, PiError

Json = dict[str, Any]
FOR_THE_PROMPT = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")  # whose plain output is context
_NOT_RUN = 126  # from here up, a shell's codes for a program that it could not start or that was killed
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


async def ask(plugin: str, commands: Commands, hook: Json, fields: Json, ctx: Context, **env: str) -> Answer:
    """Its JSON counts at any exit code. Code 2 blocks, as does a guard that cannot be run to its end."""
    given = {"session_id": ctx.session_id, "transcript_path": ctx.session_file or "", "cwd": str(ctx.cwd)}
    given |= {"hook_event_name": hook["name"], "permission_mode": "default"}
    given |= {"timestamp": datetime.now(UTC).isoformat(), "model": ctx.model["id"] if ctx.model else ""}
    is_guard, can_block = hook["event"] == "PreToolUse", hook["name"] not in _CANNOT_BLOCK.split()
    try:
        stdin = json.dumps(given | fields).encode()
        code, out, err = await run(commands, hook["command"], ctx, hook["seconds"], stdin, **env)
    except (PiError, OSError) as error:
        if is_guard:
            raise
        code, out, err = 1, "", str(error)
    said = _json_in(out)
    if said and said.get("systemMessage"):
        ctx.ui.notify(f"{plugin}: {said['systemMessage']}")
    answer = _understood(plugin, said or {})
    if answer.blocks is None and code == 2 and can_block:
        answer.blocks, answer.asks = err or f"Blocked by a hook of {plugin}.", None
    elif answer.blocks is None and code and is_guard and not 0 < code < _NOT_RUN:
        raise PiError(f"it could not be run to its end ({code}): {err[-500:]}")
    elif said is None and is_guard and not code and out.startswith("{"):  # it may have been a refusal
        raise PiError(f"its answer is not valid JSON: {out[:500]}")
    elif said is None and (code or (out.startswith("{") and out.endswith("}"))):
        why = f"({code}): {err[-500:]}" if code else "to print valid JSON"
        ctx.ui.notify(f"{plugin}: its {hook['name']} hook failed {why}", "warning")
    elif said is None and hook["event"] in FOR_THE_PROMPT:
        answer.context = out
    if not can_block:
        answer.blocks = None
    return answer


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


def _json_in(out: str) -> Json | None:
    for text in (out, out.rpartition("\n")[2]):  # its answer may come after other lines
        with suppress(ValueError, RecursionError):
            if isinstance(said := json.loads(text), dict):
                return said
    return None
