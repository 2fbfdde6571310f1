"""`pi trust`: deciding whether this project's own resources load."""

from contextlib import suppress

import click

from pi_host.cli.output import note, result, result_json
from pi_host.config.places import Places
from pi_host.security.trust import decisions as trust
from pi_host.security.trust.project_files import hash_files
from pi_host.security.trust.project_settings import package_settings
from pi_sdk.errors import PiError

_BASES = {
    "empty": "has nothing that needs trust",
    "path": "is trusted, whatever it holds",
    "content": "is trusted as it is now",
    "default": "is trusted by defaultProjectTrust",
    "refused": "is not trusted: you refused it",
    "changed": "is not trusted: it has changed since you trusted it",
    "undecided": "is not trusted",
}


@click.command("trust")
@click.option("--always", is_flag=True, help="Trust this path for good, whatever it comes to hold.")
@click.option("--revoke", is_flag=True, help="Take trust back.")
@click.option("--status", is_flag=True, help="Say whether it is trusted, and what has changed.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
def trust_command(always: bool, revoke: bool, status: bool, as_json: bool) -> None:
    """Trust this project's resources as they are now. A change to them asks again."""
    if always + revoke + status > 1:
        raise click.UsageError("--always, --revoke and --status do not go together.")
    places = Places.find()
    files: list[str] = []
    if always:
        trust.decide_path(places, True)
    elif revoke:
        trust.revoke(places)
    elif not status:
        hashes = hash_files(places, {})
        trust.trust_content(places, hashes)
        files = sorted(hashes)
    now = trust.trust_status(places, trust.default_trust(places))
    settings = package_settings(places)
    if as_json:
        result_json(
            {
                "project": str(places.cwd),
                "trusted": now.trusted,
                "basis": now.basis,
                "changes": now.changes,
                "packageConfig": settings,
            }
        )
    else:
        parts = [f"{places.cwd} {_BASES[now.basis]}.", trust.listing([*now.changes, *files])]
        if not revoke:
            parts.append(trust.settings_in_words(places))
        result("\n".join(filter(None, parts)))
    if settings and now.trusted:
        _name_held_packages(places)


def _name_held_packages(places: Places) -> None:
    """Trust in a project does not hand it the secrets of the user's packages."""
    from pi_host.packages.load.installed import installed_packages
    from pi_host.packages.load.package_config import settings_problems
    from pi_host.security.gate.rulebook import Rulebook

    with suppress(PiError):  # a file that cannot be read is reported by the agent
        packages = installed_packages(places, Rulebook(places).for_project).packages
        for origin, problem in settings_problems(packages, places, True).items():
            note(f"{origin} will not load here yet: {problem}")
