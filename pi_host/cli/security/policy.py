"""`pi policy`."""

import json
from pathlib import Path

import click

from pi_host.cli.output import note, result, result_json, warn
from pi_host.cli.packages.options import json_option
from pi_host.config.places import Places
from pi_host.packages.modules import modules_of
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import all_installations
from pi_host.packages.scopes.locked import read_all_locked
from pi_host.packages.upkeep import refresh
from pi_host.security.audit.recall import Recalls, check_recall
from pi_host.security.policy.combined import Policy, Subject, judge_modules
from pi_host.security.policy.file import read_policy_file
from pi_sdk.errors import PiError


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
    if test:
        refusals = _refusals(places, Policy.of([read_policy_file(test.absolute(), places)], places))
        result_json(refusals) if as_json else result(
            "\n".join(refusals) or "It refuses nothing in the locks."
        )
        click.get_current_context().exit(bool(refusals))
    files = [
        {"file": str(each.path), "rules": each.table} for each in Policy.load(places, project=True).files
    ]
    if as_json:
        result_json(files)
    for each in Policy.load(places, project=True).files if not as_json else ():
        result(
            "\n".join([str(each.path), *(f"  {key}: {json.dumps(rule)}" for key, rule in each.table.items())])
        )
    if not files:
        note("There is no policy.")
    click.get_current_context().exit(bool(problems))


def _refusals(places: Places, policy: Policy) -> list[str]:
    """Signers are taken at the lock's word."""
    refusals, names, recalls = [], set(), Recalls(places)
    for scope in ScopeFiles.both(places):
        origins = {item.pin.id: item.origins for item in all_installations(scope.state().now).values()}
        for pin in (pin for locked in read_all_locked(scope) for pin in locked.pins):
            names.add(pin.name)
            try:
                policy.judge(
                    Subject(pin.name, pin.version, origins.get(pin.id, [pin.id]), pin.signer, pin.library)
                )
                judge_modules(policy, modules_of(pin.modules), pin.name)
                check_recall(policy, pin.name, recalls.against(pin.releases))
                if pin.kind == "folder":
                    policy.check_managed(pin.name)
            except PiError as error:
                refusals.append(error.message)
    return refusals + [f"{name} is required, and in no lock" for name in policy.required if name not in names]
