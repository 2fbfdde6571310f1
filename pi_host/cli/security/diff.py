"""`pi diff`: what an update would change, or what a lock changes."""

from typing import Any

import click

from pi_host.cli.output import note, result, result_json
from pi_host.cli.packages.options import (
    complete_names,
    json_option,
    local_option,
    open_manager,
    source_options,
    stop_progress,
)
from pi_host.packages.store.artefacts import PackageStore
from pi_host.packages.store.behaviours import Behaviours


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
    """Show what `pi update` would change or, given NAME@VERSION, what installing that would.

    NAME is a package or an MCP server, which may be written mcp:NAME.
    """
    from pi_host.packages.comparing import Comparison, compare
    from pi_host.packages.report.diff import describe_change
    from pi_host.packages.report.lock_diff import accepted_since, as_markdown, changes_since

    if base and (names or patch):
        raise click.UsageError("--base compares two locks, and takes no names or --patch.")
    with open_manager(**flags) as manager:
        comparison, changes, accepted = Comparison([], [], []), [], []
        if base:
            changes = changes_since(manager.project, base, manager.fetcher(manager.project))
            accepted = accepted_since(manager.project, base)
        else:
            comparison = compare(manager, names, local=local)
        store, behaviours = PackageStore(manager.places), Behaviours(manager.places)
        for change in comparison.changes:
            changes.append(describe_change(change, store, behaviours, patch=patch))
        stop_progress()
    for warning in comparison.warnings:
        note(str(warning))
    if as_json:
        result_json(changes)
    elif markdown and (changes or accepted):
        result(as_markdown(changes, accepted))
    elif changes or accepted:
        lines = [line for change in changes for line in _diff_lines(change)]
        result("\n".join([*lines, *(f"The project's policy now accepts {each}" for each in accepted)]))
    else:
        note("The lock is as it was." if base else "An update would change nothing.")
        for text in comparison.notes:
            note(str(text))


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
