"""Making room: older messages give way to a summary. Nothing is saved until there is one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from pi_host.agent.tokens import context_tokens, estimate
from pi_host.kernel.abort import Abort, Aborted
from pi_host.kernel.history import Item, current_system
from pi_sdk import PiError

if TYPE_CHECKING:
    from pi_host.agent.session import AgentSession

DEFAULTS = {"reserveTokens": 16_384, "keepRecentTokens": 20_000}


class Room(NamedTuple):
    limit: int  # tokens of context above which to compact
    keep: int  # tokens of recent messages to leave as they are


def room(agent: AgentSession) -> Room:
    model, settings = agent.require_model(), agent.workspace.settings.get("compaction", {})
    numbers = (
        DEFAULTS | settings | settings.get("modelOverrides", {}).get(f"{model['provider']}/{model['id']}", {})
    )
    window = model["contextWindow"]
    limit = window - numbers["reserveTokens"] if numbers["reserveTokens"] < window else window * 3 // 4
    return Room(limit, min(numbers["keepRecentTokens"], limit // 2))


def is_enabled(agent: AgentSession) -> bool:
    return bool(agent.workspace.settings.get("compaction", {}).get("enabled", True))


def is_due(agent: AgentSession) -> bool:
    if not is_enabled(agent) or context_tokens(agent.history) <= (space := room(agent)).limit:
        return False
    return cut(_conversation(agent), space) > 0


def cut(items: list[Item], space: Room) -> int:
    """How many messages to summarise. The rest never start with a tool result, so no call loses its own.

    If even the last reply and its results do not fit, all are summarised.
    """
    kept, place = 0, len(items)
    for index in reversed(range(len(items))):
        kept += estimate([items[index][1]])
        if items[index][1]["role"] != "toolResult":
            if kept > space.limit or (kept > space.keep and place < len(items)):
                break
            place = index
    return place


async def compact(
    agent: AgentSession, reason: str, abort: Abort, instructions: str | None = None
) -> dict[str, Any]:
    """`reason` is manual, threshold, or overflow, which also drops the failed reply."""
    about = {"reason": reason, "willRetry": reason == "overflow"}
    agent.is_compacting = True
    agent.publish({"type": "compaction_start", "reason": reason})
    try:
        result = await abort.guard(_summarise(agent, about, instructions))
        entry = _save(agent, result, drop_reply=reason == "overflow")
    except (PiError, Aborted) as error:
        failure = (
            {"aborted": True}
            if isinstance(error, Aborted)
            else {"aborted": False, "errorMessage": str(error)}
        )
        agent.publish({"type": "compaction_end", "reason": reason, "willRetry": False, **failure})
        await agent.workspace.plugins.dispatch({"type": "session_compact_failed", **about, **failure})
        raise
    finally:
        agent.is_compacting = False
    saved = {"compactionEntry": entry, "fromExtension": entry["fromHook"]}
    await agent.workspace.plugins.dispatch({"type": "session_compact", **saved, **about})
    result = {
        key: entry[key]
        for key in ("summary", "firstKeptEntryId", "tokensBefore", "usage", "details")
        if key in entry
    }
    result["estimatedTokensAfter"] = estimate(agent.history.messages)
    agent.publish({"type": "compaction_end", **about, "result": result, "aborted": False})
    return result


def drop_failed_reply(agent: AgentSession) -> None:
    """Take the last reply, and any results that it got, out of the context. They stay in the file."""
    for entry_id, _ in _failed_reply(agent.history.items):
        entry = agent.tree.append("context_edit", targetId=entry_id, replacement=None)
        agent.publish({"type": "entry_appended", "entry": entry})


def _failed_reply(items: list[Item]) -> list[Item]:
    replies = (index for index in reversed(range(len(items))) if items[index][1]["role"] == "assistant")
    tail = items[next(replies, len(items)) :]
    return [item for item in tail if item[1]["role"] in ("assistant", "toolResult")]


def _conversation(agent: AgentSession) -> list[Item]:
    return [item for item in agent.history.items if item[1]["role"] not in ("system", "compactionSummary")]


async def _summarise(agent: AgentSession, about: dict[str, Any], instructions: str | None) -> dict[str, Any]:
    from pi_host.agent.summaries import summarise

    items, space = _conversation(agent), room(agent)
    if about["reason"] == "overflow":  # the server has shown that our count was too low
        failed = _failed_reply(items)
        items = [item for item in items if item not in failed]
        space = space._replace(keep=min(space.keep, estimate(message for _, message in items) // 2))
    if not (place := cut(items, space)):
        raise PiError("There is nothing to compact: the conversation is too short.")
    previous = agent.tree.latest("compaction") or {}
    plan = {
        "firstKeptEntryId": items[place][0] if place < len(items) else None,
        "tokensBefore": context_tokens(agent.history),
    }
    older = [message for _, message in items[:place]]
    preparation = plan | {"messagesToSummarize": older, "previousSummary": previous.get("summary")}
    event = await agent.workspace.plugins.dispatch(
        {
            "type": "session_before_compact",
            "preparation": preparation,
            "customInstructions": instructions,
            **about,
        }
    )
    if event.get("cancel"):
        raise Aborted
    if "compaction" not in event:
        return plan | await summarise(agent, older, previous, instructions) | {"fromHook": False}
    given = {
        k: v
        for k, v in event["compaction"].items()
        if k in ("summary", "firstKeptEntryId", "details", "usage")
    }
    starts = [entry_id for entry_id, message in items if message["role"] != "toolResult"]
    if given.get("firstKeptEntryId") not in (None, *starts):
        raise PiError(
            "An extension's compaction would part a call from its result, or names an unknown entry."
        )
    return plan | given | {"fromHook": True}


def _save(agent: AgentSession, result: dict[str, Any], *, drop_reply: bool) -> dict[str, Any]:
    if drop_reply:
        drop_failed_reply(agent)
    entry = agent.tree.draft("compaction", **result, systemMessage=current_system(agent.history.messages))
    entry["firstKeptEntryId"] = entry["firstKeptEntryId"] or entry["id"]  # its own id keeps nothing
    agent.spend(entry.get("usage"))
    return agent.tree.adopt(entry)
