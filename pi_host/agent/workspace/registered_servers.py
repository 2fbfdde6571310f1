"""MCP servers that extensions add while they run. Each passes the gate as if its package had listed it."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pi_host.plugins.plugin import Plugin
from pi_sdk import PiError

if TYPE_CHECKING:
    from pi_host.packages.load.admission import Admission
    from pi_host.packages.load.package import InstalledPackage

MAX_SERVERS = 64


class RegisteredServers:
    def __init__(self) -> None:
        self.by_name: dict[str, tuple[Plugin, dict[str, Any]]] = {}

    def register(self, plugin: Plugin, name: str, entry: dict[str, Any] | None) -> None:
        """Add or replace a server of a plugin's, or with None remove it."""
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise PiError("an MCP server's name may hold only letters, digits, _ and -")
        owner = self.by_name.get(name, (plugin,))[0]
        if owner is not plugin:
            raise PiError(f"{owner.owner.name} already has an MCP server named {name}")
        if entry is None:
            self.by_name.pop(name, None)
        elif name in self.by_name or len(self.by_name) < MAX_SERVERS:
            self.by_name[name] = plugin, entry
        else:
            raise PiError(f"extensions can add at most {MAX_SERVERS} MCP servers")

    def for_extensions(self) -> list[dict[str, Any]]:
        """List those that another extension may connect. It would run a confined package's unconfined."""
        return [
            {"name": name, "config": entry, "extensionPath": plugin.extension.target}
            for name, (plugin, entry) in self.by_name.items()
            if not plugin.grant
        ]

    def entry(self, name: str, admission: "Admission") -> dict[str, Any]:
        """Return a server's entry, with only those variables filled in that its package may see."""
        own = self._as_packages(name, admission)
        return own.package_servers()[name] if own else self.by_name[name][1]

    def admit(self, name: str, entry: dict[str, Any], admission: "Admission") -> dict[str, Any]:
        """Put a server to the gate. That of a loose file counts as one that the user listed."""
        if own := self._as_packages(name, admission):
            return own.admit(name, "", entry)
        return admission.admit(name, str(admission.places.agent_dir / "mcp.json"), entry)

    def _as_packages(self, name: str, admission: "Admission") -> "Admission | None":
        """Return an admission in which this is the only server, and belongs to its extension's package."""
        plugin, entry = self.by_name[name]
        packages = [
            replace(
                each,
                parts={
                    "plugin": None,
                    **each.parts,
                    "servers": {name: entry} if _brings(each, plugin) else {},
                },
            )
            for each in admission.packages
        ]
        if any(each.parts["servers"] for each in packages):
            return replace(admission, packages=packages)
        if plugin.grant:
            raise PiError(f"{plugin.owner.name} is confined and in no package, so it can have no MCP server")
        return None


def _brings(package: "InstalledPackage", plugin: Plugin) -> bool:
    owner = plugin.owner
    return owner.is_package and (package.name, package.scope) == (owner.name, owner.scope)
