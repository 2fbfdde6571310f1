"""Making keys, and signing a file with one or without."""

import base64
import hashlib
import os
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pi_common.signatures import BUNDLE_TYPE, Signer, key_signer, public_instance
from pi_sdk.errors import PiError, describe
from pi_sdk.files import format_json, write_atomically
from pi_sdk.text import read_text

PASSWORD_VARIABLE = "PI_KEY_PASSWORD"
_PUBLIC = serialization.PublicFormat.SubjectPublicKeyInfo


def generate_key(path: Path) -> Signer:
    """Write a P-256 key to `path` and its public half to `path.pub`."""
    public_path = Path(f"{path}.pub")
    for existing in filter(os.path.lexists, (path, public_path)):
        raise PiError(f"{existing} already exists", "Choose another path: a key is never overwritten.")
    key = ec.generate_private_key(ec.SECP256R1())
    password = _password()
    protection = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    private = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, protection)
    public = key.public_key().public_bytes(serialization.Encoding.PEM, _PUBLIC)
    write_atomically(path, private, 0o600)
    write_atomically(public_path, public)
    return key_signer(public.decode())


def sign_with_key(data: bytes, key_path: Path) -> bytes:
    """Sign bytes with a key, and return a bundle as cosign writes it, with no transparency log."""
    key = _read_key(key_path)
    hint = hashlib.sha256(key.public_key().public_bytes(serialization.Encoding.DER, _PUBLIC)).digest()
    signature = {
        "messageDigest": {"algorithm": "SHA2_256", "digest": _base64(hashlib.sha256(data).digest())},
        "signature": _base64(key.sign(data, ec.ECDSA(hashes.SHA256()))),
    }
    material = {"publicKey": {"hint": _base64(hint)}}
    return format_json(
        {"mediaType": BUNDLE_TYPE, "verificationMaterial": material, "messageSignature": signature}
    )


def public_half(key_path: Path) -> str:
    """Return the public key, in PEM, of the private key in a file."""
    return _read_key(key_path).public_key().public_bytes(serialization.Encoding.PEM, _PUBLIC).decode()


def sign_keyless(data: bytes, *, browser: bool, trust_config: Path | None = None) -> bytes:
    """Sign bytes as CI's identity or, failing that, as one that the user proves in a browser.

    Return the bundle.
    """
    from sigstore.models import ClientTrustConfig
    from sigstore.oidc import IdentityToken, Issuer, detect_credential
    from sigstore.sign import SigningContext

    try:
        ambient = os.environ.get("SIGSTORE_ID_TOKEN") or detect_credential()
        if not ambient and not browser:
            raise PiError(
                "there is no CI identity here, and no terminal to sign in from",
                "Pass --key, or let the job request an OIDC token (`id-token: write` on GitHub).",
            )
        if trust_config:
            config = ClientTrustConfig.from_json(read_text(trust_config))
        else:
            config = public_instance(offline=False)
        issuer_url = config.signing_config.get_oidc_url
        token = IdentityToken(ambient) if ambient else Issuer(issuer_url()).identity_token()
        with SigningContext.from_trust_config(config).signer(token) as signer:
            return signer.sign_artifact(data).to_json().encode()
    except PiError:
        raise
    except Exception as error:  # each of the library's service clients has errors of its own
        raise PiError(f"keyless signing failed: {describe(error)}") from None


def _read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    pem = read_text(path)
    try:
        key = serialization.load_pem_private_key(pem.encode(), _password() if "ENCRYPTED" in pem else None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey) or not isinstance(key.curve, ec.SECP256R1):
        raise PiError(
            f"{path}: not a P-256 private key in PEM form, or its password is wrong",
            f"Make one with `pi keygen`. A password is read from {PASSWORD_VARIABLE}.",
        )
    return key


def _password() -> bytes | None:
    return os.environ.get(PASSWORD_VARIABLE, "").encode() or None


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
