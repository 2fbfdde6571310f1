"""The operator's commands for organisations, teams and people."""

import json
import re
from typing import Any, get_args

import click

from pi_common.layouts.interface import canonical
from pi_registry.accounts import access, ids, organisations, people
from pi_registry.accounts.tokens import OPERATOR
from pi_registry.commands.options import json_option, with_storage
from pi_registry.packages import holders
from pi_registry.storage.database import Database
from pi_sdk.text import printable

_VISIBILITIES = get_args(access.Visibility)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value not in (None, ())}


def _say(*lines: str) -> None:
    click.echo(printable("\n".join(lines)))


def _say_result(result: Any, lines: list[str], *, as_json: bool) -> None:
    if as_json:
        _say(json.dumps(result, indent=2))
    else:
        _say(*lines)


@click.group()
def org() -> None:
    """Make, change and list organisations."""


@org.command("set")
@click.argument("name")
@click.option("--prefix", "prefixes", multiple=True, help="It owns PREFIX and PREFIX-*. [default: its name]")
@click.option(
    "--visibility", type=click.Choice(_VISIBILITIES[:2]), help="Of new packages. [default: organisation]"
)
@click.option("--hold/--no-hold", "holds_releases", default=None, help="New releases wait for a reviewer.")
@click.option("--quota-mb", type=click.IntRange(0, 1 << 40), help="For all of its files. 0 is no limit.")
@click.option("--main", "is_main", flag_value=True, default=None, help="Serve its policy as /policy.json.")
@with_storage
def set_organisation(database: Database, _: str, name: str, **options: Any) -> None:
    """Make an organisation, or change what is given."""
    with database.writing() as db:
        organisations.set_organisation(db, OPERATOR, name, _given(options))
        _say(*_organisation_lines(organisations.describe(db, OPERATOR, name.lower())))


@org.command("list")
@json_option
@with_storage
def list_organisations(database: Database, _: str, as_json: bool) -> None:
    """List organisations, with their teams."""
    with database.reading() as db:
        found = [organisations.describe(db, OPERATOR, name) for name in organisations.all_names(db)]
    lines = [line for each in found for line in _organisation_lines(each)]
    _say_result(found, lines, as_json=as_json)


def _organisation_lines(about: dict[str, Any]) -> list[str]:
    prefixes = ", ".join(f"{prefix}-*" for prefix in about["prefixes"])
    visibility = "public" if about["visibility"] == "public" else "private"
    facts = [f"owns {prefixes or 'no prefix'}", f"new packages are {visibility}"]
    if about["holds_releases"]:
        facts.append("releases wait for review")
    if about["leavers"]:
        facts.append(f"has removed {', '.join(about['leavers'])}")
    quota = f" of {about['quota_mb']}" if about["quota_mb"] else ""
    facts.append(f"uses {about['used_bytes'] / (1 << 20):.1f}{quota} MiB")
    return [f"{about['name']}: {'; '.join(facts)}", *(f"  {_team_line(team)}" for team in about["teams"])]


def _team_line(team: dict[str, Any]) -> str:
    parts = (
        f"{key} {', '.join(team[key])}" for key in ("roles", "groups", "members", "prefixes") if team[key]
    )
    return f"{team['name']}: {'; '.join(parts)}"


@click.group()
def team() -> None:
    """Make, change and remove teams."""


@team.command("set")
@click.argument("name", metavar="ORGANISATION/TEAM")
@click.option(
    "--role", "roles", multiple=True, type=click.Choice(organisations.ROLES), help="[default: reader]"
)
@click.option("--group", "groups", multiple=True, help="Whoever the provider puts in this group is a member.")
@click.option(
    "--member", "members", multiple=True, metavar="USER", help="So is this user, such as a machine."
)
@click.option("--prefix", "prefixes", multiple=True, help="New names under it are private to the team.")
@with_storage
def set_team(database: Database, _: str, name: str, **options: Any) -> None:
    """Make a team, or change it. Each option may be repeated, and replaces its list; '' empties it."""
    with database.writing() as db:
        organisations.set_team(db, OPERATOR, name, _given(options))
        found = organisations.describe(db, OPERATOR, name.lower().partition("/")[0])["teams"]
    _say(*(_team_line(each) for each in found if each["name"] == name.lower()))


@team.command("remove")
@click.argument("name", metavar="ORGANISATION/TEAM")
@with_storage
def remove_team(database: Database, _: str, name: str) -> None:
    """Remove a team that has no packages."""
    with database.writing() as db:
        organisations.remove_team(db, OPERATOR, name)


@click.command("access")
@click.argument("package")
@click.option(
    "--owner", metavar="ORGANISATION[/TEAM]", help="Its roles take the place of the package's owners."
)
@click.option("--visibility", type=click.Choice(_VISIBILITIES))
@json_option
@with_storage
def set_access(
    database: Database, _: str, package: str, owner: str | None, visibility: str | None, as_json: bool
) -> None:
    """Show or change whose a package is, and who sees it."""
    with database.writing() as db:
        if owner or visibility:
            organisations.set_access(db, OPERATOR, ids.name_or_id(package), owner, visibility)
        ownership = access.require(db, OPERATOR, "read", ids.name_or_id(package))
    found = {key: getattr(ownership, key) for key in ("name", "organisation", "team", "visibility", "owners")}
    whose = ownership.team or ownership.organisation or ", ".join(ownership.owners)
    _say(
        json.dumps(found)
        if as_json
        else f"{ownership.name} belongs to {whose}; visibility: {ownership.visibility}"
    )


@click.group()
def user() -> None:
    """List users, and end or restore one's access."""


@user.command("list")
@json_option
@with_storage
def list_users(database: Database, _: str, as_json: bool) -> None:
    """List everyone who has signed in, had a token or been named in a team."""
    with database.reading() as db:
        rows = people.list_users(db)
    lines = [
        f"{row['name']}  {'removed' if row['has_left'] else ', '.join(row['teams'])}".rstrip() for row in rows
    ]
    _say_result(rows, lines, as_json=as_json)


@user.command("remove")
@click.argument("name")
@json_option
@with_storage
def remove_user(database: Database, _: str, name: str, as_json: bool) -> None:
    """End a leaver's tokens, sessions and trusted CI jobs on every replica, and refuse their sign-in."""
    with database.writing() as db:
        done = people.remove(db, OPERATOR, name)
    lines = [f"Removed {done['user']}. Tokens and sessions ended: {done['tokens']}."]
    lines += [
        f"A CI job that they trusted can no longer publish {each}." for each in done["trusted_publishers"]
    ]
    lines += [f"{each} has no other owner: an admin can add one." for each in done["sole_owner_of"]]
    _say(json.dumps(done) if as_json else "\n".join(lines))


@user.command("restore")
@click.argument("name")
@with_storage
def restore_user(database: Database, _: str, name: str) -> None:
    """Let a name sign in again, from whichever account has it now. Its old tokens stay ended."""
    with database.writing() as db:
        people.restore(db, OPERATOR, name)


@click.command()
@click.argument("package", metavar="NAME[@RANGE]")
@json_option
@with_storage
def who(database: Database, _: str, package: str, as_json: bool) -> None:
    """Show who downloaded a package, and which machines report it, from whatever source."""
    name = re.split(r"(?<=[^:])@" if package.startswith("git:") else r"(?<=[^:])[@<>=!~]", package)[0]
    version = package.removeprefix(name).removeprefix("@").removeprefix("==")
    name = name.strip()
    with database.reading() as db:
        found = holders.holders(db, ids.name_or_id(name) if ids.is_id(name) else canonical(name), version)
        if name != canonical(name) and not ids.is_id(name):  # npm and git keep a name as it is written
            found["machines"] += holders.holders(db, name, version)["machines"]
    lines = [f"downloaded  {r['version']}  {r['user']}  {r['last']}" for r in found["downloads"]]
    keys = ("version", "user", "reported", "machine", "place", "source")
    lines += ["installed   " + "  ".join(row[key] for key in keys) for row in found["machines"]]
    _say_result(found, lines or [f"Nobody is known to have {package}."], as_json=as_json)


COMMANDS = (org, team, set_access, user, who)
