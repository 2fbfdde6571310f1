"""The commands that examine a supply chain: audit, sbom and diff."""

import os
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from pi_common.analysis.behaviour import Behaviour
from pi_common.analysis.wording import CAVEAT, in_lines
from pi_common.severity import SEVERITIES
from pi_host.agent.workspace.unmanaged import unmanaged
from pi_host.cli.output import note, result, result_json, warn
from pi_host.cli.packages.options import (
    columns,
    complete_names,
    json_option,
    local_option,
    open_manager,
    source_options,
    stop_progress,
)
from pi_host.config.places import Places
from pi_host.packages.manager import Manager
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.locked import read_all_locked
from pi_host.packages.scopes.servers import servers_of
from pi_host.packages.store.artefacts import PackageStore
from pi_host.packages.store.behaviours import Behaviours
from pi_host.security.audit.findings import KINDS, Finding, sarif
from pi_sdk.errors import PiError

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
    """Report who made each package, what it does, what it may touch and what is wrong with it."""
    from pi_host.packages.report.audit import audit_scope
    from pi_host.packages.report.osv_service import PUBLIC_SERVICE, OsvService
    from pi_host.packages.report.recall import services
    from pi_host.security.audit.advisory_answers import Service

    packages: list[dict[str, Any]] = []
    findings: list[Finding] = []
    with open_manager(**flags) as manager:
        places = manager.places
        fetcher = manager.fetcher(manager.user)
        advisories = services(fetcher, osv)
        if not advisories:
            advisories = [Service(OsvService(PUBLIC_SERVICE, fetcher), "deciding", is_default=True)]
        for locked in (each for scope in manager.scopes_for(local) for each in read_all_locked(scope)):
            fetcher, rules = manager.fetcher(locked.scope), manager.rules_at_start(locked.scope)
            audited, found = audit_scope(locked, fetcher, rules, advisories, only_adds=bool(osv))
            packages += [package.summary() for package in audited]
            findings += found
        for scope in manager.scopes_for(local):
            findings += [
                Finding("unmanaged", each.name, f"{each.what}, which no lock holds", file=scope.settings_path)
                for each in unmanaged(scope)
            ]
    if withheld := sorted({package["name"] for package in packages if package["withheld"]}):
        note(
            "Not checked with the public OSV service, as their names are private or may be: "
            f"{', '.join(withheld)}. "
            "To check them, name a service with --osv, or under `advisories` in your settings."
        )
    findings.sort(key=lambda finding: -SEVERITIES.index(finding.severity))
    if as_sarif:
        result_json(sarif(findings, places.cwd))
    elif as_json:
        result_json({"packages": packages, "findings": [asdict(f) | {"file": str(f.file)} for f in findings]})
    else:
        _print_audit(packages, findings, places.cwd)
    click.get_current_context().exit(any(finding.fails(fail_on) for finding in findings))


def _print_audit(packages: list[dict[str, Any]], findings: list[Finding], cwd: Path) -> None:
    keys = ["name", "version", "scope", "level", "signer", "access"]
    listed = [each for each in packages if not (each["library"] and each["purl"].startswith("pkg:npm/"))]
    if listed:
        heading, *lines = columns(
            [keys, *([package[key] or "-" for key in keys] for package in listed)]
        ).split("\n")
        result(heading)
        for line, package in zip(lines, listed, strict=True):
            seen = in_lines(Behaviour.from_table(package | {"findings": [], "scripts": []}))
            result("\n    ".join([line, *([] if package["library"] else seen)]))
        if listed != packages:
            result(f"and {len(packages) - len(listed)} npm libraries, which --json lists")
        result(f"{CAVEAT}\n")
    rows, alike = [], dict[tuple[str, str], list[str]]()
    for each in (each for each in findings if each.kind == "unchecked"):  # one dead source is one line
        alike.setdefault((each.severity, each.message), []).append(each.package)
    for finding in findings:
        if finding.kind == "unchecked":
            if not (names := alike.pop((finding.severity, finding.message), None)):
                continue
            others = len({*names}) - 1
            finding = replace(finding, package=finding.package + f" and {others} more" * bool(others))
        file = finding.file if finding.file and finding.file.name != "pi.lock" else None
        name = file and (os.path.relpath(file, cwd) if file.is_relative_to(cwd) else file)
        name = finding.path or name
        place = f" ({name}{f':{finding.line}' if finding.line else ''})" if name else ""
        place += f" [{finding.id}]" if finding.evidence else ""
        rows.append([finding.severity, finding.kind, finding.package, finding.message + place])
        rows += [["", "", "", text] for text in (finding.evidence, finding.accepted) if text]
    result(columns(rows) if rows else "No findings.")


@click.command("sbom")
@local_option
@click.option("--json", is_flag=True, expose_value=False, help="The only format, so this changes nothing.")
def sbom_command(local: bool) -> None:
    """Print the locks as a CycloneDX bill of materials."""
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
    result_json(bill_of_materials(places.cwd.name or "project", scopes))


@click.command("diff")
@click.argument("names", nargs=-1, shell_complete=complete_names)
@click.option("-p", "--patch", is_flag=True, help="Show the changed lines too.")
@click.option("--base", metavar="REF", help="Compare the project's lock with that of a git commit.")
@click.option("--markdown", is_flag=True, help="Print it as Markdown, for a pull request.")
@local_option
@json_option
@source_options
def diff_command(
    names: tuple[str, ...],
    patch: bool,
    base: str | None,
    markdown: bool,
    local: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Show what `pi update` would change or, given NAME@VERSION, what installing that would."""
    from pi_host.packages.report.diff import describe_change
    from pi_host.packages.report.lock_diff import as_markdown, changes_since

    if base and (names or patch):
        raise click.UsageError("--base compares two locks, and takes no names or --patch.")
    with open_manager(**flags) as manager:
        plans, changes = [], []
        if base:
            rules = manager.rulebook.for_project.only_to_look()
            changes = changes_since(manager.project, base, manager.fetcher(manager.project, rules))
        else:
            plans = _plans(manager, names, local)
        store, behaviours = PackageStore(manager.places), Behaviours(manager.places)
        for change in (change for plan in plans for change in plan.changes):
            changes.append(describe_change(change, store, behaviours, patch=patch))
        stop_progress()
    if as_json:
        result_json(changes)
    elif changes and markdown:
        result(as_markdown(changes))
    elif changes:
        result("\n".join(line for change in changes for line in _diff_lines(change)))
    else:
        note("The lock is as it was." if base else "An update would change nothing.")
        for text in (text for plan in plans for text in plan.notes):
            note(str(text))


def _plans(manager: Manager, names: tuple[str, ...], local: bool) -> list[Plan]:
    scopes = manager.scopes_for(local)
    sources = [name for name in names if manager.names_a_release(name)]
    if not sources:
        return manager.update(scopes, names)
    holding = [scope for scope in scopes if any(manager.find(scope, source) for source in sources)]
    return [manager.install(holding[-1] if holding else scopes[0], names)]


def _diff_lines(change: dict[str, Any]) -> list[str]:
    def arrow(key: str) -> str:
        old, new = (each or "nothing" for each in change[key].values())
        may_differ = key == "signer" and change["hasUnknownSigner"]
        return f"{new} (unchanged)" if old == new and not may_differ else f"{old} → {new}"

    lines = [f"{change['name']} {arrow('version')}"]
    if change["version"]["new"]:
        lines += [f"  new: {text}" for text in change["newBehaviour"]["summary"]] or [
            "  nothing new was seen in what it does"
        ]
    lines += [f"  {key}: {arrow(key)}" for key in ("signer", "permissions")]
    lines += [f"  now asks for: {item}" for item in change["asksForMore"]]
    lines += [f"  dependency {what}: {id_}" for what, ids in change["dependencies"].items() for id_ in ids]
    for file in change["files"]:
        lines += [
            f"  {file['status']}: {file['path']}",
            *(f"    {x}" for x in file.get("patch", "").splitlines()),
        ]
    return lines
