"""What a confined package or server may do just now: its grant, and what the user has allowed since."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Protocol

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.security import log
from pi_host.security.asking.question import Answer, Question
from pi_host.security.asking.remedies import Grantee, remedy_for, reminder_for, wanted_for
from pi_host.security.sandbox.denials import Denial
from pi_sdk.patience import waiting_for_user

MAX_QUESTIONS = 10  # about one package, while the program runs
MAX_REFUSALS = 3
_ANY_HOST = Permissions(network=("*",))
Save = Callable[[Places, Grantee, Permissions], Awaitable[None]]


class Audience(Protocol):
    """Whoever may be asked."""

    can_allow: bool  # there is a person, in a terminal or behind RPC
    is_listening: bool  # and a question would reach them now

    async def allows(self, question: Question) -> Answer:
        """Put the question, and return the answer."""


@dataclass
class _History:
    """What the user has been asked about one package."""

    asked: int = 0
    refusals: list[set[str]] = field(default_factory=list)  # the words of each question that got a no
    hosts: set[str] = field(default_factory=set)


class Questions:
    """Puts one question at a time, and remembers the answers across a reload or a change of session."""

    def __init__(self, audience: Audience, save: Save) -> None:
        self.audience, self.save, self.turn = audience, save, asyncio.Lock()
        self._histories: dict[tuple[str, str], _History] = {}
        self._allowances: dict[tuple[Grantee, object], Allowance] = {}

    def allowance_of(self, grantee: Grantee, places: Places) -> "Allowance":
        """Return the one allowance that all the processes of a package or server share."""
        key = grantee, places.cwd
        if key not in self._allowances:
            history = self._histories.setdefault((grantee.name, grantee.scope), _History())
            self._allowances[key] = Allowance(grantee, places, self, history)
        return self._allowances[key]

    def renew(self) -> None:
        """Forget every yes, as the settings are read again. What was allowed always is in those."""
        self._allowances = {key: each for key, each in self._allowances.items() if not each.is_widened}


class Allowance:
    """The `Arbiter` of one package or server. It asks only for what `pi grant` could give."""

    def __init__(self, grantee: Grantee, places: Places, questions: Questions, history: _History) -> None:
        self.grantee, self._places, self._questions, self._history = grantee, places, questions, history
        self._added = Permissions()
        self._hosts_for_now: list[str] = []
        self._at_work = 0

    @property
    def permissions(self) -> Permissions:
        """Its grant, with what the user has allowed for this session or always."""
        return self.grantee.permissions.plus(self._added) if self.is_widened else self.grantee.permissions

    @property
    def is_widened(self) -> bool:
        """Whether it may do more than when it was loaded."""
        return self._added != Permissions()

    @property
    def hosts(self) -> Sequence[str]:
        """The hosts that the user has allowed since it was loaded."""
        return [*self._added.network, *self._hosts_for_now]

    @contextmanager
    def working(self) -> Iterator[None]:
        """Mark a call or a connection as under way. A host that is allowed once lasts until none is."""
        self._at_work += 1
        try:
            yield
        finally:
            self._at_work -= 1
            if not self._at_work:
                self._hosts_for_now = []

    def can_ask(self, denials: Sequence[Denial]) -> bool:
        """Say whether these could become a question: there is someone to ask, who may allow them."""
        history = self._history
        is_weary = history.asked >= MAX_QUESTIONS or len(history.refusals) >= MAX_REFUSALS
        if not self._questions.audience.can_allow or is_weary:
            return False
        wanted = wanted_for(denials)
        if wanted is None or any(refused & {*wanted.as_typed()} for refused in history.refusals):
            return False
        return self.grantee.can_be_granted(wanted)

    async def allows(self, denials: Sequence[Denial]) -> bool:
        """Ask the user, unless an earlier answer or a limit settles it."""
        wanted = wanted_for(denials)
        if wanted is None:
            return False
        if self._was_allowed(wanted):
            return True
        if not self.can_ask(denials) or not self._questions.audience.is_listening:
            return False
        with self.working(), waiting_for_user():
            async with self._questions.turn:  # the question before may have been the same
                if self._was_allowed(wanted):
                    return True
                return self.can_ask(denials) and await self._ask(denials, wanted)

    def has_allowed(self, denial: Denial) -> bool:
        """Say whether an answer has already allowed this."""
        wanted = wanted_for([denial])
        return wanted is not None and self._was_allowed(wanted)

    def remedy(self, denials: Sequence[Denial]) -> str:
        """Return the sentence that follows denials."""
        return remedy_for(denials, self.grantee)

    def reminder(self) -> str:
        """Say that it is confined, and how that is widened."""
        return reminder_for(self.grantee, self.permissions)

    def _was_allowed(self, wanted: Permissions) -> bool:
        from pi_host.security.gate.grants import permissions_beyond  # a healthy start has no use for it

        has_hosts = {*wanted.network} <= {*self.hosts} or ("*" in self.hosts and _is_public(wanted))
        rest = replace(wanted, network=())
        return has_hosts and not permissions_beyond(rest, self._added)

    async def _ask(self, denials: Sequence[Denial], wanted: Permissions) -> bool:
        phrases = tuple(dict.fromkeys(denial.phrase for denial in denials))
        question = Question(self.grantee.name, phrases, wanted, self._may_offer_any_host(wanted))
        self._history.asked += 1
        self._history.hosts |= {*wanted.network}
        answer: Answer = "no"
        try:
            answer = await self._questions.audience.allows(question)
        finally:  # one that is withdrawn is not put again either
            if answer not in ("once", "always", "any host"):
                self._history.refusals.append({*wanted.as_typed()})
        if answer == "any host" and question.offers_any_host:
            wanted = _ANY_HOST
        elif answer not in ("once", "always"):
            return False
        if answer != "once":
            await self._questions.save(self._places, self.grantee, wanted)
        if answer == "once" and question.is_of_hosts:
            self._hosts_for_now += wanted.network
        else:
            self._added = self._added.plus(wanted)
        with suppress(OSError):
            log.record(
                self._places, "allowed", package=question.package, grant=wanted.as_typed(), answer=answer
            )
        return True

    def _may_offer_any_host(self, wanted: Permissions) -> bool:
        """Say whether this is a public host, and not the first that it has wanted."""
        others = {*self._history.hosts, *self.permissions.network} - {*wanted.network}
        return _is_public(wanted) and bool(others) and self.grantee.can_be_granted(_ANY_HOST)


def _is_public(wanted: Permissions) -> bool:
    """Say whether these are hosts that `*` covers. The others are asked for with a port."""
    return bool(wanted.network) and not any(":" in host for host in wanted.network)
