"""The `pi NAME` commands that plugins declare."""

import asyncio
import importlib
import pkgutil

import click

from pi_host.agent.options import Options
from pi_host.agent.workspace.loaded import Workspace
from pi_host.cli.output import result, warn
from pi_host.config.cache import Cache
from pi_host.config.places import Places
from pi_host.plugins.discovery import from_entry_points
from pi_host.plugins.extension import Extension
from pi_host.plugins.plugin import PluginCall

# With one of these, the line is for the agent, or must not load what the agent would.
_WITHOUT_EXTENSIONS = {"-ne", "--no-extensions", "-na", "--no-approve", "--agent-dir"}


def run_declared(args: list[str]) -> int | None:
    """The exit code, or None if no plugin declares `args[0]`. A built-in's is there even when off."""
    options: Options = {"extensions": [extension.owner.name for extension in _built_in()]}
    if _WITHOUT_EXTENSIONS.intersection(args[: args.index("--")] if "--" in args else args):
        options |= {"no_extensions": True, "approve": False}
    return asyncio.run(_run(options, args[0], args[1:]))


async def _run(options: Options, name: str, args: list[str]) -> int | None:
    workspace = await Workspace.load(options)
    try:
        if not (declared := workspace.plugins.named["subcommands"].get(name)):
            return None
        for warning in workspace.warnings:
            warn(warning)
        answer = await PluginCall(declared.plugin, workspace, None).call("subcommands", name, {"args": args})
    finally:
        await workspace.close()
    if isinstance(answer, str):
        result(answer)
    return answer if isinstance(answer, int) else 0


def built_in_commands() -> dict[str, click.Command]:
    """For completion, which should run no package's code."""
    modules = [importlib.import_module(extension.target) for extension in _built_in()]
    declared = [each for module in modules for each in getattr(module, "pi_subcommands", list)()]
    return {each.name: pkgutil.resolve_name(each.function) for each in declared}


def _built_in() -> list[Extension]:
    cache = Cache(Places.find().cache_dir / "entry-points.json", "1")
    found = [extension for extension in from_entry_points(cache) if extension.owner.scope == "builtin"]
    cache.save()
    return found
