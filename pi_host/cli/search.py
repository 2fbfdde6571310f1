"""`pi search`: one search of registries, marketplaces, npm and the MCP registry."""

from collections.abc import Sequence
from typing import Any

import click

from pi_host.cli.author import Kind
from pi_host.cli.output import note, result, result_json, warn
from pi_host.cli.packages.options import columns, json_option
from pi_host.config.places import Places
from pi_host.packages.search.allowed import Allowed
from pi_host.packages.search.asking import Found, ask
from pi_host.packages.search.choosing import PLACE_KINDS, Choice, choose_places
from pi_host.packages.search.interface import Query, Result
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.trust.decisions import standing_trust
from pi_host.web.network import offline_by_default
from pi_sdk.errors import PiError
from pi_sdk.text import printable

_MAX_CELL = 120
_KINDS = ("extension", "skill", "prompt", "theme", "provider", "bundle", "plugin", "library", "server")


@click.command("search")
@click.argument("words", nargs=-1)
@click.option("-k", "--kind", type=Kind(_KINDS))
@click.option(
    "--in",
    "place_kinds",
    type=click.Choice(PLACE_KINDS),
    multiple=True,
    envvar="PI_SEARCH_IN",
    help="Search only there. May be repeated.",
)
@click.option("--index", metavar="URL|NAME", help="Search only this registry.")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="For each place.")
@click.option("--timeout", type=click.IntRange(1, 600), default=10, show_default=True, help="In seconds.")
@click.option("--offline", is_flag=True, help="Ask no server: search only marketplaces.")
@json_option
def search_command(
    words: tuple[str, ...],
    kind: str | None,
    place_kinds: tuple[str, ...],
    index: str | None,
    limit: int,
    timeout: int,
    offline: bool,
    as_json: bool,
) -> None:
    """Find packages, plugins and MCP servers in your registries and marketplaces, on npm and in the MCP
    registry. Each is shown with the command that installs it.
    """
    places, offline = Places.find(), offline or offline_by_default()
    rulebook = Rulebook(places)
    if not offline:
        for problem in rulebook.renew_remote_policies():
            warn(problem)
    allowed = Allowed(rulebook.for_session(standing_trust(places)))
    choice = choose_places(places, allowed, place_kinds or PLACE_KINDS, index=index, offline=offline)
    found = ask(choice.asked, Query(printable(" ".join(words)), kind, limit, timeout), allowed)

    _say_what_is_left_out(choice, found)
    if choice.asked and len(found.failures) == len(choice.asked):
        raise PiError("no place could be searched")
    if as_json:
        result_json([_as_json(each) for each in found.results])
    elif found.results:
        result(_listing(found.results))
    elif choice.asked:
        note("No package matches.")
    else:
        note("There is nowhere to search. `pi login URL` adds a registry, and `pi marketplace add` a list.")


def _say_what_is_left_out(choice: Choice, found: Found) -> None:
    if choice.ruled_out:
        note(f"Not searched, since policy allows nothing from there: {', '.join(choice.ruled_out)}.")
    if choice.offline:
        note(f"Not searched while offline: {', '.join(choice.offline)}.")
    for place, failure in found.failures.items():
        warn(" ".join(f"{place} was not searched: {failure.message}. {failure.hint or ''}".split()))
    for place, count in found.unusable.items():
        warn(f"{place}: left out {count} whose entry is not valid, or would install something else.")
    if found.refused:
        note(f"Left out {found.refused} that policy refuses.")
    if found.with_more:
        note(f"There is more in {', '.join(found.with_more)}. Add a word, or raise --limit.")


def _as_json(found: Result) -> dict[str, Any]:
    return {
        "deprecated": None,
        "index": None,
        **found.details,
        "name": found.name,
        "version": found.version,
        "summary": found.summary,
        "kinds": found.kinds,
        "place": found.place,
        "source": found.source,
        "command": found.command,
        "variables": found.variables,
        "problem": found.problem,
    }


def _listing(results: Sequence[Result]) -> str:
    """Give each result a row, and below it the command that installs it."""
    rows = [
        [each.name, each.version or "-", each.place, ",".join(each.kinds), _marks(each) + each.summary]
        for each in results
    ]
    table = columns([[cell[:_MAX_CELL] for cell in row] for row in rows])
    lines = []
    for row, each in zip(table.split("\n"), results, strict=True):
        lines.append(row)
        if each.problem:
            lines.append(f"  cannot be run here: {' '.join(each.problem.split())}")
        else:
            lines.append(f"  {each.command}")
        if each.variables:
            lines.append(f"  needs the variables {', '.join(each.variables)}")
    return "\n".join(lines)


def _marks(found: Result) -> str:
    marks = [mark for mark in ("deprecated", "yanked") if found.details.get(mark) is not None]
    if found.details.get("advisories"):
        marks.append("advisory")
    return "".join(f"({mark}) " for mark in marks)
