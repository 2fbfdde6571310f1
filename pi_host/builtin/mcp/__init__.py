"""MCP servers' tools, and `tool_search`. With no server, nothing past this file is imported."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pi_sdk import Command, Context, PiError, Subcommand, Tool, command, hookimpl, tool

if TYPE_CHECKING:
    from pi_host.builtin.mcp.hub import Hub
    from pi_sdk.events import ToolCallEvent


@tool(active=False, repeatable=True)
async def tool_search(ctx: Context, query: str, limit: int = 5) -> str:
    """Find tools that are not in your list yet. Those found can be called from your next turn on.

    Args:
        query: A few words on what the tool should do, or its name.
        limit: How many to load.
    """
    from pi_host.builtin.mcp.loading import load_matches

    if hub := _hub(ctx):
        await hub.wait()
    return await load_matches(ctx, query, max(1, min(limit, 20)))


@command
async def mcp(args: str, ctx: Context) -> str | None:
    """Manage the MCP servers: tools, on and off, exposure, sign-in"""
    if not (hub := _hub(ctx)):
        return "No MCP server is set up. Add one with `pi mcp add`, then /reload."
    try:
        if ctx.mode == "tui" and hub.servers and not args.strip():
            from pi_host.builtin.mcp.menu import run_menu

            return await run_menu(hub, ctx)
        return await hub.manage(*args.split()[:3])
    except PiError as error:
        return f"error: {error}"


@hookimpl
def pi_tools() -> list[Tool]:
    return [tool_search]


@hookimpl
def pi_commands() -> list[Command]:
    return [mcp]


@hookimpl
def pi_subcommands() -> list[Subcommand]:
    return [Subcommand("pi_host.builtin.mcp.cli:mcp_command", "mcp", "MCP servers")]


@hookimpl
async def pi_session_start(ctx: Context) -> None:
    await pi_mcp_servers_change(ctx)


@hookimpl
async def pi_mcp_servers_change(ctx: Context) -> None:
    files = [ctx.agent_dir / "mcp.json"]
    if ctx.project_trusted:
        files.append(ctx.cwd / ".pi/mcp.json")
    brought = await ctx.package_servers()
    if hub := _hub(ctx):
        await hub.update(brought)
    elif brought or any(file.exists() for file in files):
        from pi_host.builtin.mcp.hub import Hub

        ctx.local["hub"] = hub = Hub(ctx, files, brought)
        await hub.start(tool_search)


@hookimpl
async def pi_input(ctx: Context) -> None:
    if hub := _hub(ctx):
        await hub.wait(direct_only=True)


@hookimpl
async def pi_agent_start(ctx: Context) -> None:
    """For a run with no input, such as one that is taken up after a crash."""
    await pi_input(ctx)


@hookimpl
async def pi_tool_call(event: ToolCallEvent, ctx: Context) -> None:
    if event["toolName"] == "codemode" and (hub := _hub(ctx)):
        await hub.wait()


@hookimpl
async def pi_session_shutdown(ctx: Context) -> None:
    if hub := ctx.local.pop("hub", None):
        await hub.stop()


def _hub(ctx: Context) -> Hub | None:
    return ctx.local.get("hub")
