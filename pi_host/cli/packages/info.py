"""`pi info` and `pi accept`: what a package does, and a reviewer's word on a finding."""

import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from pi_common.analysis import wording
from pi_host.agent.workspace.scanners.scan import scan
from pi_host.agent.workspace.scanners.values import Target
from pi_host.agent.workspace.survey import survey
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
from pi_host.packages.data_folders import data_folder
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.looking import Look, look_at
from pi_host.packages.manager import Manager
from pi_host.packages.report.rows import remarks_on, row_of
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.locked import read_all_locked
from pi_host.packages.sources.parsing import kind_of, parse_source
from pi_host.packages.store.artefacts import PackageStore
from pi_host.security import log
from pi_host.security.gate.rules import Rules
from pi_host.security.trust.decisions import own_change
from pi_sdk.errors import PiError
from pi_sdk.files import editing_json

_MAX_DENIALS = 20


@click.command("info")
@click.argument("name", shell_complete=complete_names)
@json_option
@source_options
def info_command(name: str, as_json: bool, **flags: Any) -> None:
    """Show what a package or MCP server does: one of yours by name, or any source, without installing it."""
    with open_manager(**flags) as manager:
        statuses = _statuses(manager)
        name = manager.spelt_out(name)
        listed = _listed(manager, statuses, name)
        look = _with_acceptances(_scanned(manager, look_at(manager, name, listed)), manager.session_rules)
        status, item, notices = look.status, look.status.installation, []
        if item and kind_of(item.pin).has_releases:
            fetcher = manager.fetcher(manager.project if status.scope == "project" else manager.user)
            notices = fetcher.notices(parse_source(item.pin.id, manager.places.cwd), item.pin)
        stop_progress()
    package = row_of(status, {each.name for each in statuses})
    has_data = listed and status.facts.has_code and not (item and item.pin.server)
    package["data"] = str(data_folder(manager.places, status.name, status.identity)) if has_data else None
    package["notices"] = list(map(str, notices))
    logged_as = f"mcp-{status.name}" if status.is_server else status.name
    package["denied"] = log.denials_of(manager.places, logged_as)[-_MAX_DENIALS:] if listed else []
    package["digest"] = look.digest or None
    if as_json:
        return result_json(package | look.behaviour.table())
    keys = ("name", "release", "source", "scope", "path", "digest", "data", "level")
    rows = [[key, package[key] or ""] for key in keys]
    access = package["access"] or ""
    if not listed and item and item.key and item.grant.has_code and item.grant.permissions is None:
        access = "none declared. `pi install` proposes what to confine it to, or asks for full access"
    rows += [["signer", item.signed_by if item else "unsigned"], ["permissions", access]]
    rows += [[key, ", ".join(values)] for key, values in package["resources"].items()]
    rows.append(["settings", ", ".join(status.facts.settings)])
    rows.append(["dependencies", ", ".join(package["dependencies"])])
    unsaid = [each for each in status.heard if each not in notices]
    rows += [["note", remark] for remark in remarks_on(replace(status, heard=unsaid))]
    rows += [["left out", part] for part in package["leftOut"]]
    rows += [["denied", text] for text in package["denied"]]
    rows += [["warning", text] for text in package["notices"]]
    result(columns([row for row in rows if row[1]]))
    seen = columns([list(row) for row in wording.details(look.behaviour)]) or wording.NOTHING_SEEN
    return result(f"\nWhat it does. {wording.CAVEAT}\n{seen}")


@click.command("accept")
@click.argument("source", shell_complete=complete_names)
@click.argument("findings", nargs=-1, required=True)
@click.option("--note", "why", required=True, help="Why it is acceptable, for whoever reads the policy.")
@click.option(
    "--policy",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Write to this policy file, and not yours.",
)
@local_option
@source_options
def accept_command(
    source: str, findings: tuple[str, ...], why: str, policy: Path | None, local: bool, **flags: Any
) -> None:
    """Accept findings that you have read, by the ids that `pi info` shows. It holds for these bytes alone."""
    if not why.strip():
        raise click.UsageError("--note cannot be empty.")
    if policy and local:
        raise click.UsageError("pass -l or --policy, and not both.")
    with open_manager(**flags) as manager:
        source = manager.spelt_out(source)
        look = _scanned(manager, look_at(manager, source, _listed(manager, _statuses(manager), source)))
        stop_progress()
    entries = [_acceptance(look, finding, why.strip()) for finding in dict.fromkeys(findings)]
    path = policy or (manager.project if local else manager.user).folder / "policy.json"
    with own_change(manager.places) if local else nullcontext(), editing_json(path) as table:
        earlier = table.get("acceptedFindings", [])
        if not isinstance(earlier, list):
            raise PiError(f"{path}: `acceptedFindings` must be a list")
        table["acceptedFindings"] = [*(each for each in earlier if not _is_among(each, entries)), *entries]
    log.record_all(
        manager.places, [{"event": "finding accepted", **each, "policy": path} for each in entries]
    )
    note(f"Accepted in {path}. A `blockFindings` in a higher policy file needs it accepted there.")


def _statuses(manager: Manager) -> list[PackageStatus]:
    surveyed = survey(manager.places, manager.rulebook, manager.session_rules)
    return [*surveyed.packages, *surveyed.servers]


def _listed(manager: Manager, statuses: list[PackageStatus], name: str) -> PackageStatus | None:
    """Find the package or server that a name means. Another release of one of them is not among these."""
    locks = [locked for scope in ScopeFiles.both(manager.places) for locked in read_all_locked(scope)]
    wanted = {(locked.scope.name, id_) for locked in locks for id_ in locked.ids_of(name)}
    found = [each for each in statuses if name in (each.name, each.origin) or (each.scope, each.id) in wanted]
    if manager.names_a_release(name):
        found = [each for each in found if name == each.spec or name.endswith(f"@{each.version}")]
    if not found and name.startswith("mcp:"):
        raise PiError(f"there is no MCP server {name.removeprefix('mcp:')}", "`pi mcp list` shows yours.")
    if not found and re.fullmatch(r"\w[\w-]*", name) and not (manager.places.cwd / name).exists():
        note(f"{name} is not installed, so this looks at pypi:{name}.")
    return found[-1] if found else None


def _scanned(manager: Manager, look: Look) -> Look:
    """Add what the user's scanners find in its own files."""
    status, item = look.status, look.status.installation
    if item and item.key:
        target = Target.of(item.pin, PackageStore(manager.places).tree(item.key))
    elif status.whole:
        target = Target(status.name, status.version, None, status.top)
    else:
        return look
    [scanned] = scan(manager.places, manager.rulebook.for_user, [target])
    for failure in scanned.failures:
        warn(failure)
    part = (f"{status.name}@{item.pin.release}" if item else "", look.digest)
    found_in = {**look.found_in, **{each.id: part for each in scanned.suspicions if look.digest}}
    return look._replace(behaviour=look.behaviour.with_suspicions(scanned.suspicions), found_in=found_in)


def _with_acceptances(look: Look, rules: Rules) -> Look:
    suspicions = [
        rules.with_acceptance(each, look.found_in.get(each.id, ("", ""))[1])
        for each in look.behaviour.suspicions
    ]
    return look._replace(behaviour=replace(look.behaviour, suspicions=suspicions))


def _acceptance(look: Look, finding: str, why: str) -> dict[str, str]:
    if finding not in look.found_in:
        if any(each.id == finding for each in look.behaviour.suspicions):
            raise PiError(f"{look.status.name} has no fixed content, so nothing in it can be accepted")
        raise PiError(f"{look.status.name} has no finding {finding}", "`pi info` shows each id in brackets.")
    package, digest = look.found_in[finding]
    return {"package": package, "digest": digest, "finding": finding, "note": why}


def _is_among(entry: object, entries: list[dict[str, str]]) -> bool:
    keys = [(each["finding"], each["digest"]) for each in entries]
    return isinstance(entry, dict) and (entry.get("finding"), entry.get("digest")) in keys
