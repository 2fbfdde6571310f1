"""The commands that make and check signatures: keygen, sign and verify."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from pi_common.signatures import Signer, attestation_bundles
from pi_host.cli.output import note, result, result_json
from pi_host.cli.packages.options import json_option, local_option, open_manager, source_options
from pi_host.config.places import Places
from pi_host.packages.prompts import has_terminal
from pi_host.packages.resolve.resolver import NotAPackage, Resolver
from pi_host.packages.scopes.entries import typed_source
from pi_host.packages.scopes.locked import read_all_locked
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.sandbox.compiled import forget_compiled
from pi_host.security.signatures.matching import signer_matches
from pi_host.security.signatures.public_keys import read_public_key
from pi_host.security.signatures.verification import Verifier, read_signed
from pi_host.security.trust.decisions import own_change
from pi_host.web.network import offline_by_default
from pi_sdk.errors import PiError
from pi_sdk.files import read_json, write_atomically

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("keygen")
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
def keygen_command(path: Path) -> None:
    """Write a signing key to PATH and its public half to PATH.pub. PI_KEY_PASSWORD encrypts it."""
    from pi_host.security.signatures.signing import generate_key

    result(str(generate_key(path)))
    note(f"Keep {path} secret. Users name {path}.pub under `signers` in their policy.json.")


@click.command("sign")
@click.argument("files", nargs=-1, required=True, type=_FILE)
@click.option(
    "--key", type=_FILE, help="Sign with this key. Without it, sign as an identity, in Sigstore's log."
)
@click.option("--trust-config", type=_FILE, help="The client configuration of a private Sigstore instance.")
def sign_command(files: tuple[Path, ...], key: Path | None, trust_config: Path | None) -> None:
    """Sign files, writing FILE.sigstore.json beside each."""
    from pi_host.security.signatures.signing import sign_keyless, sign_with_key

    for file in files:
        data, target = read_signed(file), Path(f"{file}.sigstore.json")
        if key:
            write_atomically(target, sign_with_key(data, key))
        else:
            write_atomically(target, sign_keyless(data, browser=has_terminal(), trust_config=trust_config))
        result(str(target))


@click.command("approve")
@click.argument("source")
@click.option("--key", type=_FILE, help="Sign with this key. Without it, sign as an identity.")
@local_option
@source_options
def approve_command(source: str, key: Path | None, local: bool, **flags: Any) -> None:
    """Sign someone else's release. A policy that lists you for it then accepts it."""
    from pi_host.security.signatures.reviews import FOLDER, approval_of
    from pi_host.security.signatures.signing import sign_keyless, sign_with_key

    with open_manager(**flags) as manager:
        scope = manager.project if local else manager.user
        fetcher = manager.fetcher(scope, manager.rulebook.for_scope(scope.name).only_to_look())
        wanted = typed_source(source, scope)
        try:
            node = Resolver(fetcher, [], {}).resolve([wanted]).nodes[wanted.id]
        except NotAPackage:
            if not wanted.has_releases:
                raise
            node = Resolver(fetcher, [], {}, alone=True).resolve([wanted]).nodes[wanted.id]  # an MCP server
        if not node.artefact:
            raise PiError(f"{source} is a folder, which has no fixed content to approve")
        name, data = approval_of(fetcher.store.archive(node.artefact.record.key), node.pin.commit)
    signature = (
        sign_with_key(data, key) if key else sign_keyless(data, browser=has_terminal(), trust_config=None)
    )
    with own_change(scope.places) if local else nullcontext():
        write_atomically(scope.folder / FOLDER / name, signature)
    note(f"Approved {node.pin.name} {node.pin.release}, and not what it brings or needs.")
    result(str(scope.folder / FOLDER / name))


@click.command("verify")
@click.argument("file", required=False, type=_FILE)
@click.option(
    "--bundle", type=_FILE, help="Its Sigstore bundle or attestation. [default: FILE.sigstore.json]"
)
@click.option("--key", type=_FILE, help="The public key that must have signed it.")
@click.option("--identity", help="The identity that must have signed it; * matches any text.")
@click.option("--issuer", help="The URL of that identity's issuer.")
@click.option("--trusted-root", type=_FILE, help="Trust this Sigstore root, not the public one.")
@click.option("--offline", is_flag=True, help="Do not refresh the public trusted root.")
@local_option
@json_option
def verify_command(
    file: Path | None,
    bundle: Path | None,
    key: Path | None,
    identity: str | None,
    issuer: str | None,
    trusted_root: Path | None,
    offline: bool,
    local: bool,
    as_json: bool,
) -> None:
    """Check everything installed against the locks or, given a FILE, check its signature."""
    if file is None:
        if bundle or key or identity or issuer or trusted_root:
            raise click.UsageError("those options are for checking a FILE.")
        return _verify_installed(offline, local, as_json)
    if key and not (identity or issuer):
        pem, wanted = read_public_key(key)
    elif identity and issuer and not key:
        pem, wanted = "", Signer(identity, issuer)
    else:
        raise click.UsageError("say who must have signed it: --key, or --identity and --issuer.")
    root = trusted_root or Rulebook(Places.find()).for_user.trusted_root
    verifier = Verifier([pem], root, offline=offline or offline_by_default())
    try:
        signer = _verify_file(verifier, file, bundle or Path(f"{file}.sigstore.json"), wanted)
    except PiError as error:
        if as_json:
            result_json({"file": str(file), "ok": False, "error": error.message})
        raise PiError(f"{file}: {error.message}", error.hint) from None
    if as_json:
        return result_json({"file": str(file), "ok": True, "signer": asdict(signer)})
    return result(f"{file} is signed by {signer}")


def _verify_file(verifier: Verifier, file: Path, bundle: Path, wanted: Signer) -> Signer:
    if not bundle.exists():
        raise PiError(f"{bundle} does not exist", "Name its signature with --bundle.")
    document = read_json(bundle)
    is_attestation = document.keys() & {"attestation_bundles", "verification_material"}
    bundles = attestation_bundles(document) if is_attestation else [document]
    subject = file.name if is_attestation else None
    verified = verifier.verify(file, [{"bundle": item, "subject": subject} for item in bundles])
    for signer in verified.signers:
        if signer_matches(wanted, signer):
            return signer
    found = (
        f"it is signed by {verified.signers[0]}"
        if verified.signers
        else verified.doubt or "it has no signature"
    )
    raise PiError(f"not signed by {wanted}: {found}")


def _verify_installed(offline: bool, local: bool, as_json: bool) -> None:
    from pi_host.packages.other_agents.copies import copy_faults
    from pi_host.packages.report.integrity import verify_scope

    with open_manager(offline) as manager:
        forget_compiled(manager.places)
        outcomes = [
            verify_scope(locked, manager.fetcher(scope), manager.rules_at_start(scope))
            for scope in manager.scopes_for(local)
            for locked in read_all_locked(scope)
        ]
        in_copies = [
            fault
            for scope in manager.scopes_for(local)
            for fault in copy_faults(scope, manager.rulebook.for_scope(scope.name))
        ]
    checked, in_store = (
        sum(count for count, _ in outcomes),
        [fault for _, found in outcomes for fault in found],
    )
    faults = in_store + in_copies
    if as_json:
        result_json({"ok": not faults, "checked": checked, "faults": list(map(asdict, faults))})
    else:
        result("\n".join(map(str, faults)) or f"Checked {checked} against the locks: all match.")
    if any(fault.rule is None for fault in in_store):
        note("`pi install` restores changed and missing files.")
    if in_copies and any(fault.rule for fault in in_store):  # then `pi install` is refused too
        note("Other agents keep their copies of a refused package until `pi update` or `pi remove`.")
    elif in_copies:
        note("`pi install` renews the copies for other agents. Delete a changed one first.")
    click.get_current_context().exit(bool(faults))
