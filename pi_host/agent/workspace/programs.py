"""A workspace's MCP servers and other agents' plugins. With none, nothing more is imported."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pi_host.agent.view import View
from pi_host.agent.workspace.configuration import Configuration
from pi_host.agent.workspace.registered_servers import RegisteredServers
from pi_host.agent.workspace.sources import Sources
from pi_host.config.owners import Owner
from pi_host.packages.store.leases import StoreLease
from pi_host.plugins.extension import Extension

if TYPE_CHECKING:
    from pi_host.agent.workspace.plugin_parts import PluginParts
    from pi_host.packages.load.admission import Admission
    from pi_host.security.sandbox.commands import Oversight


class Programs:
    """The parts of a workspace that are commands: MCP servers, and other agents' hooks."""

    def __init__(self, config: Configuration, sources: Sources, view: View, shared: dict[str, Any]) -> None:
        self._config, self._sources, self._view, self._shared = config, sources, view, shared
        self._oversight: Oversight | None = None
        self._leases: list[StoreLease] = []
        self._plugins: list[PluginParts] = []
        self.registered = RegisteredServers()

    def extensions(self) -> Iterator[Extension]:
        """Yield an extension for each plugin of another agent's: the host's own code, which runs its
        commands.
        """
        for package in self._sources.packages_for("extensions"):
            if any(package.parts.get(kind) for kind in ("hooks", "shell_lines", "agents", "context")):
                from pi_host.agent.workspace.plugin_parts import PluginParts

                parts = PluginParts(
                    package,
                    self._admission.commands_of(package),
                    self._admission.plugin_servers(),
                    is_required=package.name in self._sources.required,
                )
                self._plugins.append(parts)
                owner = Owner(package.name, package.scope, True)
                yield Extension(
                    owner, f"<{package.name}>", "", root=str(package.root), plugin=parts.as_plugin()
                )

    def agents(self, skip: Callable[[str], object]) -> list[dict[str, Any]]:
        """List the agents that plugins define. `skip` is told of each that cannot be read."""
        return [agent for parts in self._plugins for agent in parts.agents(skip)]

    def with_shell_prefix(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the settings with the shell lines that hooks have set up, before the user's own prefix."""
        if not (lines := [line for parts in self._plugins for line in parts.hooks.shell_setup.values()]):
            return settings
        return settings | {
            "shellCommandPrefix": "\n".join([*lines, settings.get("shellCommandPrefix") or ""])
        }

    def roots(self) -> list[str]:
        """List the folders of other agents' plugins, whose scripts the model is told to run."""
        roots = (each.root for each in self._sources.packages if each.parts.get("plugin"))
        return [str(root) for root in roots if not self._config.places.cwd.is_relative_to(root)]

    def package_servers(self) -> dict[str, dict[str, Any]]:
        """Return the entries of the MCP servers that packages bring or extensions have added, by name."""
        added = {name: self.registered.entry(name, self._admission) for name in self.registered.by_name}
        return added | self._listed_servers()

    def _listed_servers(self) -> dict[str, dict[str, Any]]:
        has_some = any(package.parts.get("servers") for package in self._sources.packages)
        return self._admission.package_servers() if has_some else {}

    def admit_server(self, name: str, file: str, entry: dict[str, Any]) -> dict[str, Any]:
        """Put an MCP server to the gate, and return how to start it. Raises if it may not run."""
        if not file and name in self.registered.by_name and name not in self._listed_servers():
            return self.registered.admit(name, entry, self._admission)
        return self._admission.admit(name, file, entry)

    def lock_server(self, name: str, project: bool, offline: bool, proposal: str | None = None) -> list[str]:
        """Lock and install what one entry of `mcp.json` would fetch, and return what to tell the user."""
        from pi_host.packages.unattended import lock_server

        return lock_server(self._config.places, name, project=project, offline=offline, proposal=proposal)

    async def release(self) -> None:
        """End the confined servers that still run, and let the store prune their code."""
        if self._oversight:
            await self._oversight.close()
        while self._leases:
            self._leases.pop().release()

    @cached_property
    def _admission(self) -> Admission:
        from pi_host.agent.workspace.asking import questions_for
        from pi_host.packages.load.admission import Admission
        from pi_host.security.sandbox.commands import Oversight

        config = self._config
        self._oversight = Oversight(config.places, config.network, self._view.warn)
        return Admission(
            config.places,
            self._sources.packages,
            config.rules,
            self._oversight,
            self._leases,
            questions_for(self._view, self._shared),
        )
