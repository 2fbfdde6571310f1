"""`pi --help`: the flags by group, those of extensions, and the subcommands."""

import asyncio
from contextlib import suppress

import click

from pi_host.agent.workspace.loaded import Workspace
from pi_host.cli.agent.flags import GROUPS
from pi_host.cli.commands import FAMILIES
from pi_host.plugins.manager import Declared
from pi_sdk import PiError
from pi_sdk.text import printable


def write_help(ctx: click.Context, formatter: click.HelpFormatter) -> None:
    named = {}
    with suppress(PiError):
        named = asyncio.run(_declared())
    with formatter.section("Commands (see pi COMMAND --help)"):
        added = [(each.spec["description"], name) for name, each in named.get("subcommands", {}).items()]
        own = [(family.purpose, ", ".join(family.commands.split())) for family in FAMILIES]
        formatter.write_dl([(printable(about), printable(names)) for about, names in own + added])
    for title, options in GROUPS.items():
        with formatter.section(title):
            formatter.write_dl(list(filter(None, (option.get_help_record(ctx) for option in options))))
    if flags := named.get("flags"):
        with formatter.section("Extensions"):
            formatter.write_dl(
                (
                    printable(f"--{name}{' TEXT' * (flag.spec['type'] == 'string')}"),
                    printable(flag.spec["description"]),
                )
                for name, flag in flags.items()
            )


async def _declared() -> dict[str, dict[str, Declared]]:
    workspace = await Workspace.load({})
    await workspace.close()
    return workspace.plugins.named
