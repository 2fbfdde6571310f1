"""`pi --help`: the flags by group, those of extensions, and the subcommands."""

import asyncio
from contextlib import suppress

import click

from pi_host.agent.workspace import Workspace
from pi_host.cli.commands import FAMILIES, PURPOSES
from pi_host.cli.flags import GROUPS
from pi_sdk import PiError
from pi_sdk.text import printable


def write_help(ctx: click.Context, formatter: click.HelpFormatter) -> None:
    with formatter.section("Commands (see pi COMMAND --help)"):
        formatter.write_dl([(about, ", ".join(FAMILIES[family])) for family, about in PURPOSES.items()])
    for title, options in GROUPS.items():
        with formatter.section(title):
            formatter.write_dl(list(filter(None, (option.get_help_record(ctx) for option in options))))
    with suppress(PiError):
        if flags := asyncio.run(_extension_flags()):
            with formatter.section("Extensions"):
                formatter.write_dl(flags)


async def _extension_flags() -> list[tuple[str, str]]:
    workspace = await Workspace.load({})
    await workspace.close()
    return [
        (
            printable(f"--{name}{' TEXT' * (flag.spec['type'] == 'string')}"),
            printable(flag.spec["description"]),
        )
        for name, flag in workspace.plugins.named["flags"].items()
    ]
