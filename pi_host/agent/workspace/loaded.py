"""What one session has loaded from a configuration: its own plugins, resources and models."""

import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

from pi_common.layouts.resources import Kind, discover
from pi_host.agent.models.registry import Models
from pi_host.agent.models.virtual import with_virtual_models
from pi_host.agent.options import Options
from pi_host.agent.view import DIALOGS, View
from pi_host.agent.workspace.configuration import Configuration
from pi_host.agent.workspace.guards import Guards
from pi_host.agent.workspace.programs import Programs
from pi_host.agent.workspace.replacements import why_built_in_stays
from pi_host.agent.workspace.runners import Runners
from pi_host.agent.workspace.sources import Sources
from pi_host.config.cache import Cache, stamp_of_code
from pi_host.config.owners import Owner
from pi_host.config.settings import Settings
from pi_host.kernel.harness import Event
from pi_host.plugins.extension import Extension, SessionFacts
from pi_host.plugins.manager import Declared, Plugins
from pi_host.plugins.plugin import Plugin, PluginCall
from pi_host.plugins.shapes import check_request
from pi_host.resources.library import Found, Library
from pi_host.security.trust.decisions import own_change
from pi_sdk import PiError
from pi_sdk.files import editing_json
from pi_sdk.text import printable

CACHE_FORMAT = 2  # the first could hold one version's declarations under another's digest
MAX_PRINTED = 20_000
RESOURCE_KINDS: tuple[Kind, ...] = ("skills", "prompts", "themes")


class Workspace:
    """Until a session takes over, this is also the host that its plugins talk to."""

    models: Models
    guards: Guards

    def __init__(self, config: Configuration, view: View, shared: dict[str, Any]) -> None:
        self.config, self.view, self.places, self.options = config, view, config.places, config.options
        self.flags: dict[str, str | bool | None] = dict(self.options.get("flags", {}))
        self.warnings = config.warnings
        self.warnings_by_kind: dict[Kind, list[str]] = {}  # those of `warnings` about each kind of resource
        self.errors: list[Event] = []
        # What is cached was made by the host's code too, so a new host starts afresh.
        edition = f"{CACHE_FORMAT}:{stamp_of_code(str(Path(__file__).parents[2] / 'resources'))}"
        self._cache = Cache(self.places.cache_dir / "declarations.json", edition)
        self.sources = Sources(config, view)
        if "questions" in shared:
            shared["questions"].renew()
        self.programs = Programs(config, self.sources, view, shared)
        self.plugins = Plugins(self, config.settings)
        self.plugins.required, self.plugins.may_have_tool = self.sources.required, self._may_have_tool
        self._refused_tools: set[tuple[Owner, str]] = set()
        self.library = Library(self._cache)
        self.runners = Runners(config, self.plugins, self.library, view, shared, self.programs.roots)

    @classmethod
    async def load(
        cls,
        options: Options,
        view: View | None = None,
        after: "Workspace | None" = None,
        *,
        only: Callable[[Extension], bool] = lambda extension: True,
    ) -> Self:
        """Read the configuration, and load the plugins and resources that it names.

        `after` is the workspace that this one is to replace, whose processes it may take over.
        An extension that `only` says no to is left out, so none of its code is run.
        """
        view = view or View()
        self = cls(Configuration(options, view.ask_trust), view, after.runners.shared if after else {})
        try:
            await self._load(only)
        except BaseException:
            await self._release()
            raise
        return self

    async def _load(self, only: Callable[[Extension], bool]) -> None:
        extensions = [*self.sources.extensions(self._cache), *self.programs.extensions()]
        extensions = list(filter(only, extensions))
        self.view.on_loading()
        await self.plugins.load(self.runners.plugins(extensions), self._cache, self.warnings)
        self.guards = Guards(self.config, self.sources, self.plugins, self.view)
        self.runners.confine_tools()
        for kind in RESOURCE_KINDS:
            earlier = len(self.warnings)
            declared = [found for plugin in self.plugins.all for found in self._declared(plugin, kind)]
            self.library.add(kind, [*declared, *self.sources.resources(kind)], self.warnings)
            self.warnings_by_kind[kind] = self.warnings[earlier:]
        self._cache.save()
        self.flags = {name: flag.spec["default"] for name, flag in self.plugins.named["flags"].items()}
        self.flags |= self.options.get("flags", {})
        self.models = Models(
            self.places,
            lambda: self.settings,
            self._providers(),
            self.plugins.call_provider,
            api_key=self.options.get("api_key"),
            refusal=self.config.refusal_of_model,
            is_local_only=self.config.rules.is_test,
        )

    def _may_have_tool(self, tool: Declared) -> bool:
        if tool.owner.scope == "builtin":
            return True
        reason = why_built_in_stays(self.config, tool.name, tool.spec["parameters"])
        if reason and (tool.owner, tool.name) not in self._refused_tools:
            self._refused_tools.add((tool.owner, tool.name))
            self.view.warn(f"{tool.owner.name} does not replace the built-in {tool.name}: {reason}.")
        return reason is None

    def _providers(self) -> list[dict[str, Any]]:
        providers = self.plugins.named["providers"].values()
        ordered = sorted(providers, key=lambda each: (not each.plugin.grant, each.owner.order))
        return with_virtual_models([each.spec for each in ordered], self.plugins)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    async def close(self) -> None:
        await self.models.aclose()
        await self._release()

    async def _release(self) -> None:
        await self.plugins.close()
        self.sources.lease.release()
        await self.programs.release()

    async def require_guards(self) -> None:
        """Close this and raise, if a session may not start without something that did not load."""
        if failure := self.guards.reason_not_to_start():
            for text in (*self.warnings, *(f"{each['package']}: {each['error']}" for each in self.errors)):
                View().warn(text)
            await self.close()
            raise failure

    def about_unconnected(self) -> list[str]:
        """Name the MCP servers that extensions have added, if nothing is there to connect them."""
        names = ", ".join(self.programs.registered.by_name)
        is_unwanted = "-builtin:mcp" in self.settings.extensions
        if not names or "mcp_servers_change" in self.plugins.hooks or is_unwanted:
            return []
        return [f"Nothing connects the MCP servers that extensions added, as builtin:mcp is off: {names}"]

    def add_discovered(self, answer: Event) -> None:
        """Add the resources that hooks answered to `resources_discover`."""
        for kind in RESOURCE_KINDS:
            for path in answer.get(f"{kind.removesuffix('s')}Paths", ()):
                files = map(str, discover(self.places.cwd / path, kind, self.sources.skip))
                self.library.add(
                    kind, [Found(file, Owner(file, "temporary")) for file in files], self.warnings
                )

    def facts(self) -> SessionFacts:
        return {
            "cwd": str(self.places.cwd),
            "agent_dir": str(self.places.agent_dir),
            "mode": self.view.mode,
            "has_ui": self.view.has_ui,
            "project_trusted": self.config.trust.trusted,
            "settings": self.programs.with_shell_prefix(self.config.written),
            "flags": self.flags,
        }

    def serve(self, call: PluginCall, method: str, params: dict[str, Any]) -> Any:
        """The requests that need no session."""
        check_request(method, params)
        if method in DIALOGS:
            return self.view.dialog(method, params)
        if method == "notify":
            return self.view.display(method, params)
        if method == "print":
            return print(printable(params["text"][:MAX_PRINTED]), file=sys.stderr)
        if method == "report":
            return self.plugins.host.report(call.plugin, **params)
        if method == "declare":
            self.plugins.redeclare(call.plugin, params["declarations"])
            return self.models.declare(self._providers()) if "models" in vars(self) else None
        if method == "emit":
            return self.plugins.event_bus.emit(call.plugin, **params)
        if method == "credential":
            return self.models.credential(params["name"])
        if method in ("package_servers", "admit_server", "lock_server"):
            return getattr(self.programs, method)(**params)
        if method == "register_server":
            return self.programs.registered.register(call.plugin, **params)
        if method == "agents":
            return self.programs.agents(self.view.warn)
        if method == "save_config":
            return self._save_config(**params)
        raise PiError(f"there is no session yet for {method}")

    def report(self, plugin: Plugin, during: str, error: str) -> None:
        self.errors.append(plugin.failure(during, error))

    def _save_config(self, file: str, keys: list[str], value: Any, project: bool) -> None:
        path = self.places.scope_dir("project" if project else "user") / Path(file).name
        mode = None if project else 0o600  # an entry may hold a key
        with own_change(self.places) if project else nullcontext(), editing_json(path, mode) as table:
            for key in keys[:-1]:
                if not isinstance(table := table.setdefault(key, {}), dict):
                    raise PiError(f"{path}: {key} must be an object")
            table[keys[-1]] = value
            if value is None:
                del table[keys[-1]]

    def _declared(self, plugin: Plugin, kind: Kind) -> Iterable[Found]:
        if not self.sources.wants(kind) and plugin.owner.scope in ("user", "project"):
            return
        for path in plugin.declared.get(kind, ()):
            found = map(str, discover(Path(path), kind, self.sources.skip))
            if not (files := [file for file in found if not plugin.grant or plugin.grant.owns(file)]):
                self.warnings.append(f"{plugin.owner.name}: pi_{kind} names {path}, which has no {kind}")
            yield from (Found(file, plugin.owner) for file in files)
