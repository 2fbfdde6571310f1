"""The commands that report on packages, and `pi config`."""

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from pi_common.layouts.interface import Contents
from pi_common.permissions import table_of
from pi_host.cli.output import note, result, result_json, warn
from pi_host.cli.packages.options import (
    approve_option,
    columns,
    complete_names,
    has_terminal,
    json_option,
    local_option,
    open_manager,
    source_options,
    stop_progress,
)
from pi_host.cli.packages.settings import accept, problems, run_action
from pi_host.cli.packages.unmanaged import Unmanaged, unmanaged
from pi_host.config.places import Places
from pi_host.packages.data_folders import data_folder
from pi_host.packages.load.both_scopes import statuses_of_scopes
from pi_host.packages.load.servers import server_status
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.load.switches import Switch, find_switch, flip, switches
from pi_host.packages.report.outdated import news
from pi_host.packages.resolve.consent import left_out, resource_names
from pi_host.packages.scopes.entries import matching_ids
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.locked import Locked, read_all_locked
from pi_host.packages.scopes.servers import ServerEntry, servers_of
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.parsing import kind_of, parse_source
from pi_host.packages.store.marks import Watch
from pi_host.packages.temporary import preview
from pi_host.security.gate.grants import Grant
from pi_host.security.policy.combined import Policy
from pi_host.security.trust.decisions import is_project_trusted, own_change
from pi_sdk.errors import PiError
from pi_sdk.text import printable

_UNTRUSTED = "this project is not trusted. Run `pi trust`."


@click.command("list")
@local_option
@json_option
@approve_option
def list_command(local: bool, as_json: bool, approve: bool | None) -> None:
    """List the packages of both scopes, and whether each loads."""
    places = Places.find()
    is_trusted = is_project_trusted(places, approve)
    statuses = _statuses(places, is_trusted)
    names = {status.name for status in statuses}
    packages = [_facts(s, names) for s in statuses if s.scope == "project" or not local]
    loose = [each for scope in ScopeFiles.both(places) for each in unmanaged(scope)]
    packages += _loose_facts(
        [each for each in loose if each.scope == "project" or not local], places, is_trusted
    )
    if as_json:
        return result_json(packages)
    for scope in ("user", "project"):
        if rows := [package for package in packages if package["scope"] == scope]:
            result(f"{scope.capitalize()} packages:")
            table = columns(
                [[p["name"], p["release"], p["source"], p["level"], p["access"] or ""] for p in rows]
            )
            for line, package in zip(table.splitlines(), rows, strict=True):
                result("\n    ".join([f"  {line}", *package["remarks"]]))
    return None if packages else note("No packages are installed. Add one with `pi install SOURCE`.")


@click.command("info")
@click.argument("name", shell_complete=complete_names)
@json_option
@source_options
def info_command(name: str, as_json: bool, **flags: Any) -> None:
    """Show a package: an installed one by name, or any source without installing it."""
    scopes = _locked_scopes(places := Places.find())
    wanted = {(locked.scope.name, id_) for locked in scopes for id_ in _ids(locked, name)}
    statuses = _statuses(places, is_project_trusted(places, flags["approve"]))
    found = [s for s in statuses if s.name == name or (s.scope, _id(s)) in wanted]
    with open_manager(**flags) as manager:
        status = found[-1] if found else preview(manager, name)[0]
        item, notices = status.installation, []
        if item and kind_of(item.pin).has_releases:
            fetcher = manager.fetcher(manager.project if status.scope == "project" else manager.user)
            notices = fetcher.notices(parse_source(item.pin.id, manager.places.cwd), item.pin)
    package = _facts(status, {each.name for each in statuses})
    is_installed = bool(found) and status.facts.has_code and not (item and item.pin.server)
    package["data"] = str(data_folder(places, status.name, status.identity)) if is_installed else None
    package["notices"] = list(map(str, notices))
    if as_json:
        return result_json(package)
    keys = ("name", "release", "source", "scope", "path", "data", "level")
    rows = [[key, package[key] or ""] for key in keys]
    rows += [["signer", item.signed_by if item else "unsigned"], ["permissions", package["access"] or ""]]
    rows += [[key, ", ".join(values)] for key, values in package["resources"].items()]
    rows.append(["settings", ", ".join(status.facts.settings)])
    rows.append(["dependencies", ", ".join(package["dependencies"])])
    unsaid = [each for each in status.heard if each not in notices]
    rows += [["note", remark] for remark in _remarks(replace(status, heard=unsaid))]
    rows += [["left out", part] for part in package["leftOut"]]
    rows += [["warning", text] for text in package["notices"]]
    return result(columns([row for row in rows if row[1]]))


@click.command("why")
@click.argument("name", shell_complete=complete_names)
@json_option
def why_command(name: str, as_json: bool) -> None:
    """Show the chains from the settings to a package or library."""
    chains = [
        {
            "scope": locked.scope.name,
            "requested": source.spec if (source := locked.source(chain[0])) else chain[0].requested,
            "chain": [f"{p.name} {p.release}" for p in chain],
        }
        for locked in map(Locked.with_modules, _locked_scopes(Places.find()))
        for id_ in sorted(_ids(locked, name))
        for chain in locked.chains(id_)
    ]
    if not chains:
        raise PiError(f"{name} is in neither lock", "`pi list` shows what is installed.")
    if as_json:
        return result_json(chains)
    return result(
        "\n".join(f"{' → '.join(c['chain'] or ())} ({c['scope']}: {c['requested']})" for c in chains)
    )


@click.command("outdated")
@local_option
@json_option
@source_options
def outdated_command(local: bool, as_json: bool, **flags: Any) -> None:
    """Show packages that have newer releases. Exits 1 if a source could not be asked."""
    rows = []
    with open_manager(**flags) as manager:
        for locked in (each for scope in manager.scopes_for(local) for each in read_all_locked(scope)):
            scope, ask = locked.scope, partial(news, manager.fetcher(locked.scope))
            shown = [pin for pin in locked.pins if not pin.library or (pin.server and pin.requested)]
            pairs = [(locked.source(pin), pin) for pin in shown]
            found = in_parallel(
                ask, [(source, pin) for source, pin in pairs if source and not source.is_local]
            )
            rows += [asdict(item) | {"scope": scope.name} for item in found if item.is_outdated or item.error]
        stop_progress()
    keys = ["name", "current", "wanted", "latest", "scope"]
    if as_json:
        result_json(rows)
    elif table := [[row[key] or "-" for key in keys] for row in rows if not row["error"]]:
        result(columns([keys, *table]))
    elif not rows:
        note("Everything is up to date.")
    for row in (failed := [row for row in rows if row["error"]]):
        warn(f"{row['name']} is unchecked: {row['error']}")
    click.get_current_context().exit(bool(failed))


@click.command("config")
@click.argument(
    "action",
    required=False,
    type=click.Choice(["list", "enable", "disable", "get", "set", "unset", "accept"]),
)
@click.argument("resources", nargs=-1)
@local_option
@json_option
@approve_option
@click.option("-y", "--yes", is_flag=True, help="With accept, do not ask.")
def config_command(
    action: str | None,
    resources: tuple[str, ...],
    local: bool,
    as_json: bool,
    approve: bool | None,
    yes: bool,
) -> None:
    """Switch single resources on and off. With no action, pick from a list.

    \b
    get PACKAGE                   show the settings that it declares
    set PACKAGE [KEY[=VALUE]...]  set them; what has no value is asked for, and a secret may be piped in
    unset PACKAGE KEY...
    accept PACKAGE                let it use its secrets with the settings of this project or a bundle
    """
    if action == "accept":
        if len(resources) != 1:
            raise click.UsageError("say accept PACKAGE")
        trusted = is_project_trusted(Places.find(), approve)
        return accept(resources[0], yes=yes, as_json=as_json, trusted=trusted)
    if action in ("get", "set", "unset"):
        if len(resources) < 1 + (action == "unset") or (action == "get" and resources[1:]):
            raise click.UsageError("say get PACKAGE, set PACKAGE [KEY[=VALUE]...] or unset PACKAGE KEY...")
        trusted = is_project_trusted(Places.find(), approve)
        return run_action(action, resources[0], resources[1:], local=local, as_json=as_json, trusted=trusted)
    if (action in ("enable", "disable")) != bool(resources):
        raise click.UsageError("enable and disable, and only they, take the names of resources.")
    scope = ScopeFiles.of(Places.find(), "project" if local else "user")
    available = switches(scope)
    if resources:
        wanted = [(find_switch(available, target), action == "enable") for target in resources]
    elif action is None and not as_json and has_terminal():
        wanted = _pick(available)
    elif as_json:
        return result_json([{"resource": s.label, "kind": s.kind, "enabled": s.is_on} for s in available])
    else:
        return result(columns([["on" if s.is_on else "off", s.kind, s.label] for s in available]))
    if wanted:
        with open_manager(offline=True), own_change(scope.places) if local else nullcontext():
            flip(scope, wanted)
    return result("\n".join(f"{'on ' if on else 'off'} {switch.label}" for switch, on in wanted))


def _pick(available: list[Switch]) -> list[tuple[Switch, bool]]:
    from prompt_toolkit.shortcuts import checkboxlist_dialog

    chosen = checkboxlist_dialog(
        title="Resources",
        text="Space switches one. Tab, then Enter, saves.",
        values=[(n, printable(f"{s.kind:<10} {s.label}")) for n, s in enumerate(available)],
        default_values=[n for n, switch in enumerate(available) if switch.is_on],
    ).run()
    return (
        []
        if chosen is None
        else [(s, not s.is_on) for n, s in enumerate(available) if s.is_on != (n in chosen)]
    )


def _statuses(places: Places, is_trusted: bool) -> list[PackageStatus]:
    """An untrusted project's packages are shown, and have no bearing on the user's."""
    if is_trusted:
        return _with_servers(places, project=True)
    try:
        projects = [s for s in _with_servers(places, project=True) if s.scope == "project"]
    except PiError as error:
        warn(error.message)
        projects = []
    for status in projects:
        status.problem = status.problem or _UNTRUSTED
    return _with_servers(places, project=False) + projects


def _with_servers(places: Places, *, project: bool) -> list[PackageStatus]:
    statuses, policy = (
        statuses_of_scopes(places, Watch(), project=project),
        Policy.load(places, project=project),
    )
    unset = problems(places, project=project) if statuses else {}
    for status in statuses:
        status.problem = status.problem or unset.get(status.origin)
    for scope in ScopeFiles.both(places)[: 1 + project]:
        for package in [each for each in statuses if each.scope == scope.name]:
            for name, fields in package.facts.servers.items():
                own = server_status(scope, ServerEntry(name, fields, _id(package)), policy)
                if said := own.problem or own.warning:
                    package.notes.append(
                        f"its MCP server {name}{' does not start:' if own.problem else ' is'} {said}"
                    )
        try:
            entries = servers_of(scope)
        except PiError as error:
            warn(error.message)
            continue
        for entry in entries:
            statuses.append(status := server_status(scope, entry, policy))
            status.facts = Contents()
            status.notes.append("an MCP server" + ", switched off" * (not entry.is_enabled))
    return statuses


def _loose_facts(loose: list[Unmanaged], places: Places, is_trusted: bool) -> Iterator[dict[str, Any]]:
    policy, broken = Policy(()), None
    try:
        policy = Policy.load(places, project=is_trusted) if loose else policy
    except PiError as error:
        broken = error.message
    for code in loose:
        status = PackageStatus(
            Path(code.name).name, code.name, code.scope, code.name, remark=f"{code.what}, in no lock"
        )
        status.grant, status.problem = Grant(True, None, "in-process"), broken
        try:
            policy.check_managed(status.name)
        except PiError as error:
            status.problem = error.message
        if code.scope == "project" and not is_trusted:
            status.problem = status.problem or _UNTRUSTED
        yield _facts(status)


def _brought_by(status: PackageStatus) -> str | None:
    item, root = status.installation, status.root
    return root.spec if root and item and not item.pin.requested else None


def _remarks(status: PackageStatus) -> list[str]:
    remarks = [
        (bundle := _brought_by(status)) and f"brought by {bundle}",
        status.problem and f"not loaded: {status.problem}",
        status.warning,
        *status.notes,
    ]
    return [remark for remark in remarks if remark]


def _facts(status: PackageStatus, installed: Collection[str] = ()) -> dict[str, Any]:
    item, facts = status.installation, status.facts
    is_server = status.origin.startswith("mcp:")
    return {
        "name": status.name,
        "kind": "server" if is_server else "package",
        "version": status.version,
        "release": item.pin.release if item and item.key else status.version or "-",
        "commit": item and item.pin.commit,
        "source": status.spec,
        "scope": status.scope,
        "path": str(status.folder) if facts.is_package or (is_server and item) else None,
        "broughtBy": _brought_by(status),
        "level": status.level,
        "signer": str(item.signer) if item and item.signer else None,
        "permissions": table_of(
            status.grant.permissions
            if (status.is_grantable or is_server) and status.grant
            else facts.permissions
        ),
        "access": status.grant and str(status.grant),
        "run": status.grant and status.grant.run,
        "resources": resource_names(facts),
        "leftOut": left_out(facts, installed),
        "notRun": list(status.unrun),
        "dependencies": list(item.pin.dependencies) if item else [],
        "loads": not status.problem,
        "remarks": _remarks(status),
    }


def _locked_scopes(places: Places) -> list[Locked]:
    return [locked for scope in ScopeFiles.both(places) for locked in read_all_locked(scope)]


def _ids(locked: Locked, name: str) -> set[str]:
    if locked.server == name.removeprefix("mcp:"):
        return {pin.id for pin in locked.pins if pin.requested}
    return matching_ids(locked.listed, locked.pins, name, locked.scope.places.cwd)


def _id(status: PackageStatus) -> str | None:
    if status.installation:
        return status.installation.pin.id
    return status.root.source.id if status.root and status.root.source else None
