"""Keeping the secrets of the servers that `pi import -l` brings in out of the project's `mcp.json`."""

from pi_host.builtin.mcp.kept_secrets import KeptSecrets
from pi_host.builtin.mcp.placeholders import without_secrets
from pi_host.cli.output import note, warn
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.servers import servers_of
from pi_host.packages.sources.other_agents import SetUp


class ImportedSecrets:
    """Making one for a project puts placeholders in `found.servers`. The user's own file needs none."""

    def __init__(self, found: SetUp, scope: ScopeFiles) -> None:
        self._found, self._scope = found, scope
        self._kept = KeptSecrets(scope.places.agent_dir, scope.places.cwd)
        self._values: dict[str, dict[str, str]] = {}
        if scope.name != "project":
            return
        had = {entry.name: entry.fields for entry in servers_of(scope)}
        for name, fields in list(found.servers.items()):
            found.servers[name], values = without_secrets(name, fields, is_private=name in found.private)
            if values:
                self._values[name] = values
            if values and had.get(name) == fields:
                warn(
                    f"{scope.folder / 'mcp.json'} holds what may be secrets of the MCP server {name}. Run "
                    f"`pi mcp remove -l {name}` and import again. If that file was shared, replace them."
                )

    def keep(self, *, dry_run: bool) -> None:
        """Save the secrets of each server that the project now has as it was found, new or not."""
        present = {entry.name: entry.fields for entry in servers_of(self._scope)} if self._values else {}
        for name, values in self._values.items():
            if dry_run and name not in present:
                note(self._kept.explain(name, values))
            elif not dry_run and present.get(name) == self._found.servers[name]:
                self._kept.keep(name, present[name], values)
                note(self._kept.explain(name, values))
