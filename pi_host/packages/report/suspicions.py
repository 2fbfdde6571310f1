"""What the analysis suspects, as an audit's findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pi_common.analysis.behaviour import Suspicion
from pi_host.security.audit.findings import Finding


def as_finding(found: Suspicion, owner: str, top: Path | None) -> Finding:
    """Make a finding of what was suspected in the package that is in `top`."""
    message = f"{found.reason}, in the dependency {found.dependency}" if found.dependency else found.reason
    finding = Finding(
        found.kind, owner, message, found.severity, found.id, evidence=found.evidence, accepted=found.accepted
    )
    if top is None or not found.file:
        return finding
    file = top if top.is_file() else top / found.file
    return replace(
        finding, file=file, line=found.line, path=None if found.file.startswith("/") else found.file
    )


def in_loose_files(owner: str, files: Sequence[Path]) -> Iterator[Finding]:
    """Find what is suspect in skills, prompts and extensions that are in no package."""
    if not files:
        return
    from pi_common.analysis.reading import analyse_loose

    findings = []
    for file in (each.resolve() for each in files):
        found = analyse_loose(file.parent, [file]).suspicions
        findings += [replace(as_finding(each, owner, file.parent), path=None) for each in found]
    yield from dict.fromkeys(findings)
