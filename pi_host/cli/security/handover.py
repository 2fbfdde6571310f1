"""`pi handover`."""

import json
from pathlib import Path

import click

from pi_common.signatures import key_signer
from pi_host.cli.output import note, result
from pi_host.config.places import Places
from pi_host.security.gate.rulebook import check_rules
from pi_host.security.signatures.handovers import handover_text, handovers_in, is_signed_by
from pi_host.security.signatures.signing import public_half, sign_with_key
from pi_sdk.errors import PiError
from pi_sdk.files import format_json, read_json, write_atomically
from pi_sdk.text import read_text

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("handover")
@click.argument("file", type=_FILE)
@click.option("--key", "old", type=_FILE, required=True, help="The private key that signs the policy now.")
@click.option("--to", "new", type=_FILE, required=True, help="The private key that signs it from now on.")
def handover_command(file: Path, old: Path, new: Path) -> None:
    """Hand a published policy over to a new key, with no new file on the machines.

    This adds the old key's word to FILE, raises its serial, and signs it with the new key.
    """
    policy = check_rules(read_text(file), file, Places.find())
    old_key, new_key, earlier = public_half(old), public_half(new), handovers_in(policy)
    signature_file = Path(f"{file}.sigstore.json")
    if earlier and key_signer(earlier[-1]["key"]) != key_signer(old_key):
        raise PiError(
            f"{file} was last handed over to {key_signer(earlier[-1]['key'])}, and {old} is another key",
            "Pass that one as --key.",
        )
    if not earlier:
        _check_signs_it(old, old_key, file, signature_file)
    if key_signer(new_key) == key_signer(old_key) or _has_handed_over(new_key, policy):
        raise PiError(f"{new} has signed this policy before", "Make a new key with `pi keygen`.")

    signature = json.loads(sign_with_key(handover_text(old_key, new_key), old))
    handovers = [*earlier, {"key": new_key, "signature": signature}]
    data = format_json(read_json(file) | {"serial": policy.get("serial", 0) + 1, "handovers": handovers})
    write_atomically(file, data)
    write_atomically(signature_file, sign_with_key(data, new))
    result(f"{file} is now signed by {key_signer(new_key)}")
    note(f"Publish it with {signature_file.name}. Keep its `handovers` in every later version.")


def _check_signs_it(old: Path, old_key: str, file: Path, signature_file: Path) -> None:
    """Refuse a first handover from a key that did not sign the policy, as no machine would follow it."""
    if not is_signed_by(old_key, file.read_bytes(), read_json(signature_file)):
        raise PiError(
            f"{file} is not signed by {old}",
            f"If that is the key that machines name in `extends`, run `pi sign {file} --key {old}` first.",
        )


def _has_handed_over(key: str, policy: dict[str, object]) -> bool:
    return any(
        is_signed_by(key, handover_text(key, each["key"]), each["signature"]) for each in handovers_in(policy)
    )
