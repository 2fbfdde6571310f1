"""`pi` with no subcommand: its command line."""

import asyncio
import os
from typing import Any

import click

from pi_host.agent.options import Options
from pi_host.cli.agent.flags import GROUPS, options_from
from pi_host.cli.output import note
from pi_host.config.places import Places
from pi_host.plugins.node import ahead


class AgentCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """What follows `--` is kept apart, so that it is never taken for an extension's flag."""
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["literal"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from pi_host.cli.agent.help import write_help

        write_help(ctx, formatter)


@click.command(
    cls=AgentCommand,
    params=[option for group in GROUPS.values() for option in group],
    context_settings={
        "ignore_unknown_options": True,
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
    },
)
@click.version_option(None, "-v", "--version", package_name="pi-host", message="%(version)s")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[@FILE...] [PROMPT...]")
@click.pass_context
def agent_command(ctx: click.Context, /, words: tuple[str, ...], **flags: Any) -> None:
    """A coding agent. In a terminal it talks with you; with -p, or in a pipe, it answers and exits.

    `pi --version` prints the version.
    """
    os.environ.update(AI_AGENT="pi", PI_CODING_AGENT="true")
    if flags["agent_dir"]:
        os.environ["PI_CODING_AGENT_DIR"] = os.path.abspath(os.path.expanduser(flags["agent_dir"]))
    if flags["offline"]:
        os.environ["PI_OFFLINE"] = "1"
    ctx.exit(asyncio.run(_run(options_from(flags), flags, list(words), ctx.meta["literal"])))


async def _run(options: Options, flags: dict[str, Any], words: list[str], literal: list[str]) -> int:
    try:
        if not (options.get("no_extensions") or flags["export"] or flags["list_models"] is not None):
            await ahead.start_if_noted(Places.find(options.get("cwd"), options.get("agent_dir")), note)
        from pi_host.cli.agent import running  # and with it the agent, while Node starts

        if flags["list_models"] is not None:
            await running.show_models(options, flags["list_models"])
        elif flags["export"]:
            await running.export_session(options, flags["export"], words[0] if words else None)
        else:
            return await running.run(options, flags, words, literal)
        return 0
    finally:
        await ahead.end_unused()
