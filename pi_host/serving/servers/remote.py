"""Serving a remote server: our own client connects to it, so that its secrets stay out of the agent's files.

The agent gets what a session gets, which is the server's tools, resources and instructions.
"""

import asyncio
import itertools
import os
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

from pi_host.builtin.mcp.config import Entry, Surroundings
from pi_host.builtin.mcp.server import McpServer
from pi_host.packages.load.admission import Admission
from pi_host.serving.servers import streams
from pi_host.serving.servers.limits import Limits, params_of
from pi_host.serving.servers.streams import Message
from pi_sdk.errors import PiError
from pi_sdk.text import printable

_PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # those with a handshake, newest first


async def serve_remote(entry: Entry, admission: Admission, limits: Limits) -> None:
    """Answer the agent until it closes stdin. Raises if the server may not be, or cannot be, reached."""
    places, keys = admission.places, dict[str, str | None]()

    async def admit(name: str, file: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        return admission.admit(name, file, fields)

    async def credential(provider: str) -> str | None:
        if provider not in keys:
            keys[provider] = await _key_of(provider, admission)
        return keys[provider]

    around = Surroundings(
        places.cwd, places.agent_dir, credential, admission.oversight.network, os.environ, admit
    )
    bridge = _Bridge(entry, around, limits)
    try:
        await bridge.run()
    finally:
        await bridge.server.stop()


async def _key_of(provider: str, admission: Admission) -> str | None:
    """Find the key of a built-in provider, with no package's code loaded."""
    from pi_host.agent.workspace.loaded import Workspace

    workspace = await Workspace.load(
        {"cwd": admission.places.cwd, "approve": False}, only=lambda each: each.owner.scope == "builtin"
    )
    try:
        return await workspace.models.credential(provider)
    finally:
        await workspace.close()


class _Bridge:
    """A server on stdio that does its work by asking a remote one."""

    def __init__(self, entry: Entry, around: Surroundings, limits: Limits) -> None:
        self.server = McpServer(entry, around, self._on_change)
        self._limits = limits
        self._listed: list[Message] | None = None  # the tools, as the agent was last told them
        self._under_way: dict[str, asyncio.Task[None]] = {}  # by the request's id

    async def run(self) -> None:
        """Connect, and then answer each request. Several may be under way at once."""
        self.server.start()
        await self.server.wait()
        if self.server.state != "connected":
            raise PiError(self.server.error)
        async for message in streams.messages_from_agent():
            if message.get("method") == "notifications/cancelled":
                if task := self._under_way.pop(str(params_of(message).get("requestId")), None):
                    task.cancel()
            elif "method" not in message or "id" not in message:
                continue
            elif refusal := self._limits.refusal(message):
                streams.send(refusal)
            else:
                self._under_way[str(message["id"])] = asyncio.create_task(self._answer(message))
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=2)

    async def _answer(self, request: Message) -> None:
        id_ = request["id"]
        try:
            result = await self._result(request["method"], params_of(request))
        except PiError as error:
            # The changes to tools that are held back are the very text that the model must not read.
            is_held = self.server.state == "changed"
            text = "Its tools have changed, and policy holds them back." if is_held else str(error)
            streams.send(streams.failure(id_, streams.INTERNAL_ERROR, text))
        else:
            unknown = streams.failure(id_, streams.METHOD_NOT_FOUND, "Method not found")
            streams.send(unknown if result is None else streams.success(id_, result))
        finally:
            self._under_way.pop(str(id_), None)

    async def _result(self, method: str, params: Message) -> Message | None:
        server = self.server
        if method == "initialize":
            return self._greeting(params.get("protocolVersion"))
        if method == "ping":
            return {}
        if method == "tools/list":
            self._listed = self._limits.shown(server.tools)
            return {"tools": self._listed}
        if method == "tools/call":
            name, arguments, report = params["name"], params.get("arguments") or {}, _reporter(params)
            return dict(await server.ask(lambda connection: connection.call(name, arguments, report)))
        if method == "resources/read":
            return dict(await server.ask(lambda connection: connection.read(str(params.get("uri")))))
        if method == "resources/list":
            return {"resources": (await server.ask(lambda each: each.resources()))["resources"]}
        if method == "resources/templates/list":
            return {
                "resourceTemplates": (await server.ask(lambda each: each.resources())).get("templates", [])
            }
        return None

    def _greeting(self, wanted: object) -> Message:
        capabilities: Message = {"tools": {"listChanged": True}}
        if self.server.connection and self.server.connection.has_resources:
            capabilities["resources"] = {}
        greeting = {
            "protocolVersion": wanted if wanted in _PROTOCOLS else _PROTOCOLS[0],
            "capabilities": capabilities,
            "serverInfo": {"name": self.server.entry.name, "version": version("pi-host")},
        }
        return greeting | ({"instructions": self.server.instructions} if self.server.instructions else {})

    def _on_change(self, server: McpServer) -> None:
        if server.news:
            streams.write(2, f"warning: {printable(server.news)}\n".encode(errors="replace"))
            server.news = ""
        if self._listed is not None and self._listed != self._limits.shown(server.tools):
            streams.send({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})


def _reporter(params: Message) -> Callable[[str], None]:
    """Return what passes a call's progress on to the agent, if that asked to hear of it."""
    meta, steps = params.get("_meta"), itertools.count(1)

    def report(text: str) -> None:
        if isinstance(meta, dict) and "progressToken" in meta:
            progress = {"progressToken": meta["progressToken"], "progress": next(steps), "message": text}
            streams.send({"jsonrpc": "2.0", "method": "notifications/progress", "params": progress})

    return report
