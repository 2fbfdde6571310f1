"""The commands that examine a supply chain: audit and sbom."""

import os
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from pi_common.analysis.behaviour import Behaviour
from pi_common.analysis.wording import CAVEAT, in_lines
from pi_common.severity import SEVERITIES
from pi_host.agent.workspace.unmanaged import unmanaged
from pi_host.cli.output import note, result, result_json, warn
from pi_host.cli.packages.options import (
    columns,
    json_option,
    local_option,
    open_manager,
    source_options,
)
from pi_host.config.places import Places
from pi_host.packages.manager import Manager
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.locked import read_all_locked
from pi_host.packages.scopes.servers import servers_of
from pi_host.security.audit.findings import KINDS, Finding, sarif
from pi_host.security.gate.grants import briefly
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from pi_host.packages.elsewhere.items import Item
    from pi_host.packages.report.audit import Audited

_FAIL_ON = (*SEVERITIES, *KINDS, "never")


def _fail_on(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    words = [word.strip().lower() for value in values for word in value.split(",")]
    return [click.Choice(_FAIL_ON).convert(word, parameter, context) for word in words]


@click.command("audit")
@click.option("--osv", multiple=True, metavar="URL|DIR", help="An OSV service, or a folder of OSV records.")
@click.option(
    "--fail-on",
    multiple=True,
    default=["medium"],
    callback=_fail_on,
    show_default=True,
    metavar="WHAT",
    help=f"Exit 1 at this severity or above, or for this kind: {', '.join(_FAIL_ON)}.",
)
@click.option("--sarif", "as_sarif", is_flag=True, help="Print the findings as SARIF.")
@local_option
@json_option
@source_options
def audit_command(
    osv: tuple[str, ...], fail_on: list[str], as_sarif: bool, local: bool, as_json: bool, **flags: Any
) -> None:
    """Report who made each package, what it does, what it may touch and what is wrong with it.

    It also reads the skills, commands, agents, MCP servers, hooks and plugins in other agents' folders.
    """
    from pi_host.packages.elsewhere.audit import audit_elsewhere
    from pi_host.packages.elsewhere.describing import row_of_item
    from pi_host.packages.elsewhere.gathering import find_elsewhere
    from pi_host.packages.elsewhere.items import sites_of
    from pi_host.packages.report.audit import audit_scope
    from pi_host.packages.report.osv_service import PUBLIC_SERVICE, OsvService
    from pi_host.packages.report.recall import services
    from pi_host.resources.instructions import NAMES as INSTRUCTION_NAMES
    from pi_host.security.audit.advisory_answers import Service

    packages: list[dict[str, Any]] = []
    findings: list[Finding] = []
    read: list[tuple[Audited, Rules]] = []
    with open_manager(**flags) as manager:
        places = manager.places
        fetcher = manager.fetcher(manager.user)
        advisories = services(fetcher, osv)
        if all(service.standing == "source" for service in advisories):  # a mirror knows only its own
            advisories.append(Service(OsvService(PUBLIC_SERVICE, fetcher), "deciding", is_default=True))
        for locked in (each for scope in manager.scopes_for(local) for each in read_all_locked(scope)):
            fetcher, rules = manager.fetcher(locked.scope), manager.rules_at_start(locked.scope)
            audited, found = audit_scope(locked, fetcher, rules, advisories, only_adds=bool(osv))
            packages += [package.summary() for package in audited]
            findings += found
            read += [(package, rules) for package in audited if package.top]
        findings += _scanners_findings(manager, read)
        for scope in manager.scopes_for(local):
            findings += [
                Finding("unmanaged", each.name, f"{each.what}, which no lock holds", file=scope.settings_path)
                for each in unmanaged(scope)
            ]
        users_rules = manager.rulebook.for_user if local else manager.session_rules
        elsewhere = find_elsewhere(manager.scopes_for(local), users_rules, INSTRUCTION_NAMES)
        beside = audit_elsewhere(elsewhere, manager.fetcher, advisories)
    reported = {
        (each.file, each.line, each.id) for each in findings if each.evidence
    }  # as our own loose files
    findings += [each for each in beside.findings if (each.file, each.line, each.id) not in reported]
    if withheld := sorted({package["name"] for package in packages if package["withheld"]} | beside.withheld):
        note(
            "Not checked with the public OSV service, as their names are private or may be: "
            f"{', '.join(withheld)}. "
            "To check them, name a service with --osv, or under `advisories` in your settings."
        )
    if unread := sorted(_place(file, places.cwd) for file in beside.unread):
        more = f" and {len(unread) - 3} more, which --json lists" if unread[3:] else ""
        note(f"Native code, other languages and the like are not fully read: {', '.join(unread[:3])}{more}.")
    findings.sort(key=lambda finding: -SEVERITIES.index(finding.severity))
    if as_sarif:
        result_json(sarif(findings, sites_of(manager.project)[0].top))
    elif as_json:
        result_json(
            {
                "packages": packages,
                "unmanaged": list(map(row_of_item, elsewhere.items)),
                "unread": sorted(map(str, beside.unread)),
                "findings": [asdict(f) | {"file": str(f.file)} for f in findings],
            }
        )
    else:
        _print_packages(packages)
        _print_elsewhere(elsewhere.items)
        _print_findings(findings, {each for each in beside.findings if each.kind == "unmanaged"}, places.cwd)
    click.get_current_context().exit(any(finding.fails(fail_on) for finding in findings))


def _scanners_findings(manager: Manager, read: Sequence[tuple["Audited", Rules]]) -> Iterator[Finding]:
    """Ask the user's scanners about each package that has been read, which comes with its scope's rules."""
    from pi_host.agent.workspace.scanners.scan import scan
    from pi_host.agent.workspace.scanners.values import Target
    from pi_host.packages.report.suspicions import as_finding

    targets = [Target.of(package.pin, package.top) for package, _ in read if package.top]
    results = scan(manager.places, manager.rulebook.for_user, targets)
    for (package, rules), scanned in zip(read, results, strict=True):
        yield from (Finding("unchecked", package.pin.name, failure) for failure in scanned.failures)
        for found in scanned.suspicions:
            yield as_finding(rules.with_acceptance(found, package.digest), package.pin.name, package.top)


def _print_packages(packages: list[dict[str, Any]]) -> None:
    keys = ["name", "version", "scope", "level", "signer", "access"]
    listed = [each for each in packages if not (each["library"] and each["purl"].startswith("pkg:npm/"))]
    if listed:
        brief = [each | {"access": briefly(each["access"] or "")} for each in listed]
        heading, *lines = columns(
            [keys, *([package[key] or "-" for key in keys] for package in brief)]
        ).split("\n")
        result(heading)
        for line, package in zip(lines, listed, strict=True):
            seen = in_lines(Behaviour.from_table(package | {"findings": [], "scripts": []}))
            result("\n    ".join([line, *([] if package["library"] else seen)]))
        if listed != packages:
            result(f"and {len(packages) - len(listed)} npm libraries, which --json lists")
        result(CAVEAT)
        for scope, flag in (("user", []), ("project", ["-l"])):
            open_ = [each for each in listed if each["scope"] == scope and each["access"] == "full access"]
            targets = [f"mcp:{e['server']}" if e["server"] else e["name"] for e in open_ if not e["library"]]
            if targets:
                result(f"To give less than full access: {shlex.join(['pi', 'confine', *flag, *targets])}")
        result("")


def _print_elsewhere(items: Sequence["Item"]) -> None:
    from pi_host.packages.elsewhere.describing import in_brief

    if items:
        result("In other agents' folders, and in no lock. Nothing here keeps those agents from loading them:")
        result(indent(columns(in_brief(items)), "  "))
        result("")


def _summed_up(findings: Sequence[Finding], many: Collection[Finding]) -> Iterator[Finding]:
    """Make one finding of those that say the same: of a dead source, or among `many`."""
    groups: dict[object, list[Finding]] = {}
    for number, each in enumerate(findings):
        is_alike = each.kind == "unchecked" or each in many
        groups.setdefault((each.kind, each.severity, each.message) if is_alike else number, []).append(each)
    for first, *rest in groups.values():
        others = len(rest) if first.kind == "unmanaged" else len({e.package for e in rest} - {first.package})
        yield replace(first, package=f"{first.package} and {others} more") if others else first


def _print_findings(findings: Sequence[Finding], many: Collection[Finding], cwd: Path) -> None:
    rows = []
    for finding in _summed_up(findings, many):
        file = finding.file if finding.file and finding.file.name != "pi.lock" else None
        name = finding.path or (file and _place(file, cwd))
        place = f" ({name}{f':{finding.line}' if finding.line else ''})" if name else ""
        place += f" [{finding.id}]" if finding.evidence else ""
        rows.append([finding.severity, finding.kind, finding.package, finding.message + place])
        rows += [["", "", "", text] for text in (finding.evidence, finding.accepted) if text]
    result(columns(rows) if rows else "No findings.")


def _place(file: Path, cwd: Path) -> str:
    return os.path.relpath(file, cwd) if file.is_relative_to(cwd) else str(file)


@click.command("sbom")
@local_option
@click.option("--json", is_flag=True, expose_value=False, help="The only format, so this changes nothing.")
def sbom_command(local: bool) -> None:
    """Print the locks, and what other agents have beside them, as a CycloneDX bill of materials."""
    from pi_host.packages.elsewhere.components import components_of
    from pi_host.packages.elsewhere.gathering import find_elsewhere
    from pi_host.packages.report.sbom import bill_of_materials

    places = Places.find()
    files = [scope for scope in ScopeFiles.both(places) if scope.name == "project" or not local]
    scopes = [locked for scope in files for locked in read_all_locked(scope)]
    for scope in files:
        with suppress(PiError):
            for name in sorted(
                {e.name for e in servers_of(scope)} - {e.server for e in scopes if e.scope == scope}
            ):
                warn(f"the MCP server {name} is left out, because it is not in the lock. `pi list` says why.")
    for item in (item for locked in scopes for item in locked.unlocked()):
        warn(f"{item.spec} is left out, because it is not in the lock. Run `pi install`.")
    elsewhere = find_elsewhere(files, Rulebook(places).none)
    for problem in elsewhere.problems:
        warn(problem.message)
    result_json(bill_of_materials(places.cwd.name or "project", scopes, components_of(elsewhere.items)))
