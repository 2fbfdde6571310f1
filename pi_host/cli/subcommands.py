"""The `pi NAME` commands that plugins declare."""

import asyncio
import importlib
import pkgutil
from typing import Any

import click

from pi_host.agent.options import Options
from pi_host.agent.workspace.loaded import Workspace
from pi_host.cli.output import result, warn
from pi_host.config.cache import Cache
from pi_host.config.places import Places
from pi_host.config.remarks import still_to_say
from pi_host.plugins.discovery import from_entry_points
from pi_host.plugins.extension import Extension, SessionFacts
from pi_host.plugins.plugin import Plugin, PluginCall

# With one of these, the line is for the agent, or must not load what the agent would.
_WITHOUT_EXTENSIONS = {"-ne", "--no-extensions", "-na", "--no-approve", "--agent-dir"}


def run_declared(args: list[str]) -> int | None:
    """Run the subcommand `args[0]` and return its exit code, or None if no plugin declares it.

    A built-in's subcommand is there even when that built-in is off, and no other extension is loaded for it.
    """
    cache = _entry_points_cache()
    built_ins = _built_in_extensions(cache)
    is_built_in = args[0] in _built_in_names(built_ins, cache)
    cache.save()
    options: Options = {"extensions": [extension.owner.name for extension in built_ins]}
    flags = args[: args.index("--")] if "--" in args else args
    if _WITHOUT_EXTENSIONS.intersection(flags):
        options |= {"no_extensions": True, "approve": False}
    return asyncio.run(_run(options, args[0], args[1:], is_built_in=is_built_in))


def built_in_commands() -> dict[str, click.Command]:
    """Return the built-in plugins' subcommands by name, without running any package's code."""
    cache = _entry_points_cache()
    built_ins = _built_in_extensions(cache)
    cache.save()
    return {each.name: pkgutil.resolve_name(each.function) for each in _declared_by(built_ins)}


async def _run(options: Options, name: str, args: list[str], *, is_built_in: bool) -> int | None:
    workspace = await Workspace.load(
        options, only=lambda each: each.owner.scope == "builtin" or not is_built_in
    )
    try:
        declared = workspace.plugins.named["subcommands"].get(name)
        if not declared:
            return None
        for warning in still_to_say(workspace.warnings, workspace.places):
            warn(warning)
        host = _BuiltInHost(workspace) if is_built_in else workspace
        answer = await PluginCall(declared.plugin, host, None).call("subcommands", name, {"args": args})
    finally:
        await workspace.close()
    if isinstance(answer, str):
        result(answer)
    return answer if isinstance(answer, int) else 0


class _BuiltInHost:
    """Serves a built-in's subcommand. Only a key that the built-ins cannot find has extensions loaded."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._found_by_extensions: dict[str, str | None] = {}

    def facts(self) -> SessionFacts:
        return self._workspace.facts()

    def report(self, plugin: Plugin, during: str, error: str) -> None:
        self._workspace.report(plugin, during, error)

    def serve(self, call: PluginCall, method: str, params: dict[str, Any]) -> Any:
        if method == "credential":
            return self._credential(params["name"])
        return self._workspace.serve(call, method, params)

    async def _credential(self, name: str) -> str | None:
        if name in self._found_by_extensions:
            return self._found_by_extensions[name]
        if key := await self._workspace.models.credential(name):
            return key
        whole = await Workspace.load(self._workspace.options)  # an extension may be that provider
        try:
            self._found_by_extensions[name] = await whole.models.credential(name)
        finally:
            await whole.close()
        return self._found_by_extensions[name]


def _entry_points_cache() -> Cache:
    return Cache(Places.find().cache_dir / "entry-points.json", "1")


def _built_in_extensions(cache: Cache) -> list[Extension]:
    return [extension for extension in from_entry_points(cache) if extension.owner.scope == "builtin"]


def _built_in_names(built_ins: list[Extension], cache: Cache) -> list[str]:
    """List the built-ins' subcommands. They are cached, since a prompt's first word is looked up here too."""
    stamp = " ".join(extension.stamp for extension in built_ins)
    names: list[str] | None = cache.get("subcommands", stamp)
    if names is None:
        names = [each.name for each in _declared_by(built_ins)]
        cache.put("subcommands", stamp, names)
    return names


def _declared_by(built_ins: list[Extension]) -> list[Any]:
    modules = [importlib.import_module(extension.target) for extension in built_ins]
    return [each for module in modules for each in getattr(module, "pi_subcommands", list)()]
