"""An MCP server with 300 tools in pages, whose list changes when `grow` is called."""

import os
import sys

import anyio
from mcp import types
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server

names = ["grow", "die", "fail", "weather.now", "weather-now", *(f"filler{n}" for n in range(295))]


async def list_tools(ctx, params):
    start = int((params and params.cursor) or 0)
    schema = {"type": "object", "properties": {"ctx": {"type": "string"}}}
    tools = [types.Tool(name=name, description=f"Does {name}.", input_schema=schema) for name in names]
    return types.ListToolsResult(
        tools=tools[start : start + 50], next_cursor=str(start + 50) if names[start + 50 :] else None
    )


async def call_tool(ctx, params):
    if params.name == "die":
        os._exit(1)
    if params.name == "grow":
        names[0] = "grown"
        await ctx.session.send_tool_list_changed()
    said = types.TextContent(type="text", text=f"{params.name} {params.arguments} {os.environ.get('WORD')}")
    return types.CallToolResult(content=[said], is_error=params.name == "fail")


async def main():
    server = Server("paged", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(
            *streams, server.create_initialization_options(NotificationOptions(tools_changed=True))
        )


if __name__ == "__main__":
    for path in sys.argv[1:]:
        with open(path, "w") as file:
            print(os.getpid(), file=file)
    anyio.run(main)
