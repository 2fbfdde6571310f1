"""Making room: older messages give way to a summary. Nothing is saved until there is one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from pi_host.agent.context.summaries import Summariser
from pi_host.agent.context.tokens import context_tokens, estimate
from pi_host.agent.models.patterns import full_name
from pi_host.agent.state.choice import ModelChoice
from pi_host.agent.state.events import Events
from pi_host.agent.workspace.configuration import Configuration
from pi_host.kernel.abort import Abort, Aborted
from pi_host.kernel.history import History, Item, current_system
from pi_host.plugins.manager import Plugins
from pi_sdk import PiError


class Room(NamedTuple):
    limit: int  # tokens of context above which to compact
    keep: int  # tokens of recent messages to leave as they are


@dataclass(eq=False, repr=False)
class Compactor:
    """Decides when a conversation is compacted, and does it."""

    config: Configuration
    history: History
    choice: ModelChoice
    plugins: Plugins
    events: Events
    summariser: Summariser
    is_at_work: bool = False

    def room(self) -> Room:
        model, usual = self.choice.require(), self.config.settings.compaction
        own = vars(usual.model_overrides.get(full_name(model), usual))
        reserve, keep = (
            vars(usual)[key] if own[key] is None else own[key]
            for key in ("reserve_tokens", "keep_recent_tokens")
        )
        window = model["contextWindow"]
        limit = window - reserve if reserve < window else window * 3 // 4
        return Room(limit, min(keep, limit // 2))

    def is_due(self) -> bool:
        if (
            not self.config.settings.compaction.enabled
            or context_tokens(self.history) <= (space := self.room()).limit
        ):
            return False
        return cut(self._conversation(), space) > 0

    async def compact(self, reason: str, abort: Abort, instructions: str | None = None) -> dict[str, Any]:
        """`reason` is manual, threshold, or overflow, which also drops the failed reply."""
        about = {"reason": reason, "willRetry": reason == "overflow"}
        self.is_at_work = True
        self.events.publish({"type": "compaction_start", "reason": reason})
        try:
            result = await abort.guard(self._summarise(about, instructions))
            entry = self._save(result, drop_reply=reason == "overflow")
        except (PiError, Aborted) as error:
            failure = (
                {"aborted": True}
                if isinstance(error, Aborted)
                else {"aborted": False, "errorMessage": str(error)}
            )
            self.events.publish({"type": "compaction_end", "reason": reason, "willRetry": False, **failure})
            await self.plugins.dispatch({"type": "session_compact_failed", **about, **failure})
            raise
        finally:
            self.is_at_work = False
        saved = {"compactionEntry": entry, "fromExtension": entry["fromHook"]}
        await self.plugins.dispatch({"type": "session_compact", **saved, **about})
        result = {
            key: entry[key]
            for key in ("summary", "firstKeptEntryId", "tokensBefore", "usage", "details")
            if key in entry
        }
        result["estimatedTokensAfter"] = estimate(self.history.messages)
        self.events.publish({"type": "compaction_end", **about, "result": result, "aborted": False})
        return result

    def drop_failed_reply(self) -> None:
        """Take the last reply, and any results that it got, out of the context. They stay in the file."""
        for entry_id, _ in _failed_reply(self.history.items):
            entry = self.history.session.append("context_edit", targetId=entry_id, replacement=None)
            self.events.publish({"type": "entry_appended", "entry": entry})

    def _conversation(self) -> list[Item]:
        return [item for item in self.history.items if item[1]["role"] not in ("system", "compactionSummary")]

    async def _summarise(self, about: dict[str, Any], instructions: str | None) -> dict[str, Any]:
        items, space = self._conversation(), self.room()
        if about["reason"] == "overflow":  # the server has shown that our count was too low
            failed = _failed_reply(items)
            items = [item for item in items if item not in failed]
            space = space._replace(keep=min(space.keep, estimate(message for _, message in items) // 2))
        if not (place := cut(items, space)):
            raise PiError("There is nothing to compact: the conversation is too short.")
        previous = self.history.session.latest("compaction") or {}
        plan = {
            "firstKeptEntryId": items[place][0] if place < len(items) else None,
            "tokensBefore": context_tokens(self.history),
        }
        older = [message for _, message in items[:place]]
        preparation = plan | {"messagesToSummarize": older, "previousSummary": previous.get("summary")}
        event = await self.plugins.dispatch(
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
            return plan | await self.summariser.summarise(older, previous, instructions) | {"fromHook": False}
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

    def _save(self, result: dict[str, Any], *, drop_reply: bool) -> dict[str, Any]:
        if drop_reply:
            self.drop_failed_reply()
        entry = self.history.session.draft(
            "compaction", **result, systemMessage=current_system(self.history.messages)
        )
        entry["firstKeptEntryId"] = entry["firstKeptEntryId"] or entry["id"]  # its own id keeps nothing
        self.summariser.meter.spend(entry.get("usage"))
        return self.history.session.adopt(entry)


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


def _failed_reply(items: list[Item]) -> list[Item]:
    replies = (index for index in reversed(range(len(items))) if items[index][1]["role"] == "assistant")
    tail = items[next(replies, len(items)) :]
    return [item for item in tail if item[1]["role"] in ("assistant", "toolResult")]
