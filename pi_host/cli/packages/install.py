"""The commands that change what is installed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from pi_common.manifest import parse_words
from pi_common.other_agents.known import WRITTEN_FOR
from pi_host.cli.output import note, result, result_json
from pi_host.cli.packages.console import Console
from pi_host.cli.packages.options import (
    F,
    approve_option,
    complete_names,
    dry_run_option,
    json_option,
    local_option,
    open_manager,
    source_options,
    stop_progress,
)
from pi_host.packages.changing import Choices, carry_out, raise_if_refused
from pi_host.packages.granting import concerns_only, plan_confining, plan_grant, plan_revoke, widened_servers
from pi_host.packages.manager import Manager
from pi_host.packages.notes import Note
from pi_host.packages.other_agents.setting import agent_ids, listed_agents
from pi_host.packages.report.plan_check import check_plan
from pi_host.packages.resolve.companions import companions_to_offer
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.installation import installations
from pi_host.web.network import offline_by_default
from pi_sdk.errors import PiError, with_hint


def _change_options(command: F) -> F:
    options: list[Callable[[F], F]] = [
        local_option,
        click.option("-y", "--yes", is_flag=True, help="Agree to what this command installs."),
        click.option(
            "--accept-signer", multiple=True, metavar="NAME", help="Accept that its signer has changed."
        ),
        click.option(
            "--drop-guard", multiple=True, metavar="NAME", help="Accept that it will not guard calls."
        ),
        click.option(
            "--allow-build",
            "builds",
            multiple=True,
            metavar="NAME",
            help="Build it from source, or run its install script.",
        ),
        click.option("--lock-only", is_flag=True, help="Write the lock and settings, and install nothing."),
        dry_run_option,
        json_option,
        source_options,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _split(flags: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The flags that say how to fetch, and those that say how to carry a plan out."""
    names = ("yes", "accept_signer", "drop_guard", "dry_run", "as_json", "lock_only")
    deciding = {name: flags.pop(name) for name in names}
    return flags, deciding


def _agents(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    try:
        return agent_ids(name for each in given for name in each.split(",") if name.strip())
    except PiError as error:
        raise click.BadParameter(with_hint(error)) from None


def _with_agents(manager: Manager, local: bool, added: list[str], dropped: list[str]) -> dict[str, list[str]]:
    """Return the `otherAgents` that the flags make of those of the scope in hand."""
    scope, project = manager.project if local else manager.user, manager.project
    if (
        added
        and scope != project
        and project in manager.scopes
        and project.lock_path.exists()
        and not listed_agents(project)
    ):
        note("--for is about your own packages. For this project's, pass -l too.")
    return {scope.name: [id_ for id_ in dict.fromkeys(listed_agents(scope) + added) if id_ not in dropped]}


@click.command("install")
@click.argument("sources", nargs=-1, type=click.Path())
@click.option(
    "--frozen", is_flag=True, help="Install exactly what the lock holds, or fail. Writes neither file."
)
@click.option("--confine", is_flag=True, help="Let it touch nothing, until `pi grant` allows more.")
@click.option("--full-access", is_flag=True, help="Let it touch everything that you can, as in Pi.")
@click.option("--override", is_flag=True, help="Use this version, whichever a bundle asks for.")
@click.option(
    "--from",
    "export",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Install the locks from what `pi store export` wrote, with no network.",
)
@click.option(
    "--for",
    "for_agents",
    multiple=True,
    metavar="AGENT",
    callback=_agents,
    help=f"From now on, write the packages out for this agent too: {', '.join(WRITTEN_FOR)}.",
)
@click.option("--not-for", multiple=True, metavar="AGENT", callback=_agents, help="Take them back from it.")
@_change_options
def install_command(
    sources: tuple[str, ...],
    frozen: bool,
    confine: bool,
    full_access: bool,
    override: bool,
    for_agents: list[str],
    not_for: list[str],
    local: bool,
    **flags: Any,
) -> None:
    """Install packages or, with no source, all that the settings and locks list.

    A package gets the permissions that it declares. If it declares none, the least that it needs is proposed.

    \b
    name  name@1.2.3  name@^1.2  'name>=1,<2'   from a Python index
    git:host/owner/repo@ref  https://...         from git
    npm:@scope/name@range                        from npm
    ./folder  ./x.whl                            from this machine
    example:NAME                                 one that comes with pi-host
    git:host/owner/repo#plugin=NAME              from that repository's marketplace
    mcp:NAME                                     lock that server of mcp.json
    """
    if flags["export"]:
        frozen = flags["offline"] = True
    if frozen and sources:
        raise click.UsageError("--frozen and --from install what the lock holds, and take no source.")
    if (confine or full_access or override) and not sources:
        raise click.UsageError("--confine, --full-access and --override need the sources that they are for.")
    if frozen and (for_agents or not_for):
        raise click.UsageError("--for and --not-for change the settings, which --frozen and --from do not.")
    if confine and full_access:
        raise click.UsageError("Choose one of --confine and --full-access.")
    fetching, deciding = _split(flags)
    with open_manager(**fetching) as manager:
        if for_agents or not_for:
            deciding["other_agents"] = _with_agents(manager, local, for_agents, not_for)
        if sources:
            scope = manager.project if local else manager.user
            plans = [
                manager.install(scope, sources, confine=confine, full_access=full_access, override=override)
            ]
            deciding["stance"] = "leave" if full_access else "propose"
            deciding["also"] = widened_servers(plans[0])
        else:
            plans = [manager.sync(scope, frozen=frozen) for scope in manager.scopes_for(local)]
            deciding["stance"] = "leave" if frozen else "offer"
        if fetching["export"] and (trees := manager.fetcher(manager.user).trees).is_runtime_exported:
            trees.obtain_runtime()  # for loose extensions, which no lock names
        _carry_out(manager, plans, offers_trust=not sources and fetching["approve"] is None, **deciding)


@click.command("update")
@click.argument("names", nargs=-1, shell_complete=complete_names)
@click.option("--extensions", "--all", is_flag=True, hidden=True, expose_value=False)  # as Pi's users type it
@click.option("--models", is_flag=True, help="Refresh the catalogue of models, and no package.")
@_change_options
def update_command(names: tuple[str, ...], local: bool, models: bool, **flags: Any) -> None:
    """Move branches and ranges to their newest. Tags, commits and exact versions stay.

    A release that is refused is held back. That is an error if its package is named, or nothing else moves.
    """
    from pi_host.packages.updating import require_progress

    if models:
        from pi_host.cli.agent.models import refresh_catalog

        if names or local or flags["dry_run"]:
            raise click.UsageError("--models takes no names, --local or --dry-run.")
        refresh_catalog(offline=flags["offline"])
        return
    fetching, deciding = _split(flags)
    with open_manager(**fetching) as manager:
        accepted = Choices(accept_signer=deciding["accept_signer"], drop_guard=deciding["drop_guard"])
        plans = manager.update(manager.scopes_for(local), names, partial(raise_if_refused, choices=accepted))
        require_progress(plans, is_of_everything=not names)
        _carry_out(manager, plans, stance="propose", **deciding)


@click.command("remove")
@click.argument("names", nargs=-1, required=True, shell_complete=complete_names)
@local_option
@click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
@dry_run_option
@json_option
@approve_option
def remove_command(names: tuple[str, ...], local: bool, approve: bool | None, **deciding: Any) -> None:
    """Remove packages, by name or source, and whatever only they needed."""
    with open_manager(offline=True, approve=approve) as manager:
        _carry_out(manager, [manager.remove(manager.project if local else manager.user, names)], **deciding)


@click.command("uninstall", params=remove_command.params)
def uninstall_command(**arguments: Any) -> None:
    """The same as remove."""
    click.get_current_context().invoke(remove_command, **arguments)


@click.command("rollback")
@_change_options
def rollback_command(local: bool, **flags: Any) -> None:
    """Undo the last install, update, removal or change of permissions."""
    fetching, deciding = _split(flags)
    with open_manager(**fetching) as manager:
        plan = manager.rollback(manager.project if local else manager.user)
        _carry_out(manager, [plan], also=widened_servers(plan), **deciding)


@click.command("grant")
@click.argument("name", shell_complete=complete_names)
@click.argument("permissions", nargs=-1, required=True)
@local_option
@dry_run_option
@json_option
@source_options
def grant_command(
    name: str, permissions: tuple[str, ...], local: bool, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Let a confined package or MCP server do more.

    \b
    network=api.example.com  filesystem=workspace:read  credentials=GITHUB_TOKEN
    agent=conversation  process
    """
    more = parse_words(permissions, "pi grant")
    with open_manager(**flags) as manager:
        plan = plan_grant(manager, manager.project if local else manager.user, name, more)
        _carry_out(manager, [plan], dry_run=dry_run, as_json=as_json, yes=concerns_only(manager, plan, name))


@click.command("revoke", params=grant_command.params)
def revoke_command(
    name: str, permissions: tuple[str, ...], local: bool, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Take permissions from a confined package or MCP server. They are written as for `pi grant`."""
    with open_manager(**flags) as manager:
        plan = plan_revoke(manager, manager.project if local else manager.user, name, permissions)
        _carry_out(manager, [plan], dry_run=dry_run, as_json=as_json, yes=concerns_only(manager, plan, name))


@click.command("confine")
@click.argument("names", nargs=-1, required=True, shell_complete=complete_names)
@local_option
@click.option("-y", "--yes", is_flag=True, help="Accept the proposal, less its secrets.")
@dry_run_option
@json_option
@source_options
def confine_command(
    names: tuple[str, ...], local: bool, yes: bool, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Propose the least grant for packages or MCP servers that have full access."""
    with open_manager(**flags) as manager:
        plan, named = plan_confining(manager, manager.project if local else manager.user, names)
        _carry_out(manager, [plan], confine=named, yes=yes, dry_run=dry_run, as_json=as_json)


@click.command("import")
@_change_options
def import_command(local: bool, **flags: Any) -> None:
    """Bring in the MCP servers and plugins of Claude Code, Gemini CLI and Codex. It only reads theirs.

    It looks in ~/.claude.json, ~/.claude, ~/.gemini and ~/.codex, or with -l in this project's files.
    """
    from pi_host.cli.packages.imported_secrets import ImportedSecrets
    from pi_host.packages.scopes.servers import ServerEntry, servers_of
    from pi_host.packages.sources.other_agents import find_set_up

    fetching, deciding = _split(flags)
    with open_manager(**fetching) as manager:
        scope, found = manager.project if local else manager.user, find_set_up(manager.places, project=local)
        secrets = ImportedSecrets(found, scope)
        had = {entry.name: entry.fields for entry in servers_of(scope)}
        specs, servers = list[str](), dict[str, Any]()
        for name in [
            name for name in found.servers if had.get(name, found.servers[name]) != found.servers[name]
        ]:
            found.left_out.append(f"the MCP server {name}: mcp.json has another of that name")
        wanted: list[tuple[list[str], dict[str, Any]]] = [([spec], {}) for spec in found.sources.values()]
        for spec, server in wanted + [([], {n: entry}) for n, entry in found.servers.items() if n not in had]:
            try:  # one by one first, so that one that fails costs only itself
                if server or not manager.find(scope, spec[0]):
                    manager.install(scope, spec, new_servers=server)
                    specs, servers = specs + spec, servers | server
            except PiError as error:
                found.left_out.append(error.message)
        plan = manager.install(scope, specs, new_servers=servers)
        stop_progress()
        for text in found.left_out:
            note(f"Left out: {text}")
        if not specs and not servers:
            secrets.keep(dry_run=deciding["dry_run"])
            return note("There is nothing new to bring in.")
        lines = [
            f"Adds the MCP server {name}: {ServerEntry(name, each).spec}" for name, each in servers.items()
        ]
        _carry_out(
            manager,
            [replace(plan, notes=[*map(Note, lines), *plan.notes])],
            also=list(servers),
            stance="offer",
            **deciding,
        )
        return secrets.keep(dry_run=deciding["dry_run"])


@click.group("store")
def store_command() -> None:
    """Look after the store of downloaded packages."""


@store_command.command("export")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--all-platforms", "everywhere", is_flag=True, help="Add the files for other systems and Pythons."
)
@local_option
@json_option
@source_options
def export_command(folder: Path, everywhere: bool, local: bool, as_json: bool, **flags: Any) -> None:
    """Write all that the locks name into a folder, for `pi install --from` on a machine with no network."""
    from pi_host.agent.workspace.unmanaged import unmanaged
    from pi_host.packages.exporting import export

    with open_manager(**flags) as manager:
        plans = [manager.sync(scope, frozen=True) for scope in manager.scopes_for(local)]
        notes = [
            str(each)
            for plan in plans
            for each in (*check_plan(plan, manager.fetcher(plan.scope)), *plan.notes)
        ]
        loose = [each.name for plan in plans for each in unmanaged(plan.scope)]
        sizes = export(
            [(plan, manager.fetcher(plan.scope)) for plan in plans],
            folder,
            everywhere=everywhere,
            runtime=any(name.endswith((".ts", ".js")) for name in loose),
        )
        stop_progress()
    for item in (item for plan in plans for item in installations(plan.after).values() if not item.key):
        notes.append(f"Left out: {item.spec} is a folder, which loads in place. Copy it yourself.")
    for text in notes:
        note(text)
    if as_json:
        result_json({"folder": str(folder), "files": list(sizes), "bytes": sum(sizes.values())})
    else:
        result(f"Exported {len(sizes)} files, {sum(sizes.values()) / 1e6:.1f} MB, to {folder}.")


@store_command.command("prune")
@dry_run_option
@json_option
def prune_command(dry_run: bool, as_json: bool) -> None:
    """Delete what no scope uses, and no rollback would need."""
    with open_manager(offline=True) as manager:
        count, size = manager.prune(dry_run=dry_run)
    if as_json:
        result_json({"artefacts": count, "bytes": size, "dryRun": dry_run})
    else:
        result(f"{'Would delete' if dry_run else 'Deleted'} {count} unused artefacts, {size / 1e6:.1f} MB.")


def _carry_out(
    manager: Manager, plans: Sequence[Plan], *, as_json: bool, also: Sequence[str] = (), **settled: Any
) -> None:
    """`settled` holds the flags that are `Choices`."""
    params = click.get_current_context().params
    offline = bool(params.get("offline")) or offline_by_default()
    choices = Choices(**settled, offline=offline)
    console = Console(manager, choices, as_json)
    carry_out(manager, plans, choices, console, also=also)
    if choices.installs and console.can_answer and not (choices.yes or as_json or params.get("frozen")):
        for plan in plans:
            _offer_companions(manager, plan, console)


def _offer_companions(manager: Manager, plan: Plan, console: Console) -> None:
    """Offer the example package that a new plugin's agents need. The plugin stays, whatever the answer."""
    for name, plugin in companions_to_offer(plan).items():
        note(f"\n{plugin} has agents, which the {name} package runs.")
        try:
            carry_out(manager, [manager.install(plan.scope, [f"example:{name}"])], Choices(), console)
        except PiError as error:
            note(f"example:{name}: {error.message}")
