"""Asking sources and advisory services about what is installed, or is about to be."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pi_common.manifest import strings
from pi_common.modules import modules_of
from pi_host.packages.lock import Pin
from pi_host.packages.report.osv_service import advisory_sources
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.parsing import kind_of, parse_source
from pi_host.security.audit.advisories import Query
from pi_host.security.audit.advisory_answers import Answers, Service, Standing
from pi_host.security.audit.findings import Finding
from pi_host.security.audit.recall import Recalls
from pi_sdk.files import read_json

_MAX_PROBLEMS = 5


@dataclass
class Heard:
    """What came of asking about some releases."""

    findings: dict[str, list[Finding]] = field(default_factory=dict)  # by release, as in `Pin.releases`
    missed: list[Finding] = field(default_factory=list)  # the failures of those that policy counts on
    is_answered: bool = True  # for each release, one whose word is enough did answer

    def problems(self) -> list[str]:
        """Say what could not be asked, with one line for each cause."""
        names: dict[str, list[str]] = {}
        for findings in self.findings.values():
            for each in findings:
                if each.kind == "unchecked":
                    names.setdefault(str(each), []).append(each.package)
        lines = []
        for cause, (first, *others) in names.items():
            lines.append(f"{first} and {len(others)} more: {cause}" if others else f"{first}: {cause}")
        return lines[:_MAX_PROBLEMS]


def services(fetcher: Fetcher, instead_of_users: Sequence[str] = ()) -> list[Service]:
    """List policy's mirror and the services that it names, then the user's or those in their place."""
    found = [Service(fetcher.mirror, "source", is_policys=True)] if fetcher.mirror else []
    standing: Standing = "deciding"
    for file in fetcher.rules.files:
        named = advisory_sources(file.settings.get("advisories", ()), file.folder, fetcher)
        found += [Service(each, standing, is_policys=True) for each in named]
        if file.blocks_advisories:
            standing = "adding"  # one that is named below the rule could know nothing
    if instead_of_users:
        own = advisory_sources(instead_of_users, fetcher.places.cwd, fetcher)
    else:
        path = fetcher.places.agent_dir / "settings.json"
        own = advisory_sources(strings(read_json(path), "advisories", str(path)), path.parent, fetcher)
    return found + [Service(each, standing) for each in own]


def ask_about(items: Iterable[Installation], fetcher: Fetcher) -> Heard:
    """Ask each release's source, and every service, about it and about its npm dependencies."""
    asked, recalls = services(fetcher), fetcher.rules.recalls
    pins = {
        item.pin.releases[0]: item.pin
        for item in items
        if item.pin.is_remote or (fetcher.mirror and item.pin.commit)
    }
    modules = {
        f"npm:{module.label}": Pin(module.name, f"npm:{module.name}", module.version)
        for pin in pins.values()
        for module in modules_of(pin.modules)
    }
    releases = modules | pins if asked else pins

    def ask(release: str) -> Heard:
        return _ask(releases[release], fetcher, asked, recalls, asks_source=release in pins)

    heard = Heard()
    for each in in_parallel(ask, list(releases)):
        heard.findings |= each.findings
        heard.missed += each.missed
        heard.is_answered = heard.is_answered and each.is_answered
    return heard


def _ask(
    pin: Pin, fetcher: Fetcher, asked: Sequence[Service], recalls: Recalls, *, asks_source: bool
) -> Heard:
    """Ask about one release.

    An answer from any service that policy lets decide is enough, or else its source's.
    """
    release, answers, notices = pin.releases[0], Answers(), list[Finding]()
    if asks_source and kind_of(pin).has_releases:
        notices = fetcher.consult(parse_source(pin.id, Path()), pin, answers)
    answers.ask(asked, [Query(*subject) for subject in kind_of(pin).advisory_subjects(pin, None)])

    missed = [each for each in notices if each.kind == "unchecked"]
    is_answered = not missed and all(service.standing != "source" for service, _ in answers.failures)
    if deciding := [each for each in asked if each.is_policys and each.standing == "deciding"]:
        is_answered = any(each in answers.answered for each in deciding)
        if missed:
            notices, missed = recalls.against([release]), []  # what the source last said still holds

    findings = notices + [advisory.finding(pin.name) for advisory in answers.advisories()]
    for service, error in answers.failures:
        findings.append(Finding("unchecked", pin.name, f"its vulnerabilities: {error.message}"))
        if service.is_policys:
            missed.append(findings[-1])
    return Heard({release: findings}, missed, is_answered)
