"""`pi doctor`: what is here, what is wrong, and the remedy. It loads installed packages as a start would."""

import platform
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.metadata import version
from typing import NoReturn

import click

from pi_host.agent.models.registry import Models
from pi_host.agent.workspace.configuration import Configuration
from pi_host.agent.workspace.survey import Survey, survey_loading
from pi_host.agent.workspace.trial import try_loading
from pi_host.agent.workspace.unmanaged import unmanaged
from pi_host.builtin.providers import pi_providers
from pi_host.cli.output import result, result_json
from pi_host.cli.packages.options import columns, json_option
from pi_host.config.places import Places
from pi_host.config.settings import Settings
from pi_host.packages.load.installed import Loadable, installed_packages
from pi_host.packages.node.program import require_node
from pi_host.packages.required import remedy_for_required
from pi_host.packages.scopes.beside_pi import in_pis_way
from pi_host.packages.scopes.entries import read_entries
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.plugins.runtime import runtime_for
from pi_host.security import sandbox
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.gate.rules import Rules
from pi_host.security.programs import find_program
from pi_host.security.sandbox.proof.wording import as_error, findings
from pi_host.security.sandbox.proof_record import proof_of
from pi_host.security.trust.decisions import standing_trust
from pi_sdk.errors import PiError
from pi_sdk.files import read_jsonc


class Doctor:
    """Each check says what it found, or raises what is wrong."""

    def __init__(self, places: Places) -> None:
        self._places = places

    def host(self) -> str:
        return f"pi-host {version('pi-host')}, Python {platform.python_version()}, {self._places.agent_dir}"

    def settings(self) -> str:
        return Configuration({}).trust.notice or "they can be read"

    def policy(self) -> str:
        if self._rules.mistake:
            raise self._rules.mistake
        return ", ".join(str(file.path) for file in self._rules.files) or "none"

    def packages(self) -> str:
        packages, warnings = self._loadable.packages, self._loadable.warnings
        problems = warnings or [*self._survey.warnings, *self._refusals()]
        failures, remarks = try_loading() if packages else ([], [])
        problems = [*problems, *failures]
        if problems:
            raise PiError("\n".join(problems))
        for name, path in self._rules.required.items():
            if name not in {package.name for package in packages}:
                remedy = remedy_for_required(name, self._rules.places, self._rules)
                raise PiError(f"{path} requires the package {name}.", remedy)
        confined = sum(package.run == "isolated" for package in packages)
        loose = (
            f"; in no lock: {len(self._loose)} more, which `pi list` shows and this did not try"
            if self._loose
            else ""
        )
        return "\n".join(
            [f"{len(packages)} load, {confined} of them confined{loose}", *remarks, *self._for_pi()]
        )

    def _for_pi(self) -> Iterator[str]:
        """Name the entries that Pi would fail on. To this program they are no fault."""
        specs = [
            spec
            for scope in ScopeFiles.both(self._places)
            if scope.name == "user" or self._rules.project_loads
            for spec in in_pis_way(read_entries(scope.entries(scope.state()), scope), scope)
        ]
        if specs:
            yield f"Pi cannot start with {', '.join(specs)} as written. `pi install` mends that."

    def keys(self) -> str:
        """None is revealed or tried. Having none is no fault: a machine may only install packages."""
        declared = {provider.name: provider.declaration() for provider in pi_providers()}
        written = read_jsonc(self._places.agent_dir / "models.json").get("providers")
        packages = self._loadable.packages
        has_code = self._loose or any(each.modules or each.resources.get("extensions") for each in packages)
        if has_code and isinstance(written, dict):  # any of them may be an extension's, which is not asked
            declared = {name: {"name": name} for name in written} | declared
        models = Models(self._places, Settings, list(declared.values()), _never_called)
        origins = {name: account.key_origin() for name, account in models.accounts.items()}
        unasked = (
            "\nExtensions were not asked for their providers: `pi auth status` asks." if has_code else ""
        )
        if ready := [f"{name} ({origin})" for name, origin in origins.items() if origin]:
            return f"{', '.join(ready)}; no model was tried{unasked}"
        remedy = models.nothing_set_up()
        return f"none, which is enough to manage packages but not to run the agent.\n{remedy}{unasked}"

    def sandbox(self) -> str:
        """The proof is made afresh, so a remedy that was applied counts from now on."""
        proof = proof_of(sandbox.MECHANISMS, afresh=True)
        if not proof.mechanism:
            raise as_error(proof)
        return "\n".join(findings(proof))

    def node(self) -> str:
        packages = self._loadable.packages
        files = [file for package in packages for file in package.resources.get("extensions", ())]
        files += [name for name in self._loose if "/" in name]
        try:
            return require_node()
        except PiError as error:
            if any(runtime_for(file) == "node" for file in files):
                raise
            return f"{error.message}. Nothing installed needs it"

    def git(self) -> str:
        return find_program("git")

    def _refusals(self) -> Iterator[str]:
        """Say what is set up and does not load."""
        for status in self._survey.everything:
            is_wanted = not (status.is_overridden or status.is_switched_off)
            if status.problem and is_wanted:
                kind = "the MCP server " if status.is_server else ""
                yield f"{kind}{status.name}: {status.problem}"

    @cached_property
    def _rules(self) -> Rules:
        return Rulebook(self._places).for_agent(standing_trust(self._places))

    @cached_property
    def _survey(self) -> Survey:
        return survey_loading(self._places, self._rules)

    @cached_property
    def _loadable(self) -> Loadable:
        return installed_packages(self._places, self._rules)

    @cached_property
    def _loose(self) -> list[str]:
        scopes = [
            each for each in ScopeFiles.both(self._places) if each.name == "user" or self._rules.project_loads
        ]
        return [each.name for scope in scopes for each in unmanaged(scope)]


@click.command("doctor")
@json_option
def doctor_command(as_json: bool) -> None:
    """Check the set-up, and say how to mend what is wrong. Exits 1 if anything is."""
    doctor = Doctor(Places.find())
    checks = [
        doctor.host,
        doctor.settings,
        doctor.policy,
        doctor.packages,
        doctor.keys,
        doctor.sandbox,
        doctor.node,
        doctor.git,
    ]
    rows = [{"check": check.__name__, **_outcome(check)} for check in checks]
    if as_json:
        result_json(rows)
    else:
        result(columns(list(_lines(rows))))
    click.get_current_context().exit(not all(row["ok"] for row in rows))


def _lines(rows: list[dict[str, object]]) -> Iterator[list[str]]:
    """One fault can fail several checks, and is told once."""
    told: dict[object, object] = {}
    for row in rows:
        check = row["check"] if row["ok"] else told.setdefault(row["found"], row["check"])
        first, *rest = str(row["found"] if check == row["check"] else f"as for {check}").splitlines()
        yield ["ok" if row["ok"] else "WRONG", str(row["check"]), first]
        yield from (["", "", line] for line in rest)


def _outcome(check: Callable[[], str]) -> dict[str, object]:
    try:
        return {"ok": True, "found": check()}
    except PiError as error:
        return {"ok": False, "found": str(error)}


def _never_called(provider: str, *call: object) -> NoReturn:
    raise PiError(f"`pi doctor` does not call {provider}")
