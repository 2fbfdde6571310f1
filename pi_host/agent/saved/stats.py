"""A session's totals, across all of its branches."""

from collections import Counter
from typing import Any

from pi_host.agent.context.tokens import counted_tokens, estimate
from pi_host.agent.state.budget import TOKEN_KINDS
from pi_host.kernel.history import History
from pi_sdk.messages import Model, blocks_of, is_priced

_WITH_USAGE = ("message/assistant", "message/toolResult", "compaction", "branch_summary", "usage")


class Stats:
    """Each entry is counted once, so a footer can ask as often as it likes."""

    def __init__(self, history: History) -> None:
        self._history, self._session = history, history.session
        self._kinds: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()
        self._counted = 0
        self._has_unpriced = False

    def report(self, model: Model | None) -> dict[str, Any]:
        self._catch_up()
        tokens = {kind: self._totals[kind] for kind in TOKEN_KINDS}
        report = {
            "sessionFile": self._session.path and str(self._session.path),
            "sessionId": self._session.id,
            "userMessages": self._kinds["message/user"],
            "assistantMessages": self._kinds["message/assistant"],
            "toolCalls": self._totals["toolCalls"],
            "toolResults": self._kinds["message/toolResult"],
            "totalMessages": sum(count for kind, count in self._kinds.items() if kind.startswith("message/")),
            "tokens": tokens | {"total": sum(tokens.values())},
            "cost": self._totals["cost"],
            "costIsIncomplete": self._has_unpriced or None,
            "contextUsage": model and self.context_usage(model["contextWindow"]),
        }
        return {key: value for key, value in report.items() if value is not None}

    def _catch_up(self) -> None:
        for node in self._session.nodes[self._counted :]:
            self._kinds[node.kind] += 1
            if node.kind in _WITH_USAGE:
                entry = self._session.entry(node)
                holder = entry.get("message", entry)
                usage = holder.get("usage") or {}
                self._totals.update({kind: usage.get(kind, 0) for kind in TOKEN_KINDS})
                self._totals["cost"] += usage.get("cost", {}).get("total", 0)
                self._has_unpriced |= not is_priced(usage)
                if node.kind == "message/assistant":
                    self._totals["toolCalls"] += len(blocks_of(holder.get("content"), "toolCall"))
        self._counted = len(self._session.nodes)

    def context_usage(self, window: int) -> dict[str, Any]:
        """Say how full a window is. Unlike `report`, this reads nothing from before the last compaction."""
        tokens, messages = counted_tokens(self._history), self._history.messages
        if tokens is None and not any(message["role"] == "compactionSummary" for message in messages):
            tokens = estimate(messages)
        return {"tokens": tokens, "contextWindow": window, "percent": tokens and 100 * tokens / window}
