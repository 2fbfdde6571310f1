"""`/mcp` where somebody can choose: each server's state, tools, switch, exposure and sign-in."""

from pi_host.builtin.mcp.hub import Hub
from pi_host.builtin.mcp.server import McpServer
from pi_sdk import Context

_HOW_TO_ADD = "In a shell: `pi mcp add NAME -- COMMAND`, or `pi mcp add NAME --url URL`. Then /reload."
_EXPOSURES = {
    "codemode": "the model searches for its tools, or calls them from scripts",
    "deferred": "the model searches for its tools",
    "direct": "its tools are in every prompt",
    "hidden": "the model cannot use its tools",
}


async def run_menu(hub: Hub, ctx: Context) -> str | None:
    rows = {_line(server): name for name, server in hub.servers.items()}
    others = dict.fromkeys(
        [f"{len(hub.problems)} with an error in mcp.json…"] * bool(hub.problems), "\n".join(hub.problems)
    )
    others["Add a server…"] = _HOW_TO_ADD
    chosen = await ctx.ui.select("MCP servers", [*rows, *others]) or ""
    if not (name := rows.get(chosen)):
        return others.get(chosen)
    server = hub.servers[name]
    actions = _actions(server)
    action = actions.get(await ctx.ui.select(_line(server), list(actions)) or "")
    if action == "accept" and not await ctx.ui.confirm(f"Accept these tools of {name}?", server.error):
        return None
    if action == "exposure":
        now = server.entry.exposure_of("")
        ways = {f"{way}: {words}{' (now)' * (way == now)}": way for way, words in _EXPOSURES.items()}
        way = ways.get(await ctx.ui.select(f"How the tools of {name} reach the model", list(ways)) or "")
        return way and f"{await hub.manage(action, name, way)}. Now {_EXPOSURES[way]}."
    return action and await hub.manage(action, name)


def _line(server: McpServer) -> str:
    return " ".join(server.summary.split())[:200]


def _actions(server: McpServer) -> dict[str, str]:
    """Only those that make sense as it is now."""
    if server.state == "disabled":
        return {"Switch on": "enable"}
    actions = {"Show its tools": "tools"} if server.tools else {}
    actions |= {"Review its changed tools": "accept"} if server.state == "changed" else {}
    actions |= {"Reconnect": "reconnect", "Switch off": "disable"}
    actions[f"Exposure: {_EXPOSURES[server.entry.exposure_of('')]}"] = "exposure"
    if "url" in server.entry.fields:
        from pi_host.builtin.mcp.signin import stored_auth

        is_signed_in = stored_auth(server.entry, server.setting.agent_dir) is not None
        actions |= {"Sign in again": "login", "Sign out": "logout"} if is_signed_in else {"Sign in": "login"}
    return actions
