"""Limits on what one run may spend. All but time are checked between turns, so a turn can overshoot."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pi_host.config import settings
from pi_host.kernel.session import Session
from pi_sdk import Usage
from pi_sdk.messages import Model

TOKEN_KINDS = ("input", "output", "cacheRead", "cacheWrite")
_PHRASES = {"cost": "${:g}", "tokens": "{:,} tokens", "turns": "{} turns", "seconds": "{:g} seconds"}


class Budget:
    def __init__(self, limits: settings.BudgetSettings) -> None:
        self._limits = {name: limit for name, limit in vars(limits).items() if limit is not None}
        self._used: dict[str, float] = {"cost": 0, "tokens": 0, "turns": 0}
        self._early: dict[str, float] = {"cost": 0, "tokens": 0}  # counted, and yet to be reported
        self.exceeded: dict[str, Any] | None = None
        self.within: Budget | None = None  # a child's run also ends with its parent's budget

    def count_turn(self, messages: Iterable[Mapping[str, Any]]) -> None:
        self._used["turns"] += 1
        for message in messages:
            self.count(message.get("usage"), may_be_counted=message["role"] == "toolResult")

    def count(self, usage: Usage | None, *, may_be_counted: bool = False) -> None:
        """With `may_be_counted`, this is an extension's report, which may repeat what `count_early` had."""
        for name, amount in _amounts(usage).items():
            known = min(amount, self._early[name]) if may_be_counted else 0
            self._early[name] -= known
            self._used[name] += amount - known

    def count_early(self, usage: Usage) -> None:
        """Count a child's turn at once, though the extension that started it may report it at the end."""
        for name, amount in _amounts(usage).items():
            self._early[name] += amount
            self._used[name] += amount

    def count_time(self, seconds: float) -> None:
        """For a run that `clock` cannot stop."""
        self._used["seconds"] = seconds

    def is_spent(self) -> bool:
        for name, used in self._used.items():
            if name in self._limits and used >= self._limits[name]:
                self._exceed(name, used)
        if self.within and self.within.is_spent():
            self.exceeded = self.exceeded or self.within.exceeded
        return self.exceeded is not None

    @contextmanager
    def clock(self, stop: Callable[[], None]) -> Iterator[None]:
        def expire() -> None:
            self._exceed("seconds", self._limits["seconds"])
            stop()

        seconds = self._limits.get("seconds")
        alarm = None if seconds is None else asyncio.get_running_loop().call_later(seconds, expire)
        try:
            yield
        finally:
            if alarm:
                alarm.cancel()

    def _exceed(self, name: str, used: float) -> None:
        limit = self._limits[name]
        message = f"The run was stopped at its budget of {_PHRASES[name].format(limit)}."
        self.exceeded = self.exceeded or {"budget": name, "limit": limit, "used": used, "message": message}


def _amounts(usage: Usage | None) -> dict[str, float]:
    if not usage:
        return {}
    tokens = sum(usage[kind] for kind in TOKEN_KINDS)  # type: ignore[literal-required]
    return {"cost": usage["cost"]["total"], "tokens": tokens}


class Meter:
    """Counts model work that is done outside the conversation's own turns."""

    def __init__(
        self,
        tree: Session,
        limits: settings.BudgetSettings | None = None,
        on_spent: Callable[[Usage], None] = lambda usage: None,
    ) -> None:
        self.budget: Budget | None = None  # of the run under way
        self._tree, self._limits, self._on_spent = tree, limits, on_spent

    def begin(self, usual: settings.BudgetSettings) -> Budget:
        """A run's budget: the usual one, unless this meter has limits of its own."""
        self.budget = Budget(self._limits or usual)
        return self.budget

    def spend(self, usage: Usage | None, *, may_be_counted: bool = False) -> None:
        if usage:
            self._on_spent(usage)
        if self.budget:
            self.budget.count(usage, may_be_counted=may_be_counted)

    def record(self, kind: str, model: Model, usage: Usage, *, may_be_counted: bool = False) -> None:
        self._tree.append("usage", kind=kind, provider=model["provider"], model=model["id"], usage=usage)
        self.spend(usage, may_be_counted=may_be_counted)
