"""Carrying plans out: check them, ask the user, apply them.

Every change of packages goes through `carry_out`, whichever command or screen began it.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Protocol

from pi_common.analysis.wording import CAVEAT
from pi_host.packages.applying import apply, compile_packages, drop_guards, write_lock
from pi_host.packages.inventory import report_change
from pi_host.packages.manager import Manager
from pi_host.packages.notes import Note, warning
from pi_host.packages.other_agents.setting import check_not_at_home, listed_agents, save_agents
from pi_host.packages.proposals.cases import Case, Stance, by_slot, cases_in
from pi_host.packages.proposals.question import FULL_ACCESS, Person, access_rows, ask_about, without_an_answer
from pi_host.packages.proposals.saving import with_access
from pi_host.packages.report.plan_check import check_plan
from pi_host.packages.resolve.consent import Consent, consents_of, in_rows
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.files import ScopeFiles, ScopeState
from pi_host.packages.sources.host import PYTHON
from pi_host.security import sandbox
from pi_host.security.copies.record import has_record
from pi_host.security.trust import decisions
from pi_sdk.errors import PiError, what_failed

Cases = Sequence[Sequence[Case]]  # those of each plan


class Audience(Person, Protocol):
    """Whoever is told of a change, and asked about it. Only one who can answer is asked."""

    @property
    def can_answer(self) -> bool:
        """Whether there is a person to ask."""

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

    def choose(self, question: str, others: Mapping[str, str], *, default: bool) -> str:
        """Say no."""
        return "n"

    def line(self, prompt: str) -> str:
        """Type nothing."""
        return ""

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
    stance: Stance = "leave"  # on new code that declares no permissions
    confine: Sequence[str] = ()  # what to propose a grant for: packages by id, and servers as mcp:NAME
    other_agents: Mapping[str, list[str]] = field(default_factory=dict)  # by scope: its new `otherAgents`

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
    _refuse(plans, choices, audience)
    agents = [_other_agents_of(plan.scope, choices) for plan in plans]
    cases: Cases = [_cases(plan, choices, audience) for plan in plans]
    consents = _show(plans, cases, choices, audience)
    cases = _ask(manager, plans, cases, choices, audience, also, consents)
    plans = [with_access(plan, own) for plan, own in zip(plans, cases, strict=True)]
    _apply(manager, plans, choices)
    notes: list[Note] = []
    unwritten = [
        failure
        for plan, ids in zip(plans, agents, strict=True)
        for failure in _write_for_other_agents(manager, plan, ids, choices, notes.append)
    ]
    news = [*notes, *map(warning, unwritten)]  # with which nobody is told that all is up to date
    audience.settled([replace(plan, notes=[*plan.notes, *news]) for plan in plans])
    for note in notes:
        audience.tell(note)
    if choices.installs:
        _follow_up(manager, plans, choices, audience)
    _name_failures(plans, unwritten)


def check(plans: Sequence[Plan], choices: Choices, audience: Audience) -> None:
    """Refuse what `carry_out` would, and show what the plans ask for, with no question."""
    _refuse(plans, choices, audience)
    _show(plans, [[] for _ in plans], choices, audience)


def raise_if_refused(plan: Plan, choices: Choices) -> None:
    """Refuse what `carry_out` would, and show nothing."""
    _refuse([plan], choices, Unattended())


def raise_if_blocked(plan: Plan) -> None:
    """Refuse what policy would, leaving aside what a flag can accept."""
    if plan.fetcher:
        list(check_plan(plan, plan.fetcher))


def _refuse(plans: Sequence[Plan], choices: Choices, audience: Audience) -> None:
    """Refuse a changed signer, a lost guard or a blocked release."""
    for plan in plans:
        plan.check_signers(choices.accept_signer)
        plan.check_guards(choices.drop_guard)
        if plan.fetcher:
            for note in check_plan(plan, plan.fetcher):
                audience.tell(note)


def _cases(plan: Plan, choices: Choices, audience: Audience) -> list[Case]:
    """List the code whose access is to be settled. There is none where the sandbox does not work."""
    cases = cases_in(plan, choices.stance, choices.confine)
    if cases and (obstacle := sandbox.why_not_enforced()):
        if choices.confine:
            raise obstacle
        names = ", ".join(case.name for case in cases)
        audience.tell(warning(f"{obstacle}\nSo {names} would have {FULL_ACCESS}."))
        return []
    if choices.yes or choices.lock_only:
        return [without_an_answer(case, plan.scope.flag) for case in cases]
    return cases


def _show(plans: Sequence[Plan], cases: Cases, choices: Choices, audience: Audience) -> list[Consent]:
    """Describe what is asked for, and return it."""
    consents, notes = [], [note for plan in plans for note in plan.notes]
    for plan, own in zip(plans, cases, strict=True):
        found, unchecked = ([], []) if choices.lock_only or choices.is_brief else consents_of(plan)
        notes += [note for note in unchecked if note not in notes]
        env, by_slots, described = plan.scope.places.env, by_slot(own), []
        for consent in found:
            if case := by_slots.get(consent.request.installation.pin.slot):
                consent = consent._replace(access=access_rows(case, env))
                described.append(case)
            consents.append(consent)
            audience.tell(Note(consent.summary))
        for case in own:
            if case not in described:
                audience.tell(Note(in_rows(case.name, access_rows(case, env))))
            notes += case.notes
    if any(consent.behaviour for consent in consents):
        audience.tell(Note(f"{CAVEAT} `pi info SOURCE` shows where each was seen."))
    for note in notes:
        audience.tell(note)
    return consents


def _ask(
    manager: Manager,
    plans: Sequence[Plan],
    cases: Cases,
    choices: Choices,
    audience: Audience,
    also: Sequence[str],
    consents: Sequence[Consent],
) -> Cases:
    """Get the user's consent, or raise. Return the cases as they have settled them."""
    if choices.yes or choices.dry_run or (choices.lock_only and not also):
        return cases
    every = [case for own in cases for case in own]
    pins = [request.installation.pin for plan in plans for request in plan.requests if not choices.lock_only]
    names = {pin.name for pin in pins} | (set(also) - {pin.server for pin in pins})
    names |= {case.name for case in every if not case.server or case.name not in {pin.server for pin in pins}}
    with_trust = (
        choices.offers_trust and choices.installs and audience.can_answer and _needs_trust(manager, plans)
    )
    if not names and not with_trust:
        return cases
    if not audience.can_answer:
        needed = ", ".join(sorted(names))
        raise PiError(f"your consent is needed for {needed}", "Review the above, then pass --yes.")
    slots, answered = by_slot(every), list[Case]()
    others = [each for each in consents if each.request.installation.pin.slot not in slots]
    is_safe = bool(every) and not (with_trust or also or any(each.is_alarming for each in consents))
    is_safe = is_safe and not any(_has_full_access(each) for each in others)

    def ask(question: str) -> bool:
        details = "\n".join(each.details for each in consents)
        is_all = bool(every) and not (others or also or with_trust)
        found = ask_about(
            every, audience, question, details, manager.places.env, is_safe=is_safe, is_all=is_all
        )
        answered.extend(found or ())
        return found is not None

    if with_trust:
        _ask_with_trust(manager, audience, ask)
    elif choices.confine and not ask("Confine?"):
        raise PiError("nothing was changed")
    elif not choices.confine and not ask("Install?"):
        raise PiError("nothing was installed")
    settled = iter(answered)
    return [[next(settled) for _ in own] for own in cases]


def _has_full_access(consent: Consent) -> bool:
    grant = consent.request.installation.grant
    return grant.has_code and grant.enforced is None


def _needs_trust(manager: Manager, plans: Sequence[Plan]) -> bool:
    """Say whether the plans change a project about whose trust the user has yet to decide."""
    if not any(plan.scope.name == "project" and plan.changes for plan in plans):
        return False
    default = decisions.default_trust(manager.places)
    return default != "never" and decisions.trust_status(manager.places, default).basis in (
        "changed",
        "undecided",
    )


def _ask_with_trust(manager: Manager, audience: Audience, ask: Callable[[str], bool]) -> None:
    """A lock that was pulled needs both consent and trust, so one answer gives both."""

    def ask_both(resources: str) -> bool:
        audience.tell(Note(resources))
        return ask("Install, and trust this project?")

    if not decisions.ask_about(manager.places, decisions.trust_status(manager.places), ask_both):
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


def _other_agents_of(scope: ScopeFiles, choices: Choices) -> list[str]:
    """Return the ids of the other agents that a scope is to have after the change."""
    ids = choices.other_agents.get(scope.name, listed_agents(scope))
    check_not_at_home(scope, ids)
    return ids


def _write_for_other_agents(
    manager: Manager, plan: Plan, ids: list[str], choices: Choices, tell: Callable[[Note], None]
) -> list[str]:
    """Give a scope's other agents what it now has, and return what could not be written."""
    if not choices.dry_run and ids != listed_agents(plan.scope):
        save_agents(plan.scope, ids)
        tell(Note(f"`otherAgents` in {plan.scope.settings_path} is now: {', '.join(ids) or 'none'}."))
    planned = replace(plan.state, now=plan.after, python=PYTHON) if choices.dry_run else None
    return [] if choices.lock_only else _synced(manager, plan.scope, ids, tell, planned)


def renew_other_agents(manager: Manager, scope: ScopeFiles) -> None:
    """Give a scope's other agents what it has, after a change that needed no plan."""
    _name_failures([], _synced(manager, scope, listed_agents(scope), manager.tell, None))


def _synced(
    manager: Manager,
    scope: ScopeFiles,
    ids: list[str],
    tell: Callable[[Note], None],
    planned: ScopeState | None,
) -> list[str]:
    if not ids and not has_record(scope):
        return []
    from pi_host.packages.other_agents.syncing import sync_other_agents

    try:
        return sync_other_agents(scope, ids, manager.rulebook.for_scope(scope.name), tell, planned)
    except PiError as error:
        return [" ".join(str(error).splitlines())]
    except OSError as error:
        return [what_failed(error)]


def _follow_up(manager: Manager, plans: Sequence[Plan], choices: Choices, audience: Audience) -> None:
    """Report the change where policy asks for that, and say if it will have no effect yet."""
    folders = [plan.scope.folder for plan in plans if plan.changes]
    if folders:
        for note in report_change(manager.places, manager.rulebook, folders, offline=choices.offline):
            audience.tell(note)
    arrivals = [change.new for plan in plans if plan.scope.name == "project" for change in plan.changes]
    if any(arrivals) and not manager.is_project_trusted:
        advice = "Run `pi trust`, or pass --approve."
        where = " in pi-host's own agent" if has_record(manager.project) else ""
        audience.tell(Note(f"This project is not trusted, so its packages will not load{where}. {advice}"))


def _name_failures(plans: Sequence[Plan], unwritten: Sequence[str]) -> None:
    """Raise if some entries could not be resolved or written for other agents, now that the rest is done."""
    failures = [failure for plan in plans for failure in plan.failures]
    if failures:
        lines = [str(failure).replace("\n", "\n    ") for failure in (*failures, *unwritten)]
        raise PiError(
            "\n  ".join(["these entries could not be installed, and the rest went ahead:", *lines]),
            "They stay in the settings. Mend each and run `pi install`, or take it out with `pi remove`.",
        )
    if unwritten:
        raise PiError(
            "\n  ".join(["this could not be written for other agents, and the rest went ahead:", *unwritten]),
            "Mend it, and run `pi install`.",
        )
