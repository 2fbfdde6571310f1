"""Carrying plans out: check them, ask the user, apply them.

Every change of packages goes through `carry_out`, whichever command or screen began it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from pi_common.analysis.wording import CAVEAT
from pi_host.packages.applying import apply, compile_packages, drop_guards, write_lock
from pi_host.packages.inventory import report_change
from pi_host.packages.manager import Manager
from pi_host.packages.notes import Note
from pi_host.packages.report.plan_check import check_plan
from pi_host.packages.resolve.consent import Consent, consents_of
from pi_host.packages.resolve.plan import Plan
from pi_host.security.trust.decisions import ask_about, default_trust, trust_status
from pi_sdk.errors import PiError


class Audience(Protocol):
    """Whoever is told of a change, and asked about it."""

    @property
    def can_answer(self) -> bool:
        """Whether there is a person to ask."""

    def tell(self, note: Note, /) -> None:
        """Show one remark."""

    def confirm(self, question: str, details: str) -> bool:
        """Ask for a yes or a no, with any details a key away. It is called only if they can answer."""

    def settled(self, plans: Sequence[Plan]) -> None:
        """Hear what has changed or, in a dry run, what would."""


@dataclass
class Unattended:
    """An audience that cannot be asked, and keeps what it is told."""

    notes: list[Note] = field(default_factory=list)
    can_answer: bool = False

    def tell(self, note: Note, /) -> None:
        """Keep one remark."""
        self.notes.append(note)

    def confirm(self, question: str, details: str) -> bool:
        """Say no."""
        return False

    def settled(self, plans: Sequence[Plan]) -> None:
        """Keep a line for each package that changed."""
        self.notes += [Note(f"{change} ({plan.scope.name})") for plan in plans for change in plan.changes]


@dataclass(frozen=True)
class Choices:
    """What the user has settled beforehand, usually by a flag."""

    yes: bool = False  # they consent to all that the plans ask
    dry_run: bool = False
    lock_only: bool = False  # write the lock and the settings, and install nothing
    accept_signer: Sequence[str] = ()  # the packages whose signer may change
    drop_guard: Sequence[str] = ()  # the packages that may stop guarding tool calls
    offers_trust: bool = False  # one question may cover the project's trust too
    is_brief: bool = False  # they agreed to a list, so each package is not described again
    offline: bool = False  # so the change cannot be reported to a registry

    @property
    def installs(self) -> bool:
        """Whether anything comes to be installed or removed."""
        return not (self.dry_run or self.lock_only)


def carry_out(
    manager: Manager, plans: Sequence[Plan], choices: Choices, audience: Audience, *, also: Sequence[str] = ()
) -> None:
    """Check the plans, get the user's consent, and apply them. If it raises first, nothing has changed.

    It raises last if an entry had to be left out.
    `also` names the servers that need consent although no lock holds them.
    """
    consents = check(plans, choices, audience)
    _ask(manager, plans, choices, audience, also, consents)
    _apply(manager, plans, choices)
    audience.settled(plans)
    if choices.installs:
        _follow_up(manager, plans, choices, audience)
    _name_failures(plans)


def check(plans: Sequence[Plan], choices: Choices, audience: Audience) -> list[Consent]:
    """Refuse a changed signer, a lost guard or a blocked release. Then show and return what is asked for."""
    for plan in plans:
        plan.check_signers(choices.accept_signer)
        plan.check_guards(choices.drop_guard)
        if plan.fetcher:
            for note in check_plan(plan, plan.fetcher):
                audience.tell(note)
    consents, notes = [], [note for plan in plans for note in plan.notes]
    for plan in [] if choices.lock_only or choices.is_brief else plans:
        found, unchecked = consents_of(plan)
        consents += found
        notes += [note for note in unchecked if note not in notes]
    for consent in consents:
        audience.tell(Note(consent.summary))
    if any(consent.behaviour for consent in consents):
        audience.tell(Note(f"{CAVEAT} `pi info SOURCE` shows where each was seen."))
    for note in notes:
        audience.tell(note)
    return consents


def _ask(
    manager: Manager,
    plans: Sequence[Plan],
    choices: Choices,
    audience: Audience,
    also: Sequence[str],
    consents: Sequence[Consent],
) -> None:
    if choices.yes or choices.dry_run:
        return
    details = "\n".join(each.details for each in consents)
    if choices.offers_trust and choices.installs and audience.can_answer and _needs_trust(manager, plans):
        _ask_with_trust(manager, audience, details)
        return
    pins = [request.installation.pin for plan in plans for request in plan.requests if not choices.lock_only]
    names = {pin.name for pin in pins} | (set(also) - {pin.server for pin in pins})
    if not names:
        return
    if not audience.can_answer:
        needed = ", ".join(sorted(names))
        raise PiError(f"your consent is needed for {needed}", "Review the above, then pass --yes.")
    if not audience.confirm("Install?", details):
        raise PiError("nothing was installed")


def _needs_trust(manager: Manager, plans: Sequence[Plan]) -> bool:
    """Say whether the plans change a project about whose trust the user has yet to decide."""
    if not any(plan.scope.name == "project" and plan.changes for plan in plans):
        return False
    default = default_trust(manager.places)
    return default != "never" and trust_status(manager.places, default).basis in ("changed", "undecided")


def _ask_with_trust(manager: Manager, audience: Audience, details: str) -> None:
    """A lock that was pulled needs both consent and trust, so one answer gives both."""

    def ask(resources: str) -> bool:
        audience.tell(Note(resources))
        return audience.confirm("Install, and trust this project?", details)

    if not ask_about(manager.places, trust_status(manager.places), ask):
        raise PiError("nothing was installed", "To install and not trust, run `pi install -l --no-approve`.")


def _apply(manager: Manager, plans: Sequence[Plan], choices: Choices) -> None:
    if choices.dry_run:
        return
    for plan in plans:
        if choices.lock_only:
            write_lock(manager.places, plan, manager.tell)
            continue
        apply(manager.places, plan, manager.tell)
        drop_guards(manager.places, plan, choices.drop_guard)
        compile_packages(manager.places, plan)
        if plan.scope.name == "user" and plan.changes:
            from pi_host.packages.load.package_config import track_bundles

            with suppress(PiError):  # a file that cannot be read is reported by the agent
                track_bundles(manager.places, plan.changes)


def _follow_up(manager: Manager, plans: Sequence[Plan], choices: Choices, audience: Audience) -> None:
    """Report the change where policy asks for that, and say if it will have no effect yet."""
    folders = [plan.scope.folder for plan in plans if plan.changes]
    if folders:
        for note in report_change(manager.places, manager.rulebook, folders, offline=choices.offline):
            audience.tell(note)
    arrivals = [change.new for plan in plans if plan.scope.name == "project" for change in plan.changes]
    if any(arrivals) and not manager.is_project_trusted:
        advice = "Run `pi trust`, or pass --approve."
        audience.tell(Note(f"This project is not trusted, so its packages will not load. {advice}"))


def _name_failures(plans: Sequence[Plan]) -> None:
    """Raise if some entries could not be resolved, now that the others are installed."""
    failures = [failure for plan in plans for failure in plan.failures]
    if failures:
        lines = [str(failure).replace("\n", "\n    ") for failure in failures]
        raise PiError(
            "\n  ".join(["these entries could not be installed, and the rest went ahead:", *lines]),
            "They stay in the settings. Mend each and run `pi install`, or take it out with `pi remove`.",
        )
