"""The commands that talk to a registry: publish, login, yank, and what owners do."""

import json
import os
import sys
from pathlib import Path

import click

from pi_host.authoring.secrets import refuse_secrets
from pi_host.cli.author import pack, secrets_option
from pi_host.cli.output import note, result, result_json, warn
from pi_host.cli.packages.options import columns, json_option
from pi_host.cli.registry import organisation
from pi_host.cli.registry.mirror import mirror_command
from pi_host.cli.registry.options import (
    FILE,
    find_registry,
    index_option,
    package_name,
    public_key_option,
    split_release,
)
from pi_host.config.logins import variable_token
from pi_host.config.places import Places
from pi_host.packages.prompts import has_terminal
from pi_host.packages.registry_client import TOKEN_VARIABLE, NotFound, Registry
from pi_sdk.errors import PiError
from pi_sdk.files import read_json, write_atomically

GITHUB = "https://token.actions.githubusercontent.com"
_UNCHECKED = "If it is policy that keeps it from running here, `pi pack` it and publish the wheel."
_WITHHELD = {"held": "Nobody can install it until a reviewer approves it:", "rejected": "It was rejected:"}
_undo_option = click.option("--undo", is_flag=True, help="Take it back.")


@click.command("publish")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, resolve_path=True, path_type=Path))
@index_option
@click.option("--key", type=FILE, help="Sign with this key first.")
@public_key_option
@secrets_option
@json_option
def publish_command(
    paths: tuple[Path, ...],
    index: str | None,
    key: Path | None,
    public_key: Path | None,
    allow_secrets: bool,
    as_json: bool,
) -> None:
    """Upload wheels, each with the signature beside it. A folder, by default this one, is checked and
    packed first. The token is PI_REGISTRY_TOKEN, that of `pi login`, or a CI job's own identity.
    """
    registry = find_registry(index)
    if not registry.token:
        registry.sign_in_as_job()
    paths = tuple(
        p for p in paths if not any(p.name.startswith(f"{other.name}.") for other in paths if other.is_file())
    )
    files = [_checked_wheel(p, allow_secrets) if p.is_dir() else p for p in paths or [Path.cwd()]]
    for file in files:
        if file.suffix == ".whl" and not allow_secrets:
            refuse_secrets(file)
        if key:
            from pi_host.security.signatures.signing import sign_with_key
            from pi_host.security.signatures.verification import read_signed

            write_atomically(Path(f"{file}.sigstore.json"), sign_with_key(read_signed(file), key))
    answers = []
    for file in files:
        answers.append(answer := registry.upload(file, public_key))
        if not as_json:
            verb = "Published" if answer["created"] else "Already published:"
            signers = " and ".join(signer["name"] for signer in answer["signers"])
            result(
                f"{verb} {answer['name']} {answer['version']}{f', signed by {signers}' if signers else ''}"
            )
            if "carriers" in answer:
                for name in answer["carriers"]:
                    note(f"  Its signature is beside it, in {name}")
            elif state := _WITHHELD.get(answer.get("review", "")):
                note(f"  {state} {registry.url}/packages/{answer['name']}/{answer['version']}")
            else:
                note(f"  {registry.url}/packages/{answer['name']}")
    if as_json:
        result_json(answers)


def _checked_wheel(folder: Path, allow_secrets: bool) -> Path:
    from pi_host.authoring.check import check

    problems = [each for each in check(folder).problems if not (allow_secrets and each.check == "secrets")]
    for problem in problems:
        note(f"{problem.level}: {problem.message}")
    if any(problem.level == "error" for problem in problems):
        raise PiError(f"{folder} does not pass `pi check`, so nothing was published", _UNCHECKED)
    return pack(folder, None, allow_secrets)


@click.command("login")
@click.argument("url", required=False, metavar="[NAME=]URL")
@click.option("--index", hidden=True)
@click.option("--device/--token", default=None, help="Sign in with a browser, or give a token.")
def login_command(url: str | None, index: str | None, device: bool | None) -> None:
    """Sign in to a registry, and install from it from now on.

    At a terminal, a registry with a sign-in provider has you confirm a code in a browser. Otherwise a token
    is asked for, piped in, or taken from PI_REGISTRY_TOKEN: `pi-registry token create USER` makes one.
    """
    registry = find_registry(url or index)
    registry.token = None if device else variable_token(os.environ, registry.url, [registry.url])
    registry.user = "__token__"
    if device or (device is None and has_terminal() and not registry.token):
        _sign_in(registry, is_needed=bool(device))
    if not registry.token:
        ask = f"Token for {registry.url}"
        typed = click.prompt(ask, hide_input=True, err=True) if has_terminal() else sys.stdin.readline(1000)
        registry.token = typed.lstrip("\ufeff").strip()
    if not registry.token:
        raise PiError("no token was given", f"Pipe it in, set {TOKEN_VARIABLE}, or pass --device.")
    who = registry.api("GET", "whoami")
    registry.save(Places.find())
    result(f"Logged in to {registry.url} as {who['user']}, until {who['expires'][:10]}.")
    for team, roles in who.get("teams", {}).items():
        note(f"  {team}: {', '.join(roles)}")


def _sign_in(registry: Registry, *, is_needed: bool) -> None:
    try:
        attempt = registry.start_sign_in()
    except NotFound:
        if is_needed:
            raise
        return
    address = attempt.get("verification_uri_complete") or attempt["verification_uri"]
    note(f"Open {address}\nand confirm the code {attempt['user_code']}")
    registry.finish_sign_in(attempt)


@click.command("yank")
@click.argument("name", metavar="NAME@VERSION")
@click.argument("version", required=False, metavar="")
@click.option("--reason", default="", help="Shown to whoever still installs it.")
@_undo_option
@index_option
def yank_command(name: str, version: str | None, reason: str, undo: bool, index: str | None) -> None:
    """Keep a release from being chosen. Locks and exact versions still get it, with a warning."""
    if not version:
        name, version = split_release(name)
    steps = ("packages", name, "releases", version, "yank")
    find_registry(index).api("DELETE" if undo else "PUT", *steps, json={"reason": reason})
    result(f"{'Restored' if undo else 'Yanked'} {name} {version}")


@click.group("registry", commands=[*organisation.COMMANDS, mirror_command])
def registry_command() -> None:
    """Look after your packages and your organisation on a registry."""


@registry_command.command()
@click.argument("name")
@click.option("--reason", default="", help="Such as what to use instead.")
@_undo_option
@index_option
def deprecate(name: str, reason: str, undo: bool, index: str | None) -> None:
    """Tell users that a package is no longer kept up. It still installs."""
    find_registry(index).api(
        "DELETE" if undo else "PUT", "packages", package_name(name), "deprecation", json={"reason": reason}
    )
    result(f"{name} is {'no longer ' * undo}deprecated")


@registry_command.command()
@click.argument("name")
@click.argument("record", type=FILE)
@index_option
def advise(name: str, record: Path, index: str | None) -> None:
    """Publish an advisory, from an OSV record in JSON. It replaces the earlier one of its id.

    NAME may be any package's id, such as npm:NAME, pypi:NAME or git:HOST/OWNER/REPO, mirrored or not.
    """
    document = read_json(record)
    try:
        find_registry(index).api("POST", "packages", package_name(name), "advisories", json=document)
    except NotFound as error:
        hint = None if ":" in name else f"For one from elsewhere, write pypi:{name} or npm:{name}."
        raise PiError(error.message, hint) from None
    result(f"Published {document['id']}")
    packages = [entry.get("package") or {} for entry in document["affected"]]
    named = sorted({f"{each['name']} ({each.get('ecosystem', 'PyPI')})" for each in packages if each})
    if len(named) > 1:
        warn(f"it speaks of {', '.join(named)}, and now applies to {name} alone. Publish it for each.")


@registry_command.command()
@click.argument("name")
@click.option("--add", multiple=True, metavar="USER")
@click.option("--remove", multiple=True, metavar="USER")
@index_option
@json_option
def owners(name: str, add: list[str], remove: list[str], index: str | None, as_json: bool) -> None:
    """List or change who owns a package."""
    registry = find_registry(index)
    for method, users in (("PUT", add), ("DELETE", remove)):
        for user in users:
            registry.api(method, "packages", name, "owners", user)
    now = registry.api("GET", "packages", name)["owners"]
    return result_json(now) if as_json else result("\n".join(now))


@registry_command.command()
@click.argument("name")
@click.option("--github", metavar="OWNER/REPOSITORY", help="Trust a workflow of this repository.")
@click.option("--workflow", default="release.yml", show_default=True)
@click.option("--issuer", metavar="URL", help="Trust jobs of another OIDC issuer, which have every --claim.")
@click.option("--claim", "claims", multiple=True, metavar="KEY=VALUE", help="* matches any text.")
@click.option("--remove", metavar="ID")
@index_option
@json_option
def trust(
    name: str,
    github: str | None,
    workflow: str,
    issuer: str | None,
    claims: list[str],
    remove: str | None,
    index: str | None,
    as_json: bool,
) -> None:
    """List or change the CI jobs that may publish a package with no token. The name may be a new one."""
    if not all("=" in claim for claim in claims) or (claims and not (github or issuer)):
        raise click.UsageError("--claim takes KEY=VALUE, and goes with --github or --issuer.")
    registry, steps = find_registry(index), ("packages", name, "publishers")
    wanted = dict(claim.split("=", 1) for claim in claims)
    if github:
        wanted = {"repository": github, "workflow_ref": f"{github}/.github/workflows/{workflow}@*"} | wanted
    if github or issuer:
        registry.api("POST", *steps, json={"issuer": issuer or GITHUB, "claims": wanted})
    if remove:
        registry.api("DELETE", *steps, remove)
    rows = registry.api("GET", *steps)
    table = [[row["id"], row["issuer"], json.dumps(row["claims"])] for row in rows]
    return result_json(rows) if as_json else result(columns(table))


@registry_command.command()
@click.argument("name")
@index_option
@json_option
def log(name: str, index: str | None, as_json: bool) -> None:
    """Show who did what to a package."""
    registry, events = find_registry(index), [{"id": 0}]
    while page := registry.api(
        "GET", "log", params={"package": package_name(name), "after": events[-1]["id"]}
    ):
        events += page
    rows = [
        [str(e[key]) for key in ("time", "user", "action")] + [json.dumps(e["details"])] for e in events[1:]
    ]
    return result_json(events[1:]) if as_json else result(columns(rows))


@registry_command.command()
@click.option("--revoke", is_flag=True, help="Also end the token, wherever else it is used.")
@index_option
def logout(revoke: bool, index: str | None) -> None:
    """Forget the saved token."""
    registry = find_registry(index)
    if revoke:
        registry.api("DELETE", "tokens", registry.api("GET", "whoami")["token"])
    registry.forget(Places.find())
    result(f"Logged out of {registry.url}")
