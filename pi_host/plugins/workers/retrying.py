"""A call into a confined worker: asking about what it was refused, and making it again where that is safe."""

from collections.abc import Awaitable, Callable
from typing import Any

from pi_host.plugins.workers.attempts import Trace
from pi_host.plugins.workers.channel import Message
from pi_host.plugins.workers.checks import WorkerChecks
from pi_sdk import PiError, text_of
from pi_sdk.tools import is_result

MAX_TRIES = 4
# The requests that can be made twice with no harm.
WITHOUT_EFFECT = frozenset(
    """
    status tree system_prompt entries tools commands context_usage scoped_models credential load_state
    child_state editor_text look themes next_input draw update notify print report set_status
    set_widget declare
    """.split()  # noqa: SIM905
)
_USERS = ("tools", "commands", "shortcuts")


async def watched_call(
    checks: WorkerChecks,
    request: Message,
    call: Callable[[], Awaitable[Any]],
    start_afresh: Callable[[], Awaitable[bool]],
) -> Any:
    """Make a call, and return its answer. A failure quotes the denials during it."""
    attempts, allowance, denials = checks.attempts, checks.allowance, checks.denials
    kind = request["kind"]
    if not (attempts and allowance and denials) or kind not in (*_USERS, "hooks", "event"):
        return await call()
    event = request["payload"]["event"]["type"] if kind == "hooks" else None
    is_guard = event == "tool_call"
    with allowance.working():
        for tries in range(1, MAX_TRIES + 1):
            denials_before, could_send = len(denials.messages), bool(allowance.permissions.network)
            with attempts.tracing() as trace:
                value, failure = await _outcome(call)
            said = _text_of(value, failure) if kind in _USERS else ""
            has_failed = failure is not None or (is_result(value) and bool(value.get("isError")))
            is_allowed = await attempts.settle(
                trace,
                is_users=kind in _USERS or is_guard,
                has_failed=has_failed,
                said=said,
                is_verdict=is_guard,
            )
            # A guard is not asked again: it may have lost what it was told, which the user must hear.
            is_safe = not (trace.has_effects or could_send or allowance.hosts or is_guard)
            is_safe = is_allowed and is_safe and not attempts.may_have_unseen_effects()
            is_safe |= event == "session_start"  # which every new worker hears
            if not (is_allowed and await start_afresh() and is_safe and tries < MAX_TRIES):
                break
    notes = list(dict.fromkeys(denials.messages[denials_before:])) if has_failed else []
    if is_allowed:
        notes.append(_not_made_again(denials.package))
        denials.warn(notes[-1])
        if is_guard:  # its verdict was given without what it lacked, such as its rules
            failure = failure or PiError("it judged this call without a permission that it needed")
    elif is_guard and not failure and (unread := attempts.unread_settings(trace)):
        failure = PiError("it judged this call without a file of settings, which may hold its rules")
        notes = list(map(denials.message, unread))
    elif has_failed and not notes and _may_hide_denials(trace, allowance.grantee.scope):
        notes.append(allowance.reminder())
    if failure:
        raise type(failure)("\n".join([str(failure), *notes])) from None
    if notes and kind == "tools" and is_result(value):
        return {**value, "content": [*value["content"], {"type": "text", "text": "\n".join(["", *notes])}]}
    return value


async def _outcome(call: Callable[[], Awaitable[Any]]) -> tuple[Any, PiError | None]:
    try:
        return await call(), None
    except PiError as error:
        return None, error


def _text_of(value: Any, failure: PiError | None) -> str:
    if failure:
        return str(failure)
    return text_of(value["content"]) if is_result(value) else ""


def _may_hide_denials(trace: Trace, scope: str) -> bool:
    return trace.has_run_a_program and scope != "builtin"


def _not_made_again(package: str) -> str:
    return (
        f"{package} now has the permission that it lacked. What it was doing was not tried again, "
        "as part of that may be done. The next call has the permission."
    )
