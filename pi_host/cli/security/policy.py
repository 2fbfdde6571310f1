"""`pi policy`."""

import json
from pathlib import Path

import click

from pi_host.cli.output import note, result, result_json, warn
from pi_host.cli.packages.options import json_option
from pi_host.config.places import Places
from pi_host.packages.report.draft_policy import refusals_in_locks
from pi_host.packages.upkeep import refresh
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.trust.decisions import standing_trust


@click.command("policy")
@click.option(
    "--refresh", "refreshing", is_flag=True, help="Fetch any remote policy, and the advisories, now."
)
@click.option(
    "--test",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Say what this policy would refuse in the locks. Exits 1 if anything.",
)
@json_option
def policy_command(refreshing: bool, test: Path | None, as_json: bool) -> None:
    """Show the rules in force, and the file of each. They bind this program, and no other."""
    places = Places.find()
    problems = refresh(places) if refreshing else []
    for problem in problems:
        warn(problem)
    rulebook = Rulebook(places)
    if test:
        refusals = refusals_in_locks(places, rulebook.for_draft(test.absolute()))
        if as_json:
            result_json(refusals)
        else:
            result("\n".join(refusals) or "It refuses nothing in the locks.")
        click.get_current_context().exit(bool(refusals))
    in_force = rulebook.for_session(standing_trust(places)).files
    files = in_force + [file for file in rulebook.for_project.files if file not in in_force]
    if as_json:
        result_json([{"file": str(f.path), "rules": f.written, "inForce": f in in_force} for f in files])
    else:
        for file in files:
            result(str(file.path) if file in in_force else f"{file.path} (not in force until `pi trust`)")
            for key, rule in file.written.items():
                result(f"  {key}: {json.dumps(rule)}")
    if not files:
        note("There is no policy.")
    click.get_current_context().exit(bool(problems))
