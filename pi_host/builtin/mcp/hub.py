"""A session's servers: their tools kept up to date in the agent, and `/mcp`."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pi_host.builtin.mcp.config import EXPOSURES, Surroundings, read_config
from pi_host.builtin.mcp.loading import LOADED, activate
from pi_host.builtin.mcp.server import McpServer
from pi_host.builtin.mcp.tools import resource_tools, tools_of
from pi_sdk import Context, PiError, Tool
from pi_sdk.files import read_jsonc

ACTIONS = ("tools", "enable", "disable", "exposure", "accept", "login", "logout", "reconnect")
PROMPT_WAITS, SEARCH_WAITS = 10, 20  # seconds from when a server began to connect


class Hub:
    def __init__(self, ctx: Context, files: Sequence[Path], brought: Mapping[str, Any]) -> None:
        self._ctx, self._config = ctx, read_config(files, brought)
        self._files, self._brought = files, brought
        setting = Surroundings.of(ctx)
        self.servers = {
            name: McpServer(entry, setting, self._changed) for name, entry in self._config.entries.items()
        }
        self.problems = self._config.problems
        self._added: dict[str, set[str]] = {}
        self._loaded: list[str] = []

    async def start(self, search: Tool) -> None:
        for problem in self.problems:
            self._ctx.ui.notify(problem, "warning")
        self._search = search
        self._loaded = await LOADED.load(self._ctx)
        for server in self.servers.values():
            server.start()
        await self._announce()

    async def update(self, brought: Mapping[str, Any]) -> None:
        """Start and stop servers, now that extensions have added or removed some."""
        before, self._brought = self._brought, brought
        config, ended = read_config(self._files, brought), []
        for problem in config.problems:
            if problem not in self.problems:
                self.problems.append(problem)
                self._ctx.ui.notify(problem, "warning")
        for name in (name for name in {**before, **brought} if before.get(name) != brought.get(name)):
            entry = config.entries.get(name)
            if entry and entry.file:  # the user's own has that name
                continue
            if name in self.servers:
                ended.append(self.servers.pop(name))
            for tool in self._added.pop(name, ()):
                self._ctx.remove_tool(tool)
            if entry:
                self.servers[name] = McpServer(entry, Surroundings.of(self._ctx), self._changed)
                self.servers[name].start()
        await asyncio.gather(*(server.stop() for server in ended))
        await self._announce()

    async def _announce(self) -> None:
        self._offer_search()
        entries = [each.entry for each in self.servers.values() if each.state != "disabled"]
        if self._config.enables_codemode and any("codemode" in each.exposures for each in entries):
            await activate(self._ctx, ["codemode"])

    def _offer_search(self) -> None:
        """Tell the model of the servers whose tools are not in its list, with their instructions."""
        unlisted = [
            each
            for each in self.servers.values()
            if each.state != "disabled" and each.entry.exposures & {"codemode", "deferred"}
        ]
        names = [
            f"{each.entry.prefix}* {each.entry.fields.get('description', '')}".strip() for each in unlisted
        ]
        rule = "These MCP servers' tools are not in your list until tool_search finds them: " + "; ".join(
            names
        )
        guidelines = (rule, *(text for each in unlisted for text in each.guidelines))
        if unlisted and guidelines != self._search.guidelines:
            self._search = replace(self._search, active=True, guidelines=guidelines)
            self._ctx.add_tool(self._search)

    async def wait(self, *, direct_only: bool = False) -> None:
        """A prompt waits only for servers whose tools belong in its request."""
        for server in self.servers.values():
            if not direct_only:
                await server.wait(SEARCH_WAITS)
            elif "direct" in server.entry.exposures or any(
                n.startswith(server.entry.prefix) for n in self._loaded
            ):
                await server.wait(PROMPT_WAITS)

    async def stop(self) -> None:
        await asyncio.gather(*(server.stop() for server in self.servers.values()))

    async def manage(self, action: str = "", name: str = "", value: str = "") -> str:
        if not action:
            await self.wait()
            return "\n".join([*(each.summary for each in self.servers.values()), *self.problems])
        if action not in ACTIONS or name not in self.servers:
            raise PiError(f"Use /mcp {', '.join(ACTIONS)}, with one of: {', '.join(self.servers)}")
        server = self.servers[name]
        if action == "accept":
            return server.accept()
        if action == "tools":
            await server.wait(SEARCH_WAITS)
            lines = (
                f"{t['name']} ({server.entry.exposure_of(t['name'])}): {t.get('description', '')}"
                for t in server.tools
            )
            return "\n  ".join([server.summary, *(" ".join(line.split())[:200] for line in lines)])
        if action == "exposure" and value not in EXPOSURES:
            raise PiError(f"An exposure is one of {', '.join(EXPOSURES)}")
        if action == "exposure":
            return await self._set(server, "exposure", value)
        if action in ("enable", "disable"):
            return await self._set(server, "enabled", action == "enable")
        from pi_host.builtin.mcp.signin import sign_out

        if action == "login":
            return await server.sign_in(self._ctx.ui.notify)
        await server.stop()
        if action == "logout":
            server.state = "disconnected"
            return sign_out(server.entry, self._ctx.agent_dir)
        server.start()
        await server.wait()
        return server.summary

    async def _set(self, server: McpServer, key: str, value: object) -> str:
        """In the nearest file that speaks of it. A package's server gets an entry in the user's."""
        name, ctx = server.entry.name, self._ctx
        project = ctx.project_trusted and name in read_jsonc(ctx.cwd / ".pi/mcp.json").get("mcpServers", ())
        await ctx.save_config("mcp.json", ["mcpServers", name, key], value, project=project)
        server.entry = replace(server.entry, fields=server.entry.fields | {key: value})
        if key == "enabled":
            await server.stop()
            server.state, server.error, server.tools = "disabled", "", []
            server.start()
            await server.wait(SEARCH_WAITS)
        for tool in self._added.pop(name, ()):
            ctx.remove_tool(tool)
        self._changed(server)
        await self._announce()
        return server.summary

    def _changed(self, server: McpServer) -> None:
        if news := server.news:
            server.news = ""
            self._ctx.ui.notify(news, "warning")
        if server.state == "failed":
            return self._ctx.ui.notify(f"MCP server {server.summary}", "warning")
        tools = tools_of(server, self._loaded)
        names = {each.name for each in tools}
        for name in self._added.get(server.entry.name, set()) - names:
            self._ctx.remove_tool(name)
        self._added[server.entry.name] = names
        holders = {
            name: each
            for name, each in self.servers.items()
            if each.state == "connected"
            and each.connection
            and each.connection.has_resources
            and each.entry.exposure_of("") != "hidden"
        }
        is_direct = any(each.entry.exposure_of("") == "direct" for each in holders.values())
        for each in tools + (resource_tools(holders, active=is_direct) if holders else []):
            self._ctx.add_tool(each)
        self._offer_search()
        return None
