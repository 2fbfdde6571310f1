"""Reading a public key from its file."""

from pathlib import Path

from pi_common.signatures import Signer, key_signer
from pi_sdk.errors import PiError
from pi_sdk.text import read_text


def read_public_key(path: Path) -> tuple[str, Signer]:
    """Return the text of a PEM, OpenSSH or OpenPGP public key, and the signer that it stands for."""
    text = read_text(path)
    try:
        if "PRIVATE KEY" in text:
            raise PiError("a private key, where the public one is needed")
        if "BEGIN PUBLIC KEY" in text:
            return text, key_signer(text)
        from pi_host.security.signatures.git import PGP_KEY, pgp_signer, ssh_signer

        return text, pgp_signer(text) if PGP_KEY in text else ssh_signer(text)
    except PiError as error:
        raise PiError(f"{path}: {error.message}", error.hint) from None
