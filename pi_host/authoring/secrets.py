"""Finding secrets in a wheel, which can never be taken back once it is published."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from pi_sdk.errors import PiError

_FILES = re.compile(r"\.env(\.(?!example|sample|template)\w+)?|\.netrc|\.pypirc|\.git-credentials")
_PATTERNS = {
    "a private key": rb"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n){1,9}[\w+/:, -]{16}",
    "an AWS access key": rb"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "a GitHub token": rb"\b(?:gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{40})",
    "a GitLab token": rb"\bglpat-[\w-]{20}",
    "a Google API key": rb"\bAIza[\w-]{35}",
    "a model provider's key": rb"\bsk-(?:(?:ant|proj|or)-[\w-]{20}|[A-Za-z0-9]{32})",
    "a Slack token": rb"\bxox[abprs]-\d[\w-]{10}",
    "a package registry's token": rb"\b(?:pir_[\w-]{43}|pypi-AgE[\w-]{40}|npm_[A-Za-z0-9]{36})",
}


def secrets_in(wheel: Path) -> Iterator[tuple[str, int, str]]:
    """Yield the file, line and kind of each secret that a wheel seems to hold; never the secret itself."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            for name in archive.namelist():
                if _FILES.fullmatch(name.rpartition("/")[2]):
                    yield name, 1, "a file of credentials"
                data = archive.read(name)
                for what, pattern in _PATTERNS.items():
                    if found := re.search(pattern, data):
                        yield name, data.count(b"\n", 0, found.start()) + 1, what
    except (zipfile.BadZipFile, zlib.error) as error:
        raise PiError(f"{wheel} is not a wheel: {error}") from None


def refuse_secrets(wheel: Path) -> None:
    """Raise, naming each place, if a wheel seems to hold a secret."""
    if found := [f"  {name}:{line}: {what}" for name, line, what in secrets_in(wheel)]:
        raise PiError(
            "\n".join([f"{wheel.name} seems to hold secrets:", *found]),
            "Take them out or, if they are only examples, pass --allow-secrets.",
        )
