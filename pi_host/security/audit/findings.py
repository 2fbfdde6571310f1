"""What an audit can find, how much each matters, and the findings as SARIF."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pi_common.severity import SEVERITIES

UNPUBLISHED = "unpublished"  # the id of the `yanked` finding for a release that its source no longer has
KINDS = {
    "vulnerability": ("high", "The package has a known vulnerability."),
    "tampered": ("critical", "The package is not what the lock says."),
    "policy": ("high", "Policy refuses the package."),
    "hidden-unicode": ("high", "Text for the model holds characters that a reviewer cannot see."),
    "yanked": ("medium", "The release was yanked, deprecated or unpublished."),
    "unpinned": ("medium", "What runs can change without the lock changing."),
    "unchecked": ("medium", "A check could not be made."),
    "unenforced": ("low", "Nothing on this machine holds the package to its permissions."),
    "unmanaged": ("low", "The code can run, and is in no lock."),
    "unknown-signer": ("low", "The package is signed, by nobody who can be checked here."),
    "unsigned": ("low", "The package has no signature by a known signer."),
}
_SARIF_LEVELS = {"low": "note", "medium": "warning", "high": "error", "critical": "error"}


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a package, or could not be checked. `kind` is a key of KINDS."""

    kind: str
    package: str
    message: str
    severity: str = ""  # that of its kind, unless given
    id: str | None = None
    file: Path | None = None
    line: int | None = None
    hint: str | None = None  # what to do about an advisory that only may apply, where no update would help

    def __post_init__(self) -> None:
        object.__setattr__(self, "severity", self.severity or KINDS[self.kind][0])

    def __str__(self) -> str:
        return f"unchecked: {self.message}" if self.kind == "unchecked" else self.message

    def fails(self, fail_on: Sequence[str]) -> bool:
        """Whether it is of one of these kinds, or at least as grave as one of these severities."""
        kinds = {self.kind}
        if self.kind == "unknown-signer":  # which proves no more than no signature does
            kinds.add("unsigned")
        return bool({*kinds, *SEVERITIES[: SEVERITIES.index(self.severity) + 1]} & set(fail_on))


def sarif(findings: Sequence[Finding], cwd: Path) -> dict[str, Any]:
    """Lay out findings as a SARIF log, with paths that count from `cwd`."""
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, (_, text) in KINDS.items()]
    run = {
        "tool": {"driver": {"name": "pi audit", "rules": rules}},
        "results": [_result(f, cwd) for f in findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, cwd: Path) -> dict[str, Any]:
    """Describe one finding.

    A file outside the repository is named in the message, and the lock is its place.
    """
    file = finding.file or cwd
    is_inside = file != cwd and file.is_relative_to(cwd)
    uri = quote(str(file.relative_to(cwd))) if is_inside else ".pi/pi.lock"
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": (is_inside and finding.line) or 1}}
    elsewhere = "" if is_inside else f" ({file.name}:{finding.line or 1})"
    return {
        "ruleId": finding.kind,
        "level": _SARIF_LEVELS[finding.severity],
        "message": {"text": f"{finding.package}: {finding.message}{elsewhere}"},
        "locations": [{"physicalLocation": place}],
    }
