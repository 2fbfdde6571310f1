"""Where each extension runs: in this process, in a worker under its permissions, or in the tools' sandbox."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pi_common.permissions import Permissions
from pi_host.agent.view import View
from pi_host.agent.workspace.configuration import Configuration
from pi_host.plugins.extension import Broken, Extension, Runner
from pi_host.plugins.manager import Declared, Plugins
from pi_host.plugins.plugin import Plugin, PluginCall
from pi_host.plugins.runtime import Placement, runtime_of
from pi_host.plugins.shapes import is_texts
from pi_host.plugins.workers.head_start import note_needs
from pi_host.resources.library import Library
from pi_sdk import PiError

if TYPE_CHECKING:
    from pi_host.plugins.workers.process import WorkerSettings

TOOLS = "builtin:tools"
START_SECONDS = 300
OPENING_EVENTS = (
    "session_start",
    "resources_discover",
    "input",
    "before_agent_start",
    "agent_start",
    "turn_start",
    "context",
)


class NoSandbox(PiError):
    """The sandbox that was asked for cannot be had on this machine."""


class Runners:
    """Makes a workspace's plugins, and decides for each where and how confined its code runs."""

    def __init__(
        self,
        config: Configuration,
        plugins: Plugins,
        library: Library,
        view: View,
        shared: dict[str, Any],
        plugin_roots: Callable[[], list[str]],
    ) -> None:
        self._plugin_roots = plugin_roots
        self._config, self._plugins, self._library, self._view = config, plugins, library, view
        self._sandbox, self.shared = config.settings.sandbox, shared
        self.is_sandboxed = self._sandbox.enabled
        self._stand_ins: dict[Plugin, Plugin] = {}
        self._node_checks: dict[object, Any] = {}
        self._all: Sequence[Extension] = ()

    def plugins(self, extensions: Sequence[Extension]) -> list[Plugin]:
        """Make a plugin of each of the workspace's extensions. No code runs yet."""
        self._all = extensions
        return list(map(self.plugin, extensions))

    def plugin(self, extension: Extension) -> Plugin:
        """Make a plugin of one extension, with the checks of its permissions if it is confined."""
        if extension.permissions is None:
            return Plugin(extension, self._runner)
        from pi_host.agent.workspace.asking import allowance_of, questions_for
        from pi_host.plugins.workers.checks import PermissionChecks

        config = self._config
        checks = PermissionChecks(
            extension,
            config.places,
            lambda: config.options.get("flags", {}),
            allowance=allowance_of(extension, config.places, questions_for(self._view, self.shared)),
            warn=self._view.warn,
        )
        if extension.runtime == "node":  # a package's extensions share one process
            checks = self._node_checks.setdefault((extension.owner, extension.root), checks)
        return Plugin(extension, self._runner, checks)

    def confine_tools(self) -> None:
        """Under --sandbox, move the built-in tools into a worker that reaches only the workspace."""
        if not self.is_sandboxed:
            return
        self.backend()
        permissions = Permissions(
            filesystem=("workspace", *self._sandbox.paths),
            network=tuple(self._sandbox.allow_hosts),
            credentials=tuple(self._sandbox.env),
            process=True,
        )
        plugins = self._plugins
        for plugin in [each for each in plugins.all if each.owner.name == TOOLS]:
            plugins.all.append(confined := self.plugin(replace(plugin.extension, permissions=permissions)))
            tools = plugins.named["tools"]
            tools |= {
                name: tool._replace(plugin=confined) for name, tool in tools.items() if tool.plugin is plugin
            }

    def wake_first_listeners(self) -> None:
        """Start, side by side, each confined worker that must answer before the model is first asked."""
        hooks = self._plugins.hooks
        listeners = [plugin for event in OPENING_EVENTS for plugin, _ in hooks.get(event, ()) if plugin.grant]
        for plugin in listeners:
            plugin.runner.wake()
        note_needs(self._config.places.agent_dir, {plugin.extension.runtime for plugin in listeners})

    async def start_sandbox(self) -> None:
        """Start the tools' worker now, not at the first call, to learn whether it can be."""
        for plugin in self._plugins.all:
            if plugin.grant and plugin.owner.name == TOOLS:
                try:
                    await PluginCall(plugin, self._plugins.host, START_SECONDS).load()
                except PiError as error:
                    raise NoSandbox(f"the sandbox did not start: {error}") from None

    def backend(self) -> str:
        """Return the name of the tools' sandbox. One that cannot be had is an error, never a weaker one."""
        from pi_host.security import sandbox

        name: str | None = self._sandbox.backend or sandbox.enforcer()
        if name is None:
            raise NoSandbox(f"--sandbox is not enforced here: {sandbox.why_not_enforced()}")
        offered = self._plugins.named["sandboxes"]
        name = next((each.name for each in offered.values() if name in each.spec.get("also", ())), name)
        if name not in offered and not sandbox.works(name):
            raise NoSandbox(f"the sandbox back end {name} is not installed, or does not work here")
        return name

    def for_caller(self, tool: Declared, caller: Plugin) -> Declared | None:
        """Return a tool as an extension may call it, or None if it may not.

        A confined one may call its own tools, and the built-in ones inside its own permissions.
        """
        if not caller.grant or tool.plugin is caller:
            return tool
        if tool.owner.name != TOOLS or self.is_sandboxed:
            return None
        if caller not in self._stand_ins:
            extension = replace(
                caller.extension, target=tool.plugin.extension.target, import_paths={}, runtime="python"
            )
            self._stand_ins[caller] = self.plugin(extension)
            self._plugins.all.append(self._stand_ins[caller])
        return tool._replace(plugin=self._stand_ins[caller])

    def _runner(self, plugin: Plugin) -> Runner:
        extension, plugins = plugin.extension, self._plugins
        placement = Placement(
            self._config.places,
            self._all,
            partial(self._in_worker, plugin) if plugin.grant else partial(self._apart, extension),
            self.shared,
            lambda: PluginCall(plugin, plugins.host, None),
            lambda: plugins.host.facts(),
            plugin.grant and plugin.grant.allowance,
        )
        return runtime_of(extension).runner(extension, placement)

    def _apart(self, extension: Extension) -> Runner:
        from pi_host.plugins.workers.runner import worker_with_full_access

        return worker_with_full_access(extension, self._config.places, self._view.inform)

    def _in_worker(self, plugin: Plugin) -> Runner:
        from pi_host.plugins.workers.runner import WorkerRunner

        settings = confining_settings(self._config, self._view, self._all)
        if plugin.owner.name == TOOLS:
            skills = [
                os.path.dirname(each.path) if each.path.endswith("SKILL.md") else each.path
                for each in self._library.named["skills"].values()
            ] + self._plugin_roots()
            settings = replace(settings, mechanism=self.backend(), memory_mb=0, readable=skills)
            if backend := self._plugins.named["sandboxes"].get(self.backend()):
                settings = replace(settings, mechanism=None, backend=partial(self._command_of, backend))
        assert plugin.grant
        return WorkerRunner(plugin.extension, settings, plugin.grant)

    async def _command_of(self, backend: Declared, request: dict[str, Any]) -> list[str]:
        command = await PluginCall(backend.plugin, self._plugins.host, None).call(
            "sandboxes", backend.name, request
        )
        if not command or not is_texts(command):
            raise Broken(f"the sandbox back end {backend.name} gave no command")
        return list(command)


def confining_settings(config: Configuration, view: View, code: Sequence[Extension]) -> "WorkerSettings":
    """Return how a confined extension's worker is started. It cannot change the extensions in `code`."""
    from pi_host.plugins.workers.process import WorkerSettings
    from pi_host.security.sandbox import LIMITS_MEMORY, enforcer

    guarded = [each.root or each.target for each in code if each.root or each.is_file]
    return WorkerSettings(
        config.places,
        config.network,
        view.inform,
        mechanism=enforcer(),
        guarded=[path for path in guarded if path != str(config.places.cwd)],
        memory_mb=config.settings.worker_memory_mb if LIMITS_MEMORY else 0,
    )
