"""Who we are to GitHub: an App's installation, or else the owner of a token."""

import base64
import json
import re
import time
from collections.abc import Mapping
from pathlib import Path

from pi_sdk import PiError

APP_VARIABLES = ("GITHUB_APP_ID", "GITHUB_APP_PRIVATE_KEY_PATH", "GITHUB_APP_INSTALLATION_ID")


class Unusable(PiError):
    """Why there are no tools. `reason` is the word for it in `extension_status`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class App:
    def __init__(self, identity: str, key_path: str, installation: str) -> None:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        if not re.fullmatch(r"[0-9]+", installation):
            raise Unusable("invalid-config", "GITHUB_APP_INSTALLATION_ID must be a number.")
        try:
            key = load_pem_private_key(Path(key_path).read_bytes().removeprefix(b"\xef\xbb\xbf"), None)
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, RSAPrivateKey):  # the path is not quoted: people put the key itself there
            problem = "GITHUB_APP_PRIVATE_KEY_PATH must name a readable PEM file of an RSA private key."
            raise Unusable("pem-unreadable", problem)
        self._identity, self._key, self.installation = identity, key, installation

    def jwt(self) -> str:
        """Dated a minute back, for clocks that differ, and within GitHub's limit of ten minutes."""
        from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
        from cryptography.hazmat.primitives.hashes import SHA256

        now = int(time.time())
        parts = {"alg": "RS256", "typ": "JWT"}, {"iat": now - 60, "exp": now + 540, "iss": self._identity}
        signed = ".".join(_base64(json.dumps(part).encode()) for part in parts)
        return f"{signed}.{_base64(self._key.sign(signed.encode(), PKCS1v15(), SHA256()))}"


def credentials_from(env: Mapping[str, str]) -> App | str:
    """Half an App is refused even beside a token, which would act as somebody else."""
    values = {name: env.get(name, "").strip() for name in APP_VARIABLES}
    if all(values.values()):
        return App(*values.values())
    if any(values.values()):
        missing = " and ".join(name for name, value in values.items() if not value)
        raise Unusable("invalid-config", f"The GitHub App also needs {missing}.")
    if not (token := env.get("GITHUB_TOKEN", "").strip()):
        raise Unusable("no-credentials", f"Set GITHUB_TOKEN, or {', '.join(APP_VARIABLES)}.")
    if not re.fullmatch(r"[!-~]+", token):
        raise Unusable("invalid-config", "GITHUB_TOKEN has a character that no token has.")
    return token


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
