"""A server's tools and resources as the agent's tools."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from pi_host.builtin.mcp.server import McpServer
from pi_sdk import Context, PiError, Tool, ToolResult, tool
from pi_sdk.messages import Content
from pi_sdk.output import without_middle
from pi_sdk.wire import dumps, loads

MAX_TEXT = 20_000


class _Remote(Tool):
    def keywords(self, arguments: dict[str, Any], ctx: Context) -> dict[str, Any]:
        """Whole, since a server may name a parameter anything, `ctx` included."""
        return {"arguments": arguments, "ctx": ctx}


def tools_of(server: McpServer, loaded: Collection[str]) -> list[Tool]:
    listed = {
        each["name"]: each for each in server.tools if server.entry.exposure_of(each["name"]) != "hidden"
    }
    plain = {name: server.entry.tool_name(name) for name in listed}
    uses, tools = Counter(plain.values()), list[Tool]()
    guidelines = server.guidelines
    for own, usual in plain.items():
        name = server.entry.tool_name(own, is_shared=uses[usual] > 1)
        active = name in loaded or server.entry.exposure_of(own) == "direct"
        schema = listed[own]["inputSchema"]
        about, call = listed[own].get("description", ""), partial(_call, server, own)
        tools.append(_Remote(call, name, about, schema, active, guidelines=guidelines))
    return tools


def resource_tools(servers: Mapping[str, McpServer], *, active: bool) -> list[Tool]:
    def named(name: str) -> McpServer:
        if name not in servers:
            raise PiError(f"{name} is not one of: {', '.join(servers)}")
        return servers[name]

    async def list_mcp_resources(server: str) -> ToolResult:
        found = await named(server).ask(lambda connection: connection.resources())
        return _result([{"type": "text", "text": dumps(found).decode()}], found)

    async def read_mcp_resource(server: str, uri: str) -> ToolResult:
        found = await named(server).ask(lambda connection: connection.read(uri))
        return _result([{"type": "resource", "resource": each} for each in found["contents"]], found)

    about: dict[Any, str] = {
        list_mcp_resources: "List the resources of",
        read_mcp_resource: "Read a resource from",
    }
    return [
        tool(
            function,
            description=f"{words} an MCP server: {', '.join(servers)}.",
            active=active,
            repeatable=True,
        )
        for function, words in about.items()
    ]


async def _call(server: McpServer, name: str, arguments: dict[str, Any], ctx: Context) -> ToolResult:
    answer = await server.ask(lambda connection: connection.call(name, arguments, ctx.update))
    blocks, data = answer["content"], answer.get("structuredContent")
    if data is not None and not _is_said(data, [block["text"] for block in blocks if "text" in block]):
        blocks = [*blocks, {"type": "text", "text": dumps(data).decode()}]
    if answer.get("isError") and server.connection and server.connection.reminder:
        blocks = [*blocks, {"type": "text", "text": server.connection.reminder}]
    return {**_result(blocks, answer), "isError": answer.get("isError", False)}


def _is_said(data: Any, texts: list[str]) -> bool:
    """Whether the text already holds the data. Servers wrap a plain value or a list in one key."""
    said = list(map(_parsed, texts))
    values = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    return any(value in (said, texts, *said, *texts) for value in values)


def _parsed(text: str) -> Any:
    try:
        return loads(text)
    except (ValueError, RecursionError):
        return text


def _result(blocks: list[dict[str, Any]], whole: Any) -> ToolResult:
    texts: list[str] = []
    images: list[Content] = []
    for block in blocks:
        inner = block.get("resource", block)
        if "text" in inner:
            texts.append(inner["text"])
        elif inner.get("mimeType", "").startswith("image/") and (
            data := inner.get("data") or inner.get("blob")
        ):
            images.append({"type": "image", "data": data, "mimeType": inner["mimeType"]})
        else:
            about = (inner.get(key) for key in ("uri", "name", "description", "mimeType"))
            texts.append(f"[{block['type']}: {', '.join(filter(None, about))}]")
    said: list[Content] = [{"type": "text", "text": without_middle("\n".join(texts), MAX_TEXT)}]
    return {"content": said * bool(texts) + images, "structuredContent": whole}
