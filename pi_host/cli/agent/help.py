"""`pi --help`: the commands to start with, all the others, the flags by group, and those of extensions."""

import asyncio
from contextlib import suppress

import click

from pi_host.agent.workspace.loaded import Workspace
from pi_host.cli.agent.flags import GROUPS
from pi_host.cli.commands import FAMILIES
from pi_host.plugins.manager import Declared
from pi_sdk import PiError
from pi_sdk.text import printable

_FIRST_COMMANDS = [
    ("pi info SOURCE", "See what a package does, with none of it run."),
    ("pi install SOURCE", "Install a package, confined to what it needs."),
    ("pi list", "See what is installed, and what each package may do."),
    ("pi audit", "Check your packages for known and suspected risks."),
    ("pi new NAME", "Start a package of your own."),
]


def write_help(ctx: click.Context, formatter: click.HelpFormatter) -> None:
    named = {}
    with suppress(PiError):
        named = asyncio.run(_declared())
    with formatter.section("Start here"):
        formatter.write_dl(_FIRST_COMMANDS)
    with formatter.section("All commands (see pi COMMAND --help)"):
        added = [(each.spec["description"], name) for name, each in named.get("subcommands", {}).items()]
        topics: dict[str, list[str]] = {}
        for family in FAMILIES:
            topics.setdefault(family.topic, []).extend(family.commands.split())
        own = [(topic, ", ".join(commands)) for topic, commands in topics.items()]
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
