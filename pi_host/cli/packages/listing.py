"""The commands that report on packages, and `pi config`."""

from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from textwrap import indent
from typing import Any

import click

from pi_host.agent.workspace.survey import survey
from pi_host.cli.output import note, result, result_json, warn
from pi_host.cli.packages.options import (
    approve_option,
    columns,
    complete_names,
    json_option,
    local_option,
    open_manager,
    source_options,
    stop_progress,
)
from pi_host.cli.packages.settings import accept, run_action
from pi_host.config.places import Places
from pi_host.packages.load.switches import Switch, find_switch, flip, switches
from pi_host.packages.prompts import has_terminal
from pi_host.packages.report.outdated import news
from pi_host.packages.report.rows import row_of
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.locked import Locked, read_all_locked
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.upkeep import follow_signers
from pi_host.security.gate.grants import briefly
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.trust.decisions import own_change, standing_trust
from pi_sdk.errors import PiError
from pi_sdk.text import printable


@click.command("list")
@local_option
@json_option
@approve_option
def list_command(local: bool, as_json: bool, approve: bool | None) -> None:
    """List the packages of both scopes, whether each loads, and what other agents have beside them."""
    from pi_host.packages.elsewhere.describing import in_brief, row_of_item
    from pi_host.packages.elsewhere.gathering import find_elsewhere

    places = Places.find()
    rulebook = Rulebook(places)
    rules = rulebook.for_session(standing_trust(places, approve))
    follow_signers(places, rules, approve)
    found = survey(places, rulebook, rules)
    for text in found.warnings:
        warn(text)
    names = {status.name for status in found.packages}
    packages = [
        row_of(status, names) for status in found.everything if status.scope == "project" or not local
    ]
    elsewhere = find_elsewhere(
        [s for s in ScopeFiles.both(places) if s.name == "project" or not local], rules
    )
    for problem in elsewhere.problems:
        warn(problem.message)
    if as_json:
        return result_json([*packages, *map(row_of_item, elsewhere.items)])
    for scope in ("user", "project"):
        if rows := [package for package in packages if package["scope"] == scope]:
            result(f"{scope.capitalize()} packages:")
            table = columns(
                [[p["name"], p["release"], p["source"], p["level"], briefly(p["access"] or "")] for p in rows]
            )
            for line, package in zip(table.splitlines(), rows, strict=True):
                result("\n    ".join([f"  {line}", *package["remarks"]]))
    if elsewhere.items:
        result("In other agents' folders, and in no lock (`pi audit` reads them):")
        result(indent(columns(in_brief(elsewhere.items)), "  "))
    return None if packages else note("No packages are installed. Add one with `pi install SOURCE`.")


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
        for id_ in sorted(locked.ids_of(name))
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
        trust = standing_trust(Places.find(), approve)
        return accept(resources[0], yes=yes, as_json=as_json, trust=trust)
    if action in ("get", "set", "unset"):
        if len(resources) < 1 + (action == "unset") or (action == "get" and resources[1:]):
            raise click.UsageError("say get PACKAGE, set PACKAGE [KEY[=VALUE]...] or unset PACKAGE KEY...")
        trust = standing_trust(Places.find(), approve)
        return run_action(action, resources[0], resources[1:], local=local, as_json=as_json, trust=trust)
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
        from pi_host.packages.changing import renew_other_agents

        with open_manager(offline=True) as manager:
            with own_change(scope.places) if local else nullcontext():
                flip(scope, wanted)
            renew_other_agents(manager, scope)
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


def _locked_scopes(places: Places) -> list[Locked]:
    return [locked for scope in ScopeFiles.both(places) for locked in read_all_locked(scope)]
