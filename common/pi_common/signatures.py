"""Who signed these bytes: Sigstore bundles, keyless or by key, and PEP 740 attestations.

Private, and shared by the host and the registry. Whether a signer is acceptable is the caller's
question. `cryptography` and `sigstore` are imported only to verify.
"""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_sdk.errors import PiError, describe
from pi_sdk.records import record

if TYPE_CHECKING:
    from sigstore.models import ClientTrustConfig, TrustedRoot

BUNDLE_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
_STATEMENT_TYPE = "application/vnd.in-toto+json"
_DIGESTS = {"SHA2_256": "sha256", "SHA2_384": "sha384", "SHA2_512": "sha512"}
_ISSUER_OID = "1.3.6.1.4.1.57264.1.1"


@record
class Signer:
    """An identity and its issuer or, with no issuer, the fingerprint of a key."""

    name: str
    issuer: str | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.issuer})" if self.issuer else self.name

    def is_same(self, other: "Signer | None") -> bool:
        """Say whether two signers are one. A release workflow is, whichever tag it ran for."""
        if other is None or self.issuer != other.issuer:
            return False
        return len({re.sub(r"@refs/tags/.*", "@refs/tags/", name) for name in (self.name, other.name)}) == 1


class BadSignature(PiError):
    """The signature is malformed, forged or for something else."""


class Unverifiable(PiError):
    """The signature cannot be checked here, so it proves nothing."""


def verify_bundle(
    data: bytes,
    bundle: Mapping[str, Any],
    *,
    keys: Sequence[str] = (),
    root: "Callable[[], TrustedRoot]",
    subject: str | None = None,
) -> Signer:
    """Check a Sigstore bundle against `data`, and return who signed it.

    `keys` are PEM public keys, and `root` is called only for a keyless bundle. An attestation must also name
    `subject`, if one is given.
    """
    try:
        if "dsseEnvelope" in bundle:
            _check_statement(data, bundle["dsseEnvelope"], subject)
        elif digest := bundle["messageSignature"].get("messageDigest"):
            _check_digest(data, _DIGESTS[digest["algorithm"]], base64.b64decode(digest["digest"]).hex())
        if "publicKey" in bundle["verificationMaterial"]:
            return _verify_with_key(data, bundle, keys)
        return _verify_keyless(data, bundle, root)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise BadSignature(f"not a valid Sigstore bundle ({describe(error)})") from None


def attestation_bundles(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Convert a PEP 740 provenance object, or one attestation, into Sigstore bundles."""
    try:
        groups = document.get("attestation_bundles", [{"attestations": [document]}])
        return [_as_bundle(attestation) for group in groups for attestation in group["attestations"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise BadSignature(f"not a valid PEP 740 attestation ({describe(error)})") from None


def key_signer(pem: str) -> Signer:
    """Return a public key's signer, named by the SHA-256 of its DER form, which cosign calls the hint."""
    return Signer(f"key:sha256:{hashlib.sha256(_der(pem)).hexdigest()}")


def load_root(file: Path | None, *, offline: bool = False) -> "TrustedRoot":
    """Read a private Sigstore's trusted root from `file` or, with none, return the public instance's."""
    from sigstore.errors import Error
    from sigstore.models import TrustedRoot

    if file is None:
        return public_instance(offline=offline).trusted_root
    try:
        return TrustedRoot.from_file(str(file))
    except (Error, ValueError, OSError):
        raise PiError(f"{file}: cannot be read as a Sigstore trusted root") from None


def public_instance(*, offline: bool) -> "ClientTrustConfig":
    """Sigstore's public instance: refreshed if it can be reached, else as last seen or as bundled."""
    import logging

    from sigstore.errors import TUFError
    from sigstore.models import ClientTrustConfig

    logging.getLogger("sigstore").setLevel(logging.ERROR)
    if not offline:
        with suppress(TUFError):
            return ClientTrustConfig.production()
    return ClientTrustConfig.production(offline=True)


def _der(pem: str) -> bytes:
    body = re.search(r"-----BEGIN PUBLIC KEY-----([A-Za-z0-9+/=\s]+)-----END PUBLIC KEY-----", pem)
    try:
        der = base64.b64decode(body[1]) if body else b""
    except ValueError:
        der = b""
    if len(der) < 2:
        raise PiError("not a PEM public key")
    start = 2 + max(der[1] - 0x80, 0)  # DER begins with its own length, in one byte or several
    if len(der) != start + (int.from_bytes(der[2:start]) or der[1]):
        raise PiError("a PEM public key with a part missing or added", "Copy it again.")
    return der


def _as_bundle(attestation: Mapping[str, Any]) -> dict[str, Any]:
    material, envelope = attestation["verification_material"], attestation["envelope"]
    if attestation["version"] != 1:
        raise BadSignature(f"unknown attestation version {attestation['version']}")
    return {
        "mediaType": BUNDLE_TYPE,
        "verificationMaterial": {
            "certificate": {"rawBytes": material["certificate"]},
            "tlogEntries": material["transparency_entries"],
        },
        "dsseEnvelope": {
            "payload": envelope["statement"],
            "payloadType": _STATEMENT_TYPE,
            "signatures": [{"sig": envelope["signature"]}],
        },
    }


def _check_digest(data: bytes, algorithm: str, expected: str) -> None:
    if hashlib.new(algorithm, data).hexdigest() != expected:
        raise BadSignature("the signature is for other bytes")


def _check_statement(data: bytes, envelope: Mapping[str, Any], name: str | None) -> None:
    if envelope["payloadType"] != _STATEMENT_TYPE:
        raise BadSignature("the envelope does not hold an in-toto statement")
    actual = {(algorithm, hashlib.new(algorithm, data).hexdigest()) for algorithm in _DIGESTS.values()}
    subjects = json.loads(base64.b64decode(envelope["payload"]))["subject"]
    names = [subject.get("name", "") for subject in subjects if actual & set(subject["digest"].items())]
    if not names:
        raise BadSignature("the signature is for other bytes")
    if name is not None and name.lower() not in [found.lower() for found in names]:
        raise BadSignature(f"the signature is for {names[0]}, not {name}")


def _verify_with_key(data: bytes, bundle: Mapping[str, Any], keys: Sequence[str]) -> Signer:
    if envelope := bundle.get("dsseEnvelope"):
        kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
        data = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    signature = envelope["signatures"][0]["sig"] if envelope else bundle["messageSignature"]["signature"]
    hint = bundle["verificationMaterial"]["publicKey"].get("hint")
    for pem in keys:
        if _key_signed(pem, base64.b64decode(signature), data):
            return key_signer(pem)
    for signer in map(key_signer, keys):
        if hint == base64.b64encode(bytes.fromhex(signer.name.rpartition(":")[2])).decode():
            raise BadSignature(f"the signature does not match {signer}")
    raise Unverifiable("it is signed with a key that is not known here")


def _key_signed(pem: str, signature: bytes, data: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

    key = serialization.load_der_public_key(_der(pem))
    try:
        if isinstance(key, ec.EllipticCurvePublicKey):
            digest = {384: hashes.SHA384(), 521: hashes.SHA512()}.get(key.key_size, hashes.SHA256())
            key.verify(signature, data, ec.ECDSA(digest))
        elif isinstance(key, rsa.RSAPublicKey):
            key.verify(signature, data, padding.PKCS1v15(), hashes.SHA256())
        elif isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(signature, data)
        else:
            return False
    except InvalidSignature:
        return False
    return True


def _verify_keyless(data: bytes, raw: Mapping[str, Any], root: "Callable[[], TrustedRoot]") -> Signer:
    if raw["verificationMaterial"]["tlogEntries"][0]["kindVersion"]["kind"] == "intoto":
        raise Unverifiable("its log entry is of the older `intoto` kind, which cannot be checked")
    from sigstore.models import Bundle
    from sigstore.verify import Verifier, policy

    trusted_root = root()
    try:
        bundle = Bundle.from_json(json.dumps(raw))
        signer = _claimed_signer(bundle.signing_certificate)
        claim = policy.Identity(identity=signer.name, issuer=signer.issuer)
        verifier = Verifier(trusted_root=trusted_root)
        if "dsseEnvelope" in raw:
            verifier.verify_dsse(bundle, claim)
        else:
            verifier.verify_artifact(data, bundle, claim)
    except Exception as error:  # the library lets its parsers' own errors through
        raise BadSignature(f"the signature does not verify: {str(error).strip()[:300]}") from None
    return signer


def _claimed_signer(certificate: Any) -> Signer:
    from cryptography import x509

    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    issuer = certificate.extensions.get_extension_for_oid(x509.ObjectIdentifier(_ISSUER_OID)).value
    if not issuer.value:
        raise ValueError("the certificate names no issuer")
    found = names.get_values_for_type(x509.UniformResourceIdentifier)
    return Signer((found or names.get_values_for_type(x509.RFC822Name))[0], issuer.value.decode())


def approval_text(digest: str) -> bytes:
    """Return what a reviewer signs for a commit, or for an archive with this SHA-256."""
    return f"pi approves {digest}\n".encode()
