"""Everything that is set up to run here, each with the gate's answer. None of it is run to find that out."""

from dataclasses import dataclass, field
from pathlib import Path

from pi_common.layouts.interface import Contents
from pi_host.agent.workspace.unmanaged import Unmanaged, unmanaged
from pi_host.config.places import Places
from pi_host.packages.load.both_scopes import loadable, statuses_of_scopes
from pi_host.packages.load.installed import as_package
from pi_host.packages.load.package_config import settings_problems
from pi_host.packages.load.servers import server_status
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.scopes.candidates import loose_candidate
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.packages.store.marks import Watch
from pi_host.security.gate.decide import decide
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError

_UNTRUSTED = "this project is not trusted. Run `pi trust`."


@dataclass
class Survey:
    """The packages, servers and loose extensions of both scopes, the user's first."""

    packages: list[PackageStatus] = field(default_factory=list)
    servers: list[PackageStatus] = field(default_factory=list)  # those of the scopes' own mcp.json
    loose: list[PackageStatus] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # about files that could not be read

    @property
    def everything(self) -> list[PackageStatus]:
        """All three lists as one."""
        return [*self.packages, *self.servers, *self.loose]


def survey(places: Places, rulebook: Rulebook, rules: Rules) -> Survey:
    """Judge everything under a session's rules. An untrusted project's things are listed, as not loading."""
    found = survey_loading(places, rules)
    if rules.project_loads:
        return found
    try:
        project = survey_loading(places, rulebook.for_project, only="project")
    except PiError as error:
        project = Survey(warnings=[error.message])
    for status in project.everything:
        status.problem = status.problem or _UNTRUSTED
    return Survey(
        found.packages + project.packages,
        found.servers + project.servers,
        found.loose + project.loose,
        found.warnings + project.warnings,
    )


def survey_loading(places: Places, rules: Rules, only: str | None = None) -> Survey:
    """Judge the scopes that load under these rules, or only the one of them that is named."""
    statuses = statuses_of_scopes(places, rules, Watch())
    fields, _ = loadable(statuses)
    unset = settings_problems(map(as_package, fields), places, rules.project_loads)
    for status in statuses:
        status.problem = status.problem or unset.get(status.origin)
    found = Survey()
    for scope in ScopeFiles.both(places):
        if only not in (None, scope.name) or (scope.name == "project" and not rules.project_loads):
            continue
        for package in (each for each in statuses if each.scope == scope.name):
            _note_own_servers(package, scope, rules)
            found.packages.append(package)
        try:
            found.servers += [_server(scope, entry, rules) for entry in servers_of(scope)]
        except PiError as error:
            found.warnings.append(error.message)
        found.loose += [_loose(code, rules) for code in unmanaged(scope)]
    return found


def _note_own_servers(package: PackageStatus, scope: ScopeFiles, rules: Rules) -> None:
    limit = package.grant.enforced if package.grant else None
    for name, fields in package.facts.server_entries.items():
        server = server_status(scope, ServerEntry(name, fields, package.id), rules, limit)
        if server.problem:
            package.notes.append(f"its MCP server {name} does not start: {server.problem}")
        elif server.warning:
            package.notes.append(f"its MCP server {name} is {server.warning}")


def _server(scope: ScopeFiles, entry: ServerEntry, rules: Rules) -> PackageStatus:
    status = server_status(scope, entry, rules)
    status.facts = Contents()  # what its package holds for an agent does not load
    status.is_switched_off = not entry.is_enabled
    status.notes.append("an MCP server" if entry.is_enabled else "an MCP server, switched off")
    return status


def _loose(code: Unmanaged, rules: Rules) -> PackageStatus:
    name = Path(code.name).name
    decision = decide(loose_candidate(name, is_typescript=code.is_typescript), rules)
    status = PackageStatus(name, code.name, code.scope, code.name, remark=f"{code.what}, in no lock")
    status.grant = decision.grant
    status.problem = decision.refusal.message if decision.refusal else None
    return status
