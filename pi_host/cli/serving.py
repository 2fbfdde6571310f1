"""The commands that other agents are set up to run: `pi-host mcp serve`, `hook run` and `where`."""

import json
import sys

import click

from pi_host.cli.output import note, result
from pi_host.config.places import Places
from pi_host.serving.surroundings import drop_unset_variables
from pi_sdk.errors import PiError


@click.command("serve", context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("name")
def serve_command(name: str) -> None:
    """Run an MCP server on stdin and stdout for another agent, under the lock, policy and its grant.

    NAME is a server of this project or its packages, or else of yours.
    """
    from pi_host.serving.servers.serve import serve

    drop_unset_variables()
    try:
        serve(name, Places.find().cwd)
    except PiError as error:
        raise PiError(f"the MCP server {name}: {error.message}", error.hint) from None


@click.group("hook")
def hook_command() -> None:
    """Run packages' hooks for another agent."""


@hook_command.command("run")
@click.argument("agent")
@click.argument("event")
@click.argument("package")
@click.option("-l", "--local", is_flag=True, help="A package of this project.")
def run_hook(agent: str, event: str, package: str, local: bool) -> None:
    """Put the event on stdin to a package's hooks, under the lock, policy and its grant.

    AGENT is the one that calls, as in `otherAgents`, and EVENT is Claude Code's name for the event.
    A PreToolUse hook that cannot run blocks the call.
    """
    from pi_common.other_agents.known import WRITTEN_FOR
    from pi_host.serving.hooks.answering import reply_to

    if agent not in WRITTEN_FOR:
        raise click.UsageError(f"AGENT must be one of {', '.join(WRITTEN_FOR)}.")
    events = {name for _, writer in WRITTEN_FOR.values() for name in writer.events}
    if event not in events:
        raise click.UsageError(f"EVENT must be one of {', '.join(sorted(events))}.")
    drop_unset_variables()
    reply = reply_to(agent, event, package, "project" if local else "user", _read_stdin)
    click.echo(json.dumps(reply.answer))
    if reply.stderr:
        note(reply.stderr)
    sys.exit(reply.code)


@click.command("where")
@click.argument("package")
@click.option("-l", "--local", is_flag=True, help="A package of this project.")
def where_command(package: str, local: bool) -> None:
    """Print a package's folder, if its files are as locked and policy lets it load."""
    from pi_host.serving.folders import folder_of

    result(str(folder_of(package, "project" if local else "user", Places.find().cwd)))


def _read_stdin() -> bytes:
    return sys.stdin.buffer.read()
