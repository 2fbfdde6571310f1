"""What an audit can find, how much each matters, and the findings as SARIF."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pi_common.severity import SEVERITIES
from pi_sdk.records import record

UNPUBLISHED = "unpublished"  # the id of the `yanked` finding for a release that its source no longer has
KINDS = {
    "vulnerability": ("high", "The package has a known vulnerability."),
    "tampered": ("critical", "The package is not what the lock says."),
    "policy": ("high", "Policy refuses the package."),
    "hidden-unicode": ("high", "Text for the model holds characters that a reviewer cannot see."),
    "suspicious": ("high", "Code or text for the model shows a sign of a known trick."),
    "lookalike": ("medium", "The package's name looks like another's."),
    "secret": ("medium", "A project's entry for an MCP server seems to hold a secret."),
    "yanked": ("medium", "The release was yanked, deprecated or unpublished."),
    "unpinned": ("medium", "What runs can change without the lock changing."),
    "unchecked": ("medium", "A check could not be made."),
    "unenforced": ("low", "Nothing on this machine holds the package to its permissions."),
    "unmanaged": ("low", "An agent can load it, and it is in no lock."),
    "unknown-signer": ("low", "The package is signed, by nobody who can be checked here."),
    "unsigned": ("low", "The package has no signature by a known signer."),
}
_LOCK = ".pi/pi.lock"
_SARIF_LEVELS = {"low": "note", "medium": "warning", "high": "error", "critical": "error"}


@record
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
    path: str | None = None  # of `file`, from the top of its package
    evidence: str | None = None  # the text at that place
    accepted: str | None = None  # where and why a reviewer has accepted it, so that it fails no audit

    def __post_init__(self) -> None:
        object.__setattr__(self, "severity", self.severity or KINDS[self.kind][0])

    def __str__(self) -> str:
        return f"unchecked: {self.message}" if self.kind == "unchecked" else self.message

    def fails(self, fail_on: Sequence[str]) -> bool:
        """Whether it is of one of these kinds, or at least as grave as one of these severities."""
        if self.accepted:
            return False
        kinds = {self.kind}
        if self.kind == "unknown-signer":  # which proves no more than no signature does
            kinds.add("unsigned")
        if self.kind == "unmanaged" and self.severity == "high":  # which it is where policy refuses that
            kinds.add("policy")
        return bool({*kinds, *SEVERITIES[: SEVERITIES.index(self.severity) + 1]} & set(fail_on))


def sarif(findings: Sequence[Finding], cwd: Path) -> dict[str, Any]:
    """Lay out findings as a SARIF log, with paths that count from `cwd`."""
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, (_, text) in KINDS.items()]
    run = {
        "tool": {"driver": {"name": "pi audit", "rules": rules}},
        "originalUriBaseIds": {
            "PACKAGES": {"description": {"text": "Each package's files, under its name."}}
        },
        "results": [_result(f, cwd) for f in findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, cwd: Path) -> dict[str, Any]:
    """Describe one finding.

    A package's file that is outside the repository counts from the base PACKAGES, and the lock is a related
    place. Any other such file is named in the message, and the lock is its place.
    """
    file, line = finding.file or cwd, finding.line or 1
    text = ": ".join(filter(None, [finding.package, finding.message, finding.evidence]))
    result: dict[str, Any] = {"ruleId": finding.kind, "level": _SARIF_LEVELS[finding.severity]}
    if file != cwd and file.is_relative_to(cwd):
        place = _place({"uri": quote(os.fsencode(file.relative_to(cwd)))}, line)
    elif finding.path:
        uri = quote(f"{finding.package}/{finding.path}", errors="replace")
        place = _place({"uri": uri, "uriBaseId": "PACKAGES"}, line)
        result["relatedLocations"] = [_place({"uri": _LOCK}, 1)]
    else:
        place, text = _place({"uri": _LOCK}, 1), f"{text} ({file.name}:{line})"
    if finding.id:
        result["properties"] = {"id": finding.id}
    if finding.accepted:
        result["suppressions"] = [
            {"kind": "external", "status": "accepted", "justification": finding.accepted}
        ]
    return result | {"message": {"text": text}, "locations": [place]}


def _place(artifact: dict[str, str], line: int) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}}
