"""The policy files in force, as a stack: the system's, then the user's, then the project's.

Each file is applied knowing only itself and those above it, so a lower one can only tighten.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # a start with no policy file has no use for these
    from pi_common.signatures import Signer
    from pi_host.security.policy.file import PolicyFile

LEVELS = ("untrusted", "verified", "official")  # lowest first


class Policy(NamedTuple):
    """Some policy files, highest first."""

    files: tuple["PolicyFile", ...] = ()

    def down_to(self, file: "PolicyFile") -> "Policy":
        """Return what one of the files knows of: itself, and those above it."""
        position = next(position for position, each in enumerate(self.files) if each is file)
        return Policy(self.files[: position + 1])

    def acceptance_of(self, finding: str, digest: str) -> str | None:
        """Say where and why a finding is accepted for the files with this digest, if it is."""
        for file in self.files:
            if note := file.accepted_findings.get((finding, digest)):
                return f"accepted in {file.path}: {note}"
        return None

    def has_signers_for(self, names: Sequence[str]) -> bool:
        """Say whether any file lists signers for a package with these names."""
        return any(first_match(rule.packages, names) for file in self.files for rule in file.signers)

    def level_of(self, names: Sequence[str], signer: "Signer | None") -> str | None:
        """Return the level that the files give to the signer of a package with these names.

        It is the lowest level among the files that list signers for that package. If one of them
        does not list this signer, or none lists any, there is no level.
        """
        from pi_host.security.signatures.matching import signer_matches

        levels = []
        for file in self.files:
            rules = [rule for rule in file.signers if first_match(rule.packages, names)]
            if not rules:
                continue
            accepted = [rule.level for rule in rules if signer_matches(rule.signer, signer)]
            if not accepted:
                return None
            levels.append(max(accepted, key=LEVELS.index))
        return min(levels, key=LEVELS.index, default=None)


def first_match(patterns: Iterable[str], names: Sequence[str]) -> str | None:
    """Return the first pattern that matches one of the names. Case, `-`, `_` and `.` make no difference."""
    for pattern in patterns:
        if any(fnmatchcase(_folded(name), _folded(pattern)) for name in names):
            return pattern
    return None


def _folded(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
