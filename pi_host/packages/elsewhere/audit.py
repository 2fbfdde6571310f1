"""Auditing what other agents have that no lock holds. Nothing keeps them from loading it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pi_common.analysis.behaviour import Suspicion
from pi_common.severity import SEVERITIES
from pi_host.packages.elsewhere.gathering import Elsewhere
from pi_host.packages.elsewhere.items import Item
from pi_host.packages.elsewhere.policy import refusal_as_unmanaged, refusal_of_source
from pi_host.packages.elsewhere.reading import Reading
from pi_host.packages.elsewhere.servers import Downloads, faults_of_entry
from pi_host.packages.report.suspicions import as_finding
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.store.artefacts import file_hash
from pi_host.security.audit.advisory_answers import Service
from pi_host.security.audit.findings import Finding
from pi_host.security.gate.rules import Rules

MAX_SECONDS = 300  # of CPU, for reading all of one site's items


@dataclass
class AuditedElsewhere:
    """What came of auditing other agents' things."""

    findings: list[Finding] = field(default_factory=list)
    withheld: set[str] = field(
        default_factory=set
    )  # packages that may be private, so no public service heard
    unread: set[Path] = field(default_factory=set)  # files of kinds that the analysis cannot follow


def audit_elsewhere(
    elsewhere: Elsewhere, fetcher_for: Callable[[ScopeFiles, Rules], Fetcher], advisories: Sequence[Service]
) -> AuditedElsewhere:
    """Read each thing, put it to the gate, and ask about the packages that servers would fetch."""
    audited = AuditedElsewhere(list(elsewhere.problems))
    for site, rules, items, instructions in elsewhere.sites:
        refusal_of_all = refusal_as_unmanaged(rules)
        for item in items:
            audited.findings.append(_unmanaged(item, refusal_of_all))
            if refusal := refusal_of_source(item, rules):
                audited.findings.append(item.finding("policy", refusal))
        _read([*items, *instructions], rules, audited)
        if servers := [item for item in items if item.kind == "server"]:
            downloads = Downloads(fetcher_for(site.scope, rules), advisories)
            audited.findings += [finding for server in servers for finding in faults_of_entry(server)]
            audited.findings += downloads.findings(servers)
            audited.withheld |= downloads.withheld
    return audited


def _read(items: Sequence[Item], rules: Rules, audited: AuditedElsewhere) -> None:
    """Add what the analysis makes of one site's items."""
    deadline = time.thread_time() + MAX_SECONDS
    suspected: list[tuple[Item, Suspicion]] = []
    for item in items:
        if time.thread_time() > deadline:
            message = f"it was not read, as the limit of {MAX_SECONDS} seconds was reached"
            audited.findings.append(item.finding("unchecked", message))
            continue
        reading = Reading(item)
        audited.findings += dict.fromkeys(reading.gaps)
        audited.unread |= reading.unread
        suspected += [(item, found) for found in reading.suspicions]
    for item, found in _each_once(suspected):
        file = Path(found.file)
        found = found if rules.are_empty else rules.with_acceptance(found, _digest_of(file))
        audited.findings.append(replace(as_finding(found, item.name, None), file=file, line=found.line))


def _unmanaged(item: Item, refusal: str | None) -> Finding:
    message = f"{item.described} for other agents, which no lock holds"
    if item.stray:
        message = f"a copy of a skill for other agents, whose {item.stray} no lock holds"
    elif item.is_claimed:
        flag = item.site.scope.flag
        message = (
            f"{item.described} that is recorded as a copy for other agents, and is not what is installed. "
            f"Run `pi install{flag} --frozen` first"
        )
    if item.source is not None:
        message += ". Its files were not read"
        message += f": `pi info {item.source}` reads them" if item.source else ""
    if refusal:
        return item.finding("unmanaged", f"{message}. {refusal}", "high")
    return item.finding("unmanaged", message)


def _each_once(suspected: Sequence[tuple[Item, Suspicion]]) -> list[tuple[Item, Suspicion]]:
    """Keep the gravest of what one rule says of one line, which several items may have led to."""
    kept: dict[object, tuple[Item, Suspicion]] = {}
    for item, found in sorted(suspected, key=lambda pair: -SEVERITIES.index(pair[1].severity)):
        kept.setdefault((found.file, found.line, found.id), (item, found))
    return list(kept.values())


def _digest_of(file: Path) -> str:
    """Hash the file that a finding is in, for which a reviewer may have accepted it."""
    try:
        return file_hash(file)
    except OSError:
        return ""
