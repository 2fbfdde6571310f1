"""The rules and the packages of one folder, as they stand for another agent that works in it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from pi_host.agent.view import View
from pi_host.agent.workspace.asking import questions_for
from pi_host.agent.workspace.configuration import Configuration
from pi_host.config.places import Places, Scope
from pi_host.config.settings import merged, read_settings
from pi_host.packages.load.admission import Admission
from pi_host.packages.load.installed import Loadable, installed_packages
from pi_host.packages.load.package import InstalledPackage, servers_brought
from pi_host.packages.scopes.agreed import why_package_needs_trust, why_server_needs_trust
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.packages.store.leases import StoreLease
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.gate.rules import Rules
from pi_host.security.sandbox.commands import Oversight
from pi_host.security.trust.decisions import is_trust_withheld
from pi_host.serving.surroundings import restore_policy_variable
from pi_sdk.errors import PiError


class Setup(Configuration):
    """A session's configuration, with two differences.

    The project's restrictions hold whether or not it is trusted. And what the user installed for it may run
    without that trust, for as long as it is what they agreed to.
    """

    def __init__(self, folder: Path, *, is_for_users_hook: bool = False) -> None:
        """A user's own hook is spared an untrusted project's policy, which could confine it or stop it."""
        self._is_for_users_hook = is_for_users_hook
        restore_policy_variable(Places.find(folder))
        super().__init__({"cwd": folder, "no_context_files": True})
        self.project = ScopeFiles.of(self.places, "project")

    def loadable(self, scope: Scope) -> Loadable:
        """List the packages of one scope that pass the gate. No project can replace or filter the user's."""
        if scope == "user":
            return self._users
        found = self._both
        return found._replace(packages=[each for each in found.packages if each.scope == "project"])

    def users_server_names(self) -> set[str]:
        """Name the user's own servers, even those of a package that a policy keeps from loading."""
        packages = self._users.packages
        if self._users.held_back:
            packages = [*packages, *installed_packages(self.places, Rulebook(self.places).none).packages]
        listed = servers_of(ScopeFiles.of(self.places, "user"))
        return {*servers_brought(packages), *(entry.name for entry in listed)}

    def require_consent_to_server(self, entry: ServerEntry) -> None:
        """Raise unless trust or an install covers one of the project's servers."""
        if not self.trust.trusted:
            self._refuse_for(why_server_needs_trust(self.project, entry))

    def ready(self, package: InstalledPackage) -> InstalledPackage:
        """Return a package with its settings' values. Raises unless trust or an install covers it."""
        layers = list(self.scopes.values())
        if package.scope == "project" and not self.trust.trusted:
            self._refuse_for(why_package_needs_trust(self.project, package.id))
            layers.append(self._project_settings)
        written: dict[str, Any] = {}
        for layer in layers:
            written = merged(written, _config_of(package, layer))
        if not (package.settings or package.config or written):
            return package
        from pi_host.packages.load.configured import configured

        return configured(package, written, self.places, _config_of(package, self.scopes["user"]))

    @asynccontextmanager
    async def admitting(self, packages: list[InstalledPackage]) -> AsyncIterator[Admission]:
        """Give what starts servers and hooks, these packages' among them. Afterwards, end what still runs."""
        view = View()
        oversight = Oversight(self.places, self.network, view.warn)
        leases = [StoreLease(self.places, {key for package in packages for key in package.keys})]
        questions, others = questions_for(view, {}), [*self._users.packages, *self._both.packages]
        try:
            yield Admission(self.places, packages, self.rules, oversight, leases, questions, others)
        finally:
            await oversight.close()
            for lease in leases:
                lease.release()

    def tool_rules(self) -> dict[str, Any]:
        """Add the `toolPolicy` of a project that is not trusted. Another file's rules can only tighten."""
        own = None if self.trust.trusted else self._project_settings.get("toolPolicy")
        return super().tool_rules() | ({str(self.project.settings_path): own} if own else {})

    def _refuse_for(self, reason: str | None) -> None:
        if is_trust_withheld(self.places):
            reason = "you have refused that trust, or taken it back"
        if reason:
            raise PiError(
                f"{self.places.cwd} is not trusted, and {reason}",
                f"Review its .pi folder, and run `pi-host trust` in {self.places.cwd}.",
            )

    def _read_rules(self) -> Rules:
        rulebook = Rulebook(self.places)
        return (
            rulebook.for_session(self.trust)
            if self._is_for_users_hook
            else rulebook.for_other_agent(self.trust)
        )

    @cached_property
    def _project_settings(self) -> dict[str, Any]:
        return read_settings(self.project.settings_path, self.places.cache_dir)

    @cached_property
    def _users(self) -> Loadable:
        return installed_packages(self.places, self.rules._replace(project_loads=False))

    @cached_property
    def _both(self) -> Loadable:
        return installed_packages(self.places, self.rules)


def _config_of(package: InstalledPackage, settings: Mapping[str, Any]) -> dict[str, Any]:
    return (settings.get("packageConfig") or {}).get(package.name) or {}
