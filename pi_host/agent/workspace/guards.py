"""A guard gives its verdict, or the call does not run. The only way round is the user's own choice."""

import asyncio
from collections import Counter
from collections.abc import Mapping

from pi_host.agent.view import View
from pi_host.agent.workspace import lost_guards
from pi_host.agent.workspace.configuration import Configuration
from pi_host.agent.workspace.lost_guards import CEASED, NOT_STARTED, RESTARTED, Loss
from pi_host.agent.workspace.sources import Sources
from pi_host.plugins.manager import Plugins
from pi_host.plugins.plugin import Plugin
from pi_host.security.gate.rules import ASK_FOR_DRAFTS
from pi_sdk import PiError


class Guards:
    """Knows which of a session's guards are lost, and keeps calls from running without them."""

    def __init__(self, config: Configuration, sources: Sources, plugins: Plugins, view: View) -> None:
        self._config, self._sources, self._plugins, self._view = config, sources, plugins, view
        self._lost = lost_guards.lost_at_load(config, sources, plugins)
        self._waived: set[str] = set()
        self._restarts_seen: Counter[Plugin] = Counter()
        self._may_ask, self._asking = True, asyncio.Lock()
        self.refusal: PiError | None = None  # set once a call has been refused for a lost guard

    @property
    def is_anyone_watching(self) -> bool:
        """Whether there is a terminal, whose user can choose to go on without a guard."""
        return self._view.ask_trust is not None

    @property
    def are_any(self) -> bool:
        return bool(self._plugins.guards or self._missing)

    def reason_not_to_start(self) -> PiError | None:
        """A terminal starts without a guard, so that it can be mended there, unless policy requires it."""
        sources, failed = self._sources, {plugin.owner.name for plugin in self._plugins.unloaded}
        loaded = {package.name for package in sources.packages} - failed
        for name, path in sources.required.items():
            if name in loaded and name in self._lost:
                loss = _explained({name: self._lost[name]})
                return PiError(
                    f"{path} requires the package {name}. {loss.message}", "See `pi info`, and mend it."
                )
            if name not in loaded:
                from pi_host.packages.required import remedy_for_required

                places = self._config.places
                hint = (
                    ASK_FOR_DRAFTS
                    if places.authors
                    else remedy_for_required(name, places, self._config.rules)
                )
                return PiError(f"{path} requires the package {name}, which does not load.", hint)
        if self._lost and not self.is_anyone_watching:
            return _explained(self._lost)
        return None

    def take_stock(self) -> list[str]:
        """Call this after `session_start`, in which an extension may add a guard. Returns warnings."""
        plugins = self._plugins
        guarding = {plugin.owner.name for plugin in plugins.guards}
        for plugin in plugins.unstarted:
            if plugin.owner.name in guarding or lost_guards.is_written_as_guard(plugin, plugins):
                self._lost.setdefault(plugin.owner.name, NOT_STARTED)
        warnings = []
        for name, has_changed in lost_guards.ceased_guards(self._config, self._sources, plugins).items():
            if has_changed:
                self._lost.setdefault(name, CEASED)
            elif name not in self._lost:
                warnings.append(f"{name} was a guard, and no longer hears of tool calls.")
        lost_guards.record_guards(self._config, self._sources, plugins, self._lost)
        if self._lost and self.is_anyone_watching:
            warnings.append(f"{_explained(self._lost)}\nUntil then, no tool runs unless you say so.")
        return warnings

    def new_run(self) -> None:
        """A user who has said no is asked again in the next run, and not at every call of this one."""
        self._may_ask = True

    async def objection(self) -> str | None:
        """Return why no call may run now, or None if calls may."""
        self._notice_restarts()
        if not self._missing:
            return None
        async with self._asking:
            await self._offer_waiver()
        if not self._missing:
            return None
        self.refusal = _explained(self._missing)
        return f"Blocked: {self.refusal.message} Only the user can mend that. {self.refusal.hint}"

    @property
    def _missing(self) -> dict[str, Loss]:
        return {name: loss for name, loss in self._lost.items() if name not in self._waived}

    def _notice_restarts(self) -> None:
        for plugin in self._plugins.guards:
            name, restarts = plugin.owner.name, plugin.runner.times_forgotten
            if restarts > self._restarts_seen[plugin] and name not in self._missing:
                self._lost[name] = RESTARTED
                self._waived.discard(name)
                self._view.warn(str(_explained({name: RESTARTED})))
            self._restarts_seen[plugin] = restarts

    async def _offer_waiver(self) -> None:
        missing = self._missing
        is_required = any(name in self._sources.required for name in missing)
        if is_required or not (missing and self._may_ask and self.is_anyone_watching):
            return
        title = next(iter(missing.values())).question
        if await self._view.dialog("confirm", {"title": title, "message": _explained(missing).message}):
            self._waived |= missing.keys()
        else:
            self._may_ask = False


def _explained(lost: Mapping[str, Loss]) -> PiError:
    names: dict[Loss, list[str]] = {}
    for name, loss in lost.items():
        names.setdefault(loss, []).append(name)
    messages = [loss.message.format(", ".join(those)) for loss, those in names.items()]
    return PiError(" ".join(messages), "\n".join(dict.fromkeys(loss.remedy for loss in names)))
