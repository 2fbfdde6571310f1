"""A reviewer's word for someone else's release: a signature that counts as its author's would."""

import hashlib
from pathlib import Path

from pi_common.signatures import approval_text

FOLDER = "approvals"  # beside a lock or a policy


def approval_of(archive: Path, commit: str | None) -> tuple[str, bytes]:
    """Return the name of a release's approval file, and the bytes that a reviewer signs.

    For git these name the commit, since archives of one commit vary.
    """
    with open(archive, "rb") as file:
        digest = commit or hashlib.file_digest(file, "sha256").hexdigest()
    return f"{digest}.sigstore.json", approval_text(digest)
