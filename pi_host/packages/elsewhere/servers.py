"""Checking another agent's MCP server: what it would fetch, and what is known against that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pi_host.packages.elsewhere.items import Item
from pi_host.packages.elsewhere.secrets import fit_to_show, has_written_secret
from pi_host.packages.lock import Pin
from pi_host.packages.report.audit import audit_by_name
from pi_host.packages.report.suspicions import as_finding
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.known_names import KnownNames
from pi_host.packages.scopes.servers import ServerEntry
from pi_host.packages.sources.index.configuration import DEFAULT
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.parsing import parse_source
from pi_host.packages.sources.ranges import npm_exact
from pi_host.security.audit.advisory_answers import Service
from pi_host.security.audit.findings import Finding
from pi_host.security.audit.mcp_pins import downloads, unpinned_downloads
from pi_sdk.errors import PiError

_ASKING_FOR_THE_NEWEST = ("", "latest", "*")
# The newest release is not looked up. An advisory that affects this version affects all from some release on.
_LATER_THAN_ANY = "999999.0.0"


def fetched_by(server: Item) -> Iterator[Pin]:
    """Yield each package that a server's command fetches by name. Only an exact version is set."""
    for spec in downloads(fit_to_show(server).words):
        try:
            source = parse_source(spec, Path("/"))
        except PiError:
            continue
        if source.kind == "npm":
            yield Pin(source.name, source.id, npm_exact(source.want), requested=source.want)
        elif source.kind == "index":
            exact = re.fullmatch(r"(?:==)?(\d[\w.+!]*)", source.want)
            version = exact[1] if exact else None
            yield Pin(source.name, source.id, version, requested=source.want, index=DEFAULT)


def faults_of_entry(server: Item) -> Iterator[Finding]:
    """Yield what is wrong with a server's entry as it is written."""
    assert server.entry
    entry, shown = ServerEntry(server.name, server.entry), fit_to_show(server)
    if floating := unpinned_downloads(entry.fields):
        is_plain = floating == unpinned_downloads(shown.fields)
        message = "it runs unpinned code" + (f": {', '.join(floating)}" if is_plain else "")
        yield server.finding("unpinned", message, "" if entry.is_enabled else "low")
    if downloads(entry.words) != downloads(shown.words):
        message = "its vulnerabilities, as what it fetches cannot be told from a secret"
        yield server.finding("unchecked", message, "low")
    if server.site.scope.name == "project" and has_written_secret(entry.fields):
        message = "its entry seems to hold a secret. Name a variable instead, and replace it if it was shared"
        yield server.finding("secret", message)


class Downloads:
    """Asks about the packages that servers would fetch."""

    def __init__(self, fetcher: Fetcher, advisories: Sequence[Service]) -> None:
        self._fetcher, self._advisories = fetcher, advisories
        self.withheld: set[str] = set()  # the names that may be private, which no public service was told

    def findings(self, servers: Sequence[Item]) -> Iterator[Finding]:
        """Yield the advisories of these servers' packages, and the names that look like others."""
        fetched = [(server, pin) for server in servers for pin in fetched_by(server)]
        for findings in in_parallel(lambda pair: self._advisories_of(*pair), fetched):
            yield from findings
        names = KnownNames(self._fetcher)
        for server, pin in fetched:
            for found in names.lookalike(pin):
                yield replace(as_finding(found, server.name, None), file=server.path, line=server.line)
            names.add(pin.name)
        for note in names.notes:
            yield fetched[0][0].finding("unchecked", note.text, "low")

    def _advisories_of(self, server: Item, pin: Pin) -> list[Finding]:
        if not pin.version and pin.requested not in _ASKING_FOR_THE_NEWEST:
            return [server.finding("unchecked", "its vulnerabilities, as it asks for a range", "low")]
        asked = replace(pin, version=pin.version or _LATER_THAN_ANY)
        audited = audit_by_name(asked, server.site.scope.name, self._fetcher, self._advisories)
        if audited.is_withheld:
            self.withheld.add(pin.name)
        findings = []
        for found in audited.findings:
            if found.kind == "unchecked":  # with no network, the rest of the audit still stands
                found = replace(found, severity="low")
            else:
                found = replace(found, message=f"{pin.name}@{pin.version or 'latest'}: {found.message}")
            findings.append(replace(found, package=server.name, file=server.path, line=server.line))
        return findings
