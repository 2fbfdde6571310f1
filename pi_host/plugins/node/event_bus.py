"""`pi.events` between Node processes: those with full access, and each confined package with `agent=events`.

A plugin declares the channels that it listens to, so an event starts no process but a listener's.
"""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from pi_host.plugins.plugin import Plugin, PluginCall
from pi_sdk import PiError
from pi_sdk.errors import describe

if TYPE_CHECKING:
    from pi_host.plugins.node.shared import NodeRunner

MAX_UNDER_WAY = 200  # of one sender


class EventBus:
    """Carries the events of one session."""

    def __init__(
        self,
        listeners: Callable[[], list[tuple[Plugin, list[Any]]]],
        new_call: Callable[[Plugin], PluginCall],
    ) -> None:
        self._listeners, self._new_call = listeners, new_call
        self._under_way: dict[Plugin, set[asyncio.Task[None]]] = {}

    def emit(self, sender: Plugin, channel: str, data: Any) -> None:
        """Send an event on its way to the listeners in other processes. Its own has had it already."""
        if sender.extension.runtime != "node":
            raise PiError("only an extension that is written for Pi has `pi.events`")
        under_way = self._under_way.setdefault(sender, set())
        for listener, channels in self._listeners():
            if channel not in channels or _process_of(listener) is _process_of(sender):
                continue
            if len(under_way) >= MAX_UNDER_WAY:
                raise PiError(f"over {MAX_UNDER_WAY} of its events are on their way, so this one is dropped")
            under_way.add(task := asyncio.create_task(self._deliver(sender, listener, channel, data)))
            task.add_done_callback(under_way.discard)

    def close(self) -> None:
        """Drop the events that have not arrived."""
        for tasks in self._under_way.values():
            for task in tasks:
                task.cancel()

    async def _deliver(self, sender: Plugin, listener: Plugin, channel: str, data: Any) -> None:
        if sender.grant and not await sender.grant.may_talk(f"to send events to {listener.owner.name}"):
            return
        if listener.grant and not await listener.grant.may_talk(f"to hear the events of {sender.owner.name}"):
            return
        call = self._new_call(listener)
        try:
            await call.call("event", channel, {"data": data})
        except PiError as error:
            call.tell("report", during=f"the event {channel}", error=describe(error))


def _process_of(plugin: Plugin) -> object:
    return cast("NodeRunner", plugin.runner).process
