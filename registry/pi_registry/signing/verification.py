"""Checking the signatures that come with an upload. Whether to trust the signer is each user's policy."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from pi_common.signatures import (
    Signer,
    Unverifiable,
    attestation_bundles,
    key_signer,
    load_root,
    verify_bundle,
)
from pi_registry.refusal import Refusal
from pi_registry.settings import GITHUB
from pi_sdk.errors import PiError

MAX_SIGNATURE_BYTES = 1 << 20
_MAX_ATTESTATIONS = 8
_CURVE = ec.SECP256R1()
_PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1
_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


@dataclass(frozen=True)
class UploadedSignatures:
    """The signatures that came with a file, not yet checked."""

    bundle: bytes | None = None
    attestations: bytes | None = None  # a JSON list, by PEP 740
    public_key: bytes | None = None  # in PEM; needed unless the key is P-256


@dataclass(frozen=True)
class VerifiedSignatures:
    """Signatures that have been checked against their file, and who made them."""

    signers: list[Signer]  # the bundle's comes first
    bundle: bytes | None
    provenance: bytes | None  # the object to serve
    keys: dict[str, str]  # a signer's name -> its PEM


def verify(
    data: bytes, filename: str, given: UploadedSignatures, root_file: Path | None
) -> VerifiedSignatures:
    """Check every signature of a file. One bad signature refuses them all."""
    pems: dict[str, str] = {}

    def signer_of(bundle: dict[str, Any]) -> Signer:
        digest = hashlib.sha256(data).digest()
        keys = [_bare(given.public_key)] if given.public_key else list(possible_keys(digest, bundle))
        signer = verify_bundle(data, bundle, keys=keys, root=lambda: load_root(root_file), subject=filename)
        pems.update((signer.name, pem) for pem in keys if key_signer(pem) == signer)
        return signer

    try:
        signers = [signer_of(json.loads(given.bundle))] if given.bundle is not None else []
        attestations = json.loads(given.attestations or "[]")
        if not isinstance(attestations, list) or len(attestations) > _MAX_ATTESTATIONS:
            raise ValueError(f"`attestations` must be a list of up to {_MAX_ATTESTATIONS}")
        groups: dict[Signer, list[Any]] = {}
        for attestation in attestations:
            if "attestation_bundles" in attestation:
                raise ValueError("a provenance object, where an attestation is needed")
            groups.setdefault(signer_of(attestation_bundles(attestation)[0]), []).append(attestation)
    except Unverifiable as error:
        reason = f"{error.message}. It is damaged, or needs its public key: pi publish --public-key FILE"
        raise Refusal(400, f"the signature of {filename} does not verify: {reason}") from None
    except (PiError, ValueError, TypeError, RecursionError, UnsupportedAlgorithm) as error:
        raise Refusal(400, f"the signature of {filename} does not verify: {error}") from None
    bundles = [{"publisher": _publisher(signer), "attestations": group} for signer, group in groups.items()]
    provenance = json.dumps({"version": 1, "attestation_bundles": bundles}).encode() if bundles else None
    return VerifiedSignatures(list(dict.fromkeys([*signers, *groups])), given.bundle, provenance, pems)


def _bare(pem: bytes) -> str:
    """The key alone, without whatever else its file held."""
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return serialization.load_pem_public_key(pem).public_bytes(serialization.Encoding.PEM, form).decode()


def _publisher(signer: Signer) -> dict[str, Any]:
    workflow = re.fullmatch(r"https://github\.com/([^/]+/[^/]+)/\.github/workflows/([^@]+)@.*", signer.name)
    if workflow and signer.issuer == GITHUB:
        return {"kind": "GitHub", "repository": workflow[1], "workflow": workflow[2], "claims": None}
    return {"kind": "OIDC", "claims": {"iss": signer.issuer, "identity": signer.name}}


def possible_keys(digest: bytes, bundle: Any) -> Iterator[str]:
    """The P-256 key that a bundle names, worked out from its signature (SEC 1, section 4.1.6).

    A bundle holds only the key's fingerprint. An ECDSA signature fits two keys, and one has that
    fingerprint only if its holder signed these bytes. This only proposes a key: `verify_bundle` checks it.
    """
    with suppress(KeyError, TypeError, ValueError):
        hint = base64.b64decode(bundle["verificationMaterial"]["publicKey"]["hint"])
        r, s = utils.decode_dss_signature(base64.b64decode(bundle["messageSignature"]["signature"]))
        z, inverse = int.from_bytes(digest), pow(r % _ORDER, -1, _ORDER)
        a = ec.derive_private_key(-z * inverse % _ORDER, _CURVE).public_key().public_numbers()
        nonce = _point((r % _ORDER).to_bytes(32))
        b = _point(
            ec.derive_private_key(s * inverse % _ORDER, _CURVE).exchange(ec.ECDH(), nonce)
        ).public_numbers()
        for b_y in (b.y, -b.y):
            slope = (b_y - a.y) * pow(b.x - a.x, -1, _PRIME)
            x = (slope * slope - a.x - b.x) % _PRIME
            key = ec.EllipticCurvePublicNumbers(x, (slope * (a.x - x) - a.y) % _PRIME, _CURVE).public_key()
            form = serialization.PublicFormat.SubjectPublicKeyInfo
            if hashlib.sha256(key.public_bytes(serialization.Encoding.DER, form)).digest() == hint:
                yield key.public_bytes(serialization.Encoding.PEM, form).decode()


def _point(x: bytes) -> ec.EllipticCurvePublicKey:
    return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, b"\x02" + x)
