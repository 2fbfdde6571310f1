"""Learning what a session's plugins declare, with as little of their code run as can be."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from pi_host.config.cache import Cache
from pi_host.plugins.extension import Declarations
from pi_host.plugins.plugin import Host, Plugin, PluginCall
from pi_host.plugins.shapes import check_declarations

if TYPE_CHECKING:
    from pi_host.plugins.node.shared import NodeProcess, NodeRunner

Outcomes = dict[Plugin, Declarations | Exception]
MAX_LOADING = 12  # Node processes at once. With hundreds, each would run out of time waiting for a core


class Declaring(NamedTuple):
    """How plugins are asked: for which host, with which cache, and how long each kind may take."""

    host: Host
    cache: Cache
    python_seconds: float | None
    node_seconds: float | None

    async def of(self, plugins: Sequence[Plugin]) -> Outcomes:
        """Return what each declares, or why it did not load. Node's processes load side by side."""
        by_process: dict[NodeProcess, list[Plugin]] = {}
        for plugin in filter(runs_on_node, plugins):
            by_process.setdefault(cast("NodeRunner", plugin.runner).process, []).append(plugin)
        outcomes: Outcomes = {}
        turns = asyncio.Semaphore(MAX_LOADING)
        async with asyncio.TaskGroup() as group:
            for process, members in by_process.items():
                group.create_task(self._load_process(process, members, outcomes, turns))
            await asyncio.sleep(0)  # so that they are starting while this one is busy
            for plugin in plugins:
                if not runs_on_node(plugin):
                    outcomes[plugin] = await self._load_python(plugin)
        return outcomes

    async def _load_process(
        self, process: "NodeProcess", members: list[Plugin], outcomes: Outcomes, turns: asyncio.Semaphore
    ) -> None:
        recalled = process.recall(self.cache, [plugin.extension for plugin in members])
        if recalled:
            outcomes |= {plugin: recalled[plugin.extension.target] for plugin in members}
            return
        declared = {}
        async with turns:
            for plugin in members:
                outcomes[plugin] = outcome = await self._load(plugin, self.node_seconds)
                if not isinstance(outcome, Exception):
                    declared[plugin.extension.target] = outcome
            if len(declared) == len(members):
                await process.remember(declared, self.python_seconds)

    async def _load_python(self, plugin: Plugin) -> Declarations | Exception:
        extension = plugin.extension
        key = f"extension:{extension.root}:{extension.target}"
        declared: Declarations | None = self.cache.get(key, extension.stamp)
        if declared is not None:
            return declared
        outcome = await self._load(plugin, self.python_seconds)
        if not isinstance(outcome, Exception) and not extension.plugin:
            self.cache.put(key, extension.stamp, outcome)
        return outcome

    async def _load(self, plugin: Plugin, seconds: float | None) -> Declarations | Exception:
        try:
            declared = await PluginCall(plugin, self.host, seconds).load()
            check_declarations(declared)
        except Exception as error:
            return error
        return declared


def runs_on_node(plugin: Plugin) -> bool:
    """Say whether a plugin is written for Pi."""
    return plugin.extension.runtime == "node"
