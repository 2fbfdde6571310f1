"""The `pi registry` commands for an organisation: teams, access, review, policy and who has what."""

from pathlib import Path
from typing import Any

import click

from pi_common.ranges import parse_index_source
from pi_host.cli.output import note, result, result_json
from pi_host.cli.packages.options import columns, json_option
from pi_host.cli.registry.options import (
    FILE,
    find_registry,
    index_option,
    package_name,
    public_key_option,
    split_release,
)
from pi_host.cli.registry.signing import attach, signatures_for
from pi_host.config.places import Places
from pi_host.packages.registry_client import Registry
from pi_host.security.gate.rulebook import Rulebook, check_draft
from pi_host.security.signatures.public_keys import read_public_key
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

_release_argument = click.argument("release", metavar="NAME@VERSION")
_note_option = click.option("--note", "text", default="", help="For its publishers and reviewers.")
_seen_option = click.option(
    "--seen",
    type=click.IntRange(0),
    default=0,
    metavar="COUNT",
    help="How many earlier decisions on it you have read. One that you have not is never overturned.",
)
_LISTS = ("roles", "groups", "members", "prefixes")


@click.command()
@click.argument("name", metavar="ORGANISATION[/TEAM]")
@click.option(
    "--role", "roles", multiple=True, type=click.Choice(["reader", "publisher", "reviewer", "admin"])
)
@click.option("--group", "groups", multiple=True, help="Whoever the provider puts in this group is a member.")
@click.option(
    "--member", "members", multiple=True, metavar="USER", help="So is this user, such as a machine."
)
@click.option("--prefix", "prefixes", multiple=True, help="New names under it are private to the team.")
@click.option("--remove", is_flag=True, help="Remove the team.")
@index_option
@json_option
def team(name: str, remove: bool, index: str | None, as_json: bool, **lists: tuple[str, ...]) -> None:
    """List an organisation's teams, or make or change one. Each option replaces its list; '' empties it."""
    organisation, _, short = name.lower().partition("/")
    changes = {key: values for key, values in lists.items() if values}
    if (changes or remove) and not short:
        raise click.UsageError("say which team: ORGANISATION/TEAM.")
    registry = find_registry(index)
    if changes or remove:
        registry.api(
            "DELETE" if remove else "PUT", "organisations", organisation, "teams", short, json=changes
        )
    found = registry.api("GET", "organisations", organisation)
    rows = [[each["name"], *(",".join(each[key]) or "-" for key in _LISTS)] for each in found["teams"]]
    if as_json:
        return result_json(found)
    lines = [columns([["team", *_LISTS], *rows])]
    if found["leavers"]:
        lines.append(f"Removed from {organisation}: {', '.join(found['leavers'])}")
    return result("\n".join(lines))


@click.command()
@click.argument("name")
@click.option(
    "--owner", metavar="ORGANISATION[/TEAM]", help="Its roles take the place of the package's owners."
)
@click.option("--visibility", type=click.Choice(["public", "organisation", "team"]))
@index_option
@json_option
def access(name: str, owner: str | None, visibility: str | None, index: str | None, as_json: bool) -> None:
    """Show or change whose a package is, and who sees it."""
    registry, name = find_registry(index), package_name(name)
    if owner or visibility:
        registry.api("PUT", "packages", name, "access", json={"owner": owner, "visibility": visibility})
    found = registry.api("GET", "packages", name)
    it = {key: found.get(key) for key in ("name", "organisation", "team", "visibility", "owners")}
    whose = it["team"] or it["organisation"] or ", ".join(it["owners"])
    said = f"{it['name']} belongs to {whose}; visibility: {it['visibility'] or 'public'}"
    return result_json(it) if as_json else result(said)


@click.command()
@click.argument("organisation")
@click.argument("user")
@click.option("--restore", is_flag=True, help="Let them be in its teams again.")
@index_option
def leaver(organisation: str, user: str, restore: bool, index: str | None) -> None:
    """Remove a user from every team of an organisation, whatever groups the provider gives them."""
    steps = ("organisations", organisation.lower(), "leavers", user)
    if restore:
        find_registry(index).api("DELETE", *steps)
        return result(f"{user} can be in the teams of {organisation} again.")
    done = find_registry(index).api("PUT", *steps)
    lines = [f"Removed {done['user']} from {', '.join(done['teams'])}."]
    lines += [
        f"A CI job that they trusted can no longer publish {name}." for name in done["trusted_publishers"]
    ]
    return result("\n".join(lines))


@click.command()
@click.option("--rejected", is_flag=True, help="List those that were rejected, and why.")
@index_option
@json_option
def reviews(rejected: bool, index: str | None, as_json: bool) -> None:
    """List the releases that wait for approval, each with the page that shows what it changes."""
    registry = find_registry(index)
    found = registry.api("GET", "reviews", params={"state": "rejected" if rejected else "held"})
    if as_json:
        return result_json(found)
    if not found:
        return note("No release is rejected." if rejected else "No release is waiting. See also --rejected.")
    rows = []
    for each in found:
        page = registry.page_of(each["name"], each["version"])
        rows.append([f"{each['name']}@{each['version']}", ",".join(each["publishers"]), page])
        if rejected:
            last = each["decisions"][-1]
            rows[-1].append(" ".join(f"{last['by']}: {last['note']}".split()))
    return result(columns(rows))


@click.command()
@_release_argument
@click.option("--key", type=FILE, help="Also sign its files with this key.")
@click.option("--sha256", multiple=True, help="Only if these are its files. [default: those that it has now]")
@_note_option
@_seen_option
@public_key_option
@index_option
def approve(
    release: str,
    key: Path | None,
    sha256: list[str],
    text: str,
    seen: int,
    public_key: Path | None,
    index: str | None,
) -> None:
    """Let a held release into the index. Whoever published it cannot."""
    registry = find_registry(index)
    package = _release(registry, release)
    digests = [file["sha256"] for file in package["files"]]
    if sha256 and set(sha256) != set(digests):
        raise PiError(f"the files of {release} are not those that you named", "Review it again.")
    signatures = signatures_for(registry, package, key, None, public_key) if key else {}
    _decide(registry, package, "approve", {"sha256": digests, "note": text, "seen": seen})
    result(f"Approved {package['name']} {package['version']}")
    _sign(registry, package, signatures)


@click.command()
@_release_argument
@_note_option
@_seen_option
@index_option
def reject(release: str, text: str, seen: int, index: str | None) -> None:
    """Keep a held release out of the index, or take an approval back."""
    registry = find_registry(index)
    package = _release(registry, release)
    _decide(registry, package, "reject", {"note": text, "seen": seen})
    result(f"Rejected {package['name']} {package['version']}")
    if package["review"]["state"] == "approved":
        note(f"It has left the index. Machines that have it keep it: see `pi registry who {release}`.")


def _decide(registry: Registry, package: Any, action: str, body: dict[str, Any]) -> None:
    """Send a decision. If it would overturn one that the reviewer has not seen, say how to go on."""
    try:
        registry.api("POST", "packages", package["name"], "releases", package["version"], action, json=body)
    except PiError as error:
        made = len((package["review"] or {}).get("decisions", ()))
        if made != body["seen"] and error.message.startswith("nothing was changed"):
            raise PiError(error.message, f"To {action} it all the same, add --seen {made}.") from None
        raise


@click.command()
@_release_argument
@click.option(
    "--key", type=FILE, help="Sign with this key. Without it, sign as an identity, in Sigstore's log."
)
@click.option("--trust-config", type=FILE, help="The client configuration of a private Sigstore instance.")
@public_key_option
@index_option
def sign(
    release: str, key: Path | None, trust_config: Path | None, public_key: Path | None, index: str | None
) -> None:
    """Add your signature to a published release's files. It can never be taken off."""
    registry = find_registry(index)
    package = _release(registry, release)
    _sign(registry, package, signatures_for(registry, package, key, trust_config, public_key))


def _release(registry: Registry, release: str) -> Any:
    """Look up the one release that is named. A range names none."""
    from packaging.utils import canonicalize_version
    from packaging.version import InvalidVersion, Version

    name, version = split_release(release)
    if ":" not in name:
        try:
            Version(version)
        except InvalidVersion:
            raise click.UsageError(f"{version} is not an exact version.") from None
    package = registry.api("GET", "packages", name, params={"version": version})
    mirror = package.get("mirror") or {}
    if mirror.get("commit"):
        is_named = version in mirror["refs"] or mirror["commit"].startswith(version)
    else:
        is_named = canonicalize_version(version) == canonicalize_version(package["version"])
    if not (is_named or version == package["version"]):
        raise PiError(f"{name} has no release {version}")
    return package


def _sign(registry: Registry, package: Any, signatures: dict[str, Any]) -> None:
    for line in attach(registry, package, signatures):
        result(line)


@click.command()
@click.argument("organisation")
@click.argument("file", type=FILE)
@public_key_option
@index_option
def policy(organisation: str, file: Path, public_key: Path | None, index: str | None) -> None:
    """Have the registry serve a policy, with the signature that `pi sign FILE` left beside it."""
    if not (bundle := Path(f"{file}.sigstore.json")).exists():
        raise PiError(f"{file} is not signed", f"Run `pi sign {file} --key KEY`.")
    try:
        text = file.read_bytes().decode()  # the very bytes that were signed
    except UnicodeDecodeError:
        raise PiError(f"{file} is not in UTF-8", "Save it so, and sign it again.") from None
    check_draft(text.removeprefix("\ufeff"), file, Places.find())  # a mistake would stop every machine
    registry = find_registry(index)
    body = {
        "text": text,
        "bundle": read_json(bundle),
        "public_key": public_key and read_public_key(public_key)[0],
    }
    answer = registry.api("PUT", "organisations", organisation, "policy", json=body)
    result(f"{registry.url}/organisations/{organisation}/policy.json is signed by {answer['signer']['name']}")


@click.command()
@click.argument("release", metavar="NAME[@RANGE]")
@index_option
@json_option
def who(release: str, index: str | None, as_json: bool) -> None:
    """Show who downloaded a package, and which machines report having it."""
    parsed = parse_index_source(release)
    name, version = (parsed[0], parsed[2]) if parsed else split_release(release, version_needed=False)
    name = f"pypi:{name}" if parsed and release.startswith("pypi:") else name
    found = find_registry(index).api("GET", "packages", name, "holders", params={"version": version})
    if as_json:
        return result_json(found)
    rows = [["downloaded", r["version"], r["user"], r["last"], ""] for r in found["downloads"]]
    rows += [
        ["installed", r["version"], r["user"], r["reported"], f"{r['machine']}  {r['place']}  {r['source']}"]
        for r in found["machines"]
    ]
    for row, holder in zip(rows, (*found["downloads"], *found["machines"]), strict=True):
        row[-1] += f"  through {holder['through']}" if holder.get("through") else ""
    return result(columns(rows)) if rows else note(f"Nobody is known to have {release}.")


@click.command()
@json_option
def report(as_json: bool) -> None:
    """Send what is installed on this machine to the registry that policy names in `reportTo`."""
    from pi_host.packages.inventory import send_reports

    places = Places.find()
    if not (urls := Rulebook(places).for_user.report_to):
        raise PiError("no policy has `reportTo`, so nothing was sent")
    sent = {url: send_reports(places, url) for url in urls}
    lines = [f"Reported to {url}: {', '.join(each) or 'nothing is installed'}" for url, each in sent.items()]
    return result_json(sent) if as_json else result("\n".join(lines))


COMMANDS = (team, leaver, access, reviews, approve, reject, sign, policy, who, report)
