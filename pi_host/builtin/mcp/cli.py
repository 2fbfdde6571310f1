"""`pi mcp`: adding, checking and signing in to MCP servers without a session."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import click

from pi_host.builtin.mcp.config import EXPOSURES, Surroundings, checked, files_of, read_config
from pi_host.builtin.mcp.kept_secrets import KeptSecrets
from pi_host.builtin.mcp.placeholders import without_secrets
from pi_host.builtin.mcp.server import McpServer
from pi_sdk import Context, PiError
from pi_sdk.files import format_json, read_jsonc
from pi_sdk.parsing import check_permissions_key
from pi_sdk.permission_words import table_of_words
from pi_sdk.text import printable

local_option = click.option("-l", "--local", is_flag=True, help="In this project's .pi/mcp.json.")


def _pairs(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in each for each in given):
        raise click.BadParameter("write NAME=VALUE")
    return dict(each.split("=", 1) for each in given)


@click.group("mcp", epilog="`pi-host mcp serve NAME` runs one for another agent, under its lock and grant.")
def mcp_command() -> None:
    """Add, check and sign in to MCP servers."""


@mcp_command.command()
@click.argument("name")
@click.argument("command", nargs=-1)
@local_option
@click.option("--url", help="The address of an HTTP server, in place of a command.")
@click.option("--env", multiple=True, callback=_pairs, metavar="NAME=VALUE", help="For the command.")
@click.option("--cwd", help="Where the command runs.")
@click.option("--header", "headers", multiple=True, callback=_pairs, metavar="NAME=VALUE", help="To send.")
@click.option("--bearer-token-env-var", "token", metavar="NAME", help="Send this variable as a bearer token.")
@click.option("--oauth-client-id", help="For a server that does not register clients itself.")
@click.option("--oauth-client-secret", help="That client's secret, or ${NAME}.")
@click.option("--oauth-callback-port", type=int, help="The port of that client's redirect address.")
@click.option("--oauth-client-name", help="The name to register under.")
@click.option("--exposure", type=click.Choice(EXPOSURES), help="How its tools reach the model.")
@click.option("--description", help="What it offers, for the model.")
@click.option("--confine", is_flag=True, help="Let it touch nothing.")
@click.option(
    "--allow", multiple=True, metavar="PERMISSION", help="Confine it to this: filesystem=workspace:read."
)
@click.option("--plain", multiple=True, metavar="VALUE", help="With -l, write this value: it is no secret.")
@click.option("--offline", is_flag=True, help="Download nothing now.")
@click.option("--full-access", is_flag=True, help="Let it touch everything that you can.")
@click.option("-y", "--yes", is_flag=True, help="Accept the grant that is proposed, less its secrets.")
def add(name: str, command: tuple[str, ...], local: bool, token: str | None, **fields: Any) -> None:
    """Add or replace a server: pi mcp add NAME -- COMMAND [ARGS...], or pi mcp add NAME --url URL.

    What npx or uvx would fetch is locked, installed and confined to the grant that is proposed.
    """
    full_access = fields.pop("full_access")
    proposal = "accept" if fields.pop("yes") else "ask"
    allow, confine, offline, plain = (fields.pop(flag) for flag in ("allow", "confine", "offline", "plain"))
    if full_access and (allow or confine):
        raise click.UsageError("--full-access does not go with --confine or --allow.")
    keys = {"clientId": "id", "clientSecret": "secret", "clientName": "name"}
    oauth = {key: fields.pop(f"oauth_client_{flag}") for key, flag in keys.items()}
    oauth["callbackPort"] = fields.pop("oauth_callback_port")
    fields["oauth"] = {key: value for key, value in oauth.items() if value}
    fields["headers"] |= {"Authorization": f"Bearer ${{{token}}}"} if token else {}
    fields = {"command": "".join(command[:1]), "args": list(command[1:]), **fields}
    path, given = _file(local), {key: value for key, value in fields.items() if value}
    servers = read_jsonc(path).get("mcpServers")
    old = servers.get(name) if isinstance(servers, dict) else None
    if isinstance(old, dict):  # a new version does not lift its confinement
        check_permissions_key(old, f"{path}: {name}")
        given |= {"permissions": old["permissions"]} if "permissions" in old and not full_access else {}
    given |= {"permissions": _permissions(allow)} if allow or confine else {}
    entry, secrets = checked(name, path, given, {}, is_users=not local).fields, dict[str, str]()
    if local:
        entry, secrets = without_secrets(name, entry, is_private=False, plain=plain)
    _save(name, entry, local)
    try:
        _lock(name, local, offline, None if full_access else proposal)
    except (PiError, OSError) as error:
        _save(name, old, local)
        raise PiError(str(error), f"{name} was not added.") from None
    if secrets:
        _kept_secrets().keep(name, entry, secrets)
        note(_kept_secrets().explain(name, secrets))
        note("If one is no secret, add the server again with --plain VALUE.")
    note(f"Added {name} to {path}. Check it with `pi mcp list`.")
    if command and not full_access and "permissions" not in read_jsonc(path)["mcpServers"][name]:
        note(f"It has full access. For less: pi confine{' -l' if local else ''} mcp:{name}")


@mcp_command.command()
@click.argument("name")
@local_option
def remove(name: str, local: bool) -> None:
    """Remove a server. Its sign-in is kept."""
    servers = read_jsonc(path := _file(local)).get("mcpServers")
    if not isinstance(servers, dict) or name not in servers:
        raise PiError(f"{path} has no server {name}")
    _save(name, None, local)
    if local:
        _kept_secrets().forget(name)
    note(f"Removed {name} from {path}")
    try:
        _lock(name, local, offline=True)
    except (PiError, OSError) as error:
        note(f"warning: it may still be in the lock, or listed for other agents: {error}")


@mcp_command.command()
@click.argument("name")
def accept(name: str) -> None:
    """Agree to a server's changed tools, which policy holds back until then."""

    async def work() -> None:
        async with _servers() as (servers, _):
            server = _named(servers, name)
            server.start()
            await server.wait()
            if server.state not in ("connected", "changed"):
                raise PiError(server.summary)
            note(server.accept(), err=False)

    asyncio.run(work())


@mcp_command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_servers(as_json: bool) -> None:
    """Connect to each server and show its tools. Exits 1 if one is wrongly set up, or does not answer."""

    async def work() -> bool:
        async with _servers() as (servers, problems):
            for server in servers.values():
                server.start()
            await asyncio.gather(*(server.wait() for server in servers.values()))
            rows = [
                {
                    "name": name,
                    "state": each.state,
                    "error": each.error or None,
                    "tools": [t["name"] for t in each.tools],
                }
                for name, each in servers.items()
            ]
            if as_json:
                click.echo(format_json({"servers": rows, "errors": problems}).decode(), nl=False)
            else:
                lines = (
                    "\n  ".join([each.summary, *(t["name"] for t in each.tools)]) for each in servers.values()
                )
                if servers or not problems:
                    note("\n".join(lines) or "No MCP server is set up. Add one with `pi mcp add`.", err=False)
            return bool(problems) or any(each.state in ("failed", "changed") for each in servers.values())

    sys.exit(int(asyncio.run(work())))


@mcp_command.command()
@click.argument("name")
def login(name: str) -> None:
    """Sign in to a server, in the browser."""
    asyncio.run(_sign(name, out=False))


@mcp_command.command()
@click.argument("name")
def logout(name: str) -> None:
    """Forget a server's sign-in."""
    asyncio.run(_sign(name, out=True))


async def _sign(name: str, *, out: bool) -> None:
    from pi_host.builtin.mcp.signin import sign_out

    async with _servers() as (servers, _):
        server = _named(servers, name)
        note(sign_out(server.entry, server.setting.agent_dir) if out else await server.sign_in(note))


def _named(servers: dict[str, McpServer], name: str) -> McpServer:
    if name not in servers:
        raise PiError(f"There is no MCP server {name}", "`pi mcp list` shows them.")
    return servers[name]


def _permissions(words: tuple[str, ...]) -> dict[str, Any]:
    return table_of_words(word for word in words if word != "process=false")


def _lock(name: str, local: bool, offline: bool, proposal: str | None = None) -> None:
    for line in asyncio.run(_context().lock_server(name, project=local, offline=offline, proposal=proposal)):
        note(line)


def _tell(server: McpServer) -> None:
    if server.news:
        note(f"warning: {server.news}")
        server.news = ""


def note(text: str, *, err: bool = True) -> None:
    click.echo(printable(text), err=err)


def _context() -> Context:
    ctx: Context = click.get_current_context().obj
    return ctx


def _file(local: bool) -> Path:
    return (_context().cwd / ".pi" if local else _context().agent_dir) / "mcp.json"


def _kept_secrets() -> KeptSecrets:
    return KeptSecrets(_context().agent_dir, _context().cwd)


def _save(name: str, entry: dict[str, Any] | None, local: bool) -> None:
    asyncio.run(_context().save_config("mcp.json", ["mcpServers", name], entry, project=local))


@asynccontextmanager
async def _servers() -> AsyncIterator[tuple[dict[str, McpServer], list[str]]]:
    ctx = _context()
    config, setting = read_config(files_of(ctx), await ctx.package_servers()), Surroundings.of(ctx)
    for problem in config.problems:
        note(f"warning: {problem}")
    servers = {name: McpServer(entry, setting, _tell) for name, entry in config.entries.items()}
    try:
        yield servers, config.problems
    finally:
        await asyncio.gather(*(server.stop() for server in servers.values()))
