"""Handovers: each is one key's signed word that another now signs a policy in its place."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.signatures import key_signer, verify_bundle
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

# {"key": the next key, in PEM, "signature": a Sigstore bundle over `handover_text`, by the key before it}
Handover = Mapping[str, Any]


class Chain(NamedTuple):
    """The keys that have signed a policy, oldest first, and the handovers between them."""

    keys: Sequence[str]
    handovers: Sequence[Handover]


def handover_text(old_key: str, new_key: str) -> bytes:
    """Return what the old key signs. Both keys are public, in PEM."""
    return f"pi hands a policy over from {key_signer(old_key)} to {key_signer(new_key)}\n".encode()


def follow(first_key: str, handovers: Iterable[Any]) -> Chain:
    """Follow handovers from a key, and pass over any that the key then in charge did not sign.

    So a key hands over once, and one that has done so never comes back.
    """
    keys, followed = [first_key], []
    for handover in handovers:
        try:
            is_new = key_signer(handover["key"]) not in map(key_signer, keys)
            text, signature = handover_text(keys[-1], handover["key"]), handover["signature"]
        except (PiError, KeyError, TypeError):
            continue
        if is_new and is_signed_by(keys[-1], text, signature):
            keys.append(handover["key"])
            followed.append(handover)
    return Chain(keys, followed)


def handovers_in(table: Mapping[str, Any]) -> list[Any]:
    """Return the `handovers` of a policy, or of a machine's copy of one. Nothing in them is checked yet."""
    listed = table.get("handovers")
    return listed if isinstance(listed, list) else []


def check_last_key_signed(file: Path, policy: Mapping[str, Any]) -> None:
    """Raise if machines would refuse a policy's file for its handovers, whose types have been checked."""
    if not (handovers := handovers_in(policy)):
        return
    chain = follow(handovers[0]["key"], handovers[1:])
    if len(chain.keys) < len(handovers):
        raise PiError(
            f"{file}: its `handovers` are not one chain", "Restore them as `pi handover` wrote them."
        )
    if not is_signed_by(chain.keys[-1], file.read_bytes(), read_json(Path(f"{file}.sigstore.json"))):
        raise PiError(
            f"{file} is not signed by {key_signer(chain.keys[-1])}, to which it was handed over",
            f"Run `pi sign {file} --key KEY` with that key.",
        )


def is_signed_by(key: str, data: bytes, bundle: Mapping[str, Any]) -> bool:
    """Say whether a bundle is this key's signature of these bytes."""
    try:
        check_signed_by(key, data, bundle)
    except PiError:
        return False
    return True


def check_signed_by(key: str, data: bytes, bundle: Mapping[str, Any]) -> None:
    """Raise unless a bundle is this key's signature of these bytes."""
    verify_bundle(data, bundle, keys=[key], root=_no_root)


def _no_root() -> Any:
    raise PiError("it is signed by an identity, and must be signed by the key")
