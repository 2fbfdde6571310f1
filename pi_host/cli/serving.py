"""The commands that other agents are set up to run: `pi-host mcp serve` and `pi-host hook run`."""

import click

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
