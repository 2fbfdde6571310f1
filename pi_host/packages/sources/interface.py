"""What each kind of source must be able to do."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Protocol

from pi_host.packages.lock import Pin
from pi_host.packages.source import Source
from pi_host.security.findings import Finding
from pi_host.security.policy import Policy
from pi_host.security.verification import Evidence
from pi_sdk.errors import PiError


class Origin(Protocol):
    def accepts(self, source: Source, pin: Pin) -> bool:
        """Whether the pin answers the source. Needs no network."""

    def key(self, pin: Pin) -> str:
        """The pinned artefact's name in the store. Needs no network."""

    def choose(self, sources: Sequence[Source]) -> Pin | None:
        """The newest release that answers them all, or None if they disagree."""

    def download(self, source: Source, pin: Pin, into: Path) -> Path:
        """The pinned artefact's archive. The caller checks its hash."""

    def evidence(self, source: Source, pin: Pin) -> list[Evidence]:
        """The signatures that are published with it."""

    def latest(self, source: Source) -> str | None:
        """The newest release, whatever the source asks for."""

    def notices(self, source: Source, pin: Pin) -> list[Finding]:
        """What its source says against it: a yank, a deprecation, advisories."""


def key_of(*parts: str | None) -> str:
    return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()


def hash_like(expected: str, path: Path) -> str:
    """A file's hash in the form of another: `sha256:HEX`, or npm's `sha512-BASE64`."""
    algorithm = "sha256" if ":" in expected else expected.partition("-")[0]
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, algorithm).digest()
    return f"sha256:{digest.hex()}" if ":" in expected else f"{algorithm}-{base64.b64encode(digest).decode()}"


def is_too_young(published: str | None, policy: Policy) -> bool:
    """A release that gives no date cannot show its age."""
    if not (rule := policy.strictest_age):
        return False
    try:
        date = datetime.fromisoformat(published or "")
    except (ValueError, TypeError):
        return True
    return datetime.now(UTC) - date.replace(tzinfo=date.tzinfo or UTC) < timedelta(days=rule.min_age_days)


def too_young(what: str, policy: Policy) -> PiError:
    rule = policy.strictest_age
    assert rule
    return PiError(
        f"{what} is refused by `minReleaseAgeDays` in {rule.path}: "
        f"no release that fits is known to be {rule.min_age_days:g} days old",
        "Wait, or ask for an exact version.",
    )
