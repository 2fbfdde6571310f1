"""What confined code was refused: the value, who is asked about it, and how the user learns of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from pi_host.config.places import Places
from pi_host.config.remarks import Remark, still_to_say
from pi_host.security import log
from pi_sdk.errors import describe
from pi_sdk.text import first_few, printable

MAX_NAMED = 20  # different denials of one package, so that it cannot flood the user
MAX_KEPT = 10_000
MAX_PHRASE = 300
_ACTIONS = {
    "read": "to read {}",
    "write": "to write {}",
    "network": "to reach {}",
    "process": "to run {}",
    "credentials": "the secret {}",
}


@dataclass(frozen=True)
class Denial:
    """One thing that confined code wanted, and that its grant does not allow."""

    package: str
    permission: str  # read, write, network, process, credentials or agent; "never" if none would allow it
    wanted: str  # a path, a host, a program, the name of a secret, or a value of `agent`
    action: str | None = None  # in words, where `wanted` does not say it: "to read the session"
    port: int | None = None  # of a connection that the proxy refused
    needs: tuple[str, ...] = ()  # the words for `pi grant`, where `permission` and `wanted` are not those
    obstacle: str | None = None  # a sentence on why no grant would help

    @property
    def phrase(self) -> str:
        """The words that follow "NAME wanted" in a message. The package chose some, so they are one line."""
        phrase = self.action or _ACTIONS[self.permission].format(self.wanted)
        return " ".join(printable(phrase).split())[:MAX_PHRASE]

    @property
    def words(self) -> tuple[str, ...]:
        """The words for `pi grant` that would allow it. There are none if nothing would."""
        if self.obstacle or self.permission == "never":
            return ()
        if self.needs or self.permission in ("read", "write"):
            return self.needs
        return ("process",) if self.permission == "process" else (f"{self.permission}={self.wanted}",)


class Arbiter(Protocol):
    """Decides the denials of one package or server, and knows how its grant can be widened."""

    @property
    def hosts(self) -> Sequence[str]:
        """The hosts that the user has allowed since it started."""

    async def allows(self, denials: Sequence[Denial]) -> bool:
        """Say whether it may have all of these after all. Confined code waits for this."""

    def remedy(self, denials: Sequence[Denial]) -> str:
        """Return the sentence that follows denials: the change that would allow them, if any would."""

    def reminder(self) -> str:
        """Return the sentences for a failure whose cause cannot be seen: it is confined, and to what."""


class _NoArbiter:
    """Refuses all, for code whose grant nobody can widen."""

    hosts: Sequence[str] = ()

    async def allows(self, denials: Sequence[Denial]) -> bool:
        return False

    def remedy(self, denials: Sequence[Denial]) -> str:
        return "That is outside its sandbox."

    def reminder(self) -> str:
        return "It is confined."


NO_ARBITER: Arbiter = _NoArbiter()


class Denials:
    """Handles the denials of one package or server. Each that stands is named to the user and logged."""

    def __init__(self, package: str, places: Places, arbiter: Arbiter, warn: Callable[[str], None]) -> None:
        self.package, self.arbiter = package, arbiter
        self.messages: list[str] = []  # one for each denial so far, so that a failed call can quote them
        self._places, self.warn = places, warn
        self._seen: set[str] = set()
        self._gathered: dict[str, list[str]] | None = None  # phrases by their remedy, during `gathering`
        self._has_mentioned = False

    async def decide(self, *denials: Denial) -> bool:
        """Wait for the arbiter's answer. Anything but True, a failure included, is a no, and is reported."""
        is_allowed = False
        try:
            is_allowed = await self.arbiter.allows(denials) is True
        except Exception as error:
            if len(self._seen) < MAX_NAMED:
                self.warn(f"What {self.package} wanted could not be allowed: {describe(error)}")
        finally:  # also at the end of the process that was waiting
            for denial in () if is_allowed else denials:
                self.report(denial)
        return is_allowed

    def mention(self, probes: Sequence[Denial]) -> None:
        """Name in one line what the code looked for and may well do without. No later start names it again.

        There is one such line in a session. What comes after it waits for the next.
        """
        if self._has_mentioned:
            return
        by_remark = {Remark(f"{self.package} wanted {each.words or each.phrase}"): each for each in probes}
        unsaid = still_to_say(list(by_remark), self._places)
        new = [denial for remark, denial in by_remark.items() if remark in unsaid]
        if not new:
            return
        self._has_mentioned = True
        phrases = first_few([each.phrase for each in new], 3)
        remedy = self.arbiter.remedy([each for each in new if each.words] or new)
        self.warn(f"{self.package} wanted {phrases}, which it may not. It went on without. {remedy}")
        for denial in new:
            self._log(denial)

    def message(self, denial: Denial) -> str:
        """Put a denial and its remedy into words."""
        return self._message([denial.phrase], self.arbiter.remedy([denial]))

    def report(self, denial: Denial) -> str:
        """Name a denial to the user and add it to the audit log, once. Return the message."""
        remedy = self.arbiter.remedy([denial])
        message = self._message([denial.phrase], remedy)
        if len(self.messages) < MAX_KEPT:
            self.messages.append(message)
        # What the proxy itself refused is logged long after the user has heard enough.
        limit = MAX_NAMED if denial.port is None else MAX_KEPT
        if message in self._seen or len(self._seen) >= limit:
            return message
        self._seen.add(message)
        if self._gathered is not None:
            self._gathered.setdefault(remedy, []).append(denial.phrase)
        elif len(self._seen) < MAX_NAMED:
            self.warn(message)
        elif len(self._seen) == MAX_NAMED:
            self.warn(f"{message} No more of its denials are named in this session.")
        self._log(denial)
        return message

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Hold back the warnings of a block, and then give one for each remedy."""
        gathered = self._gathered = {}
        try:
            yield
        finally:
            self._gathered = None
        for remedy, phrases in gathered.items():
            self.warn(self._message(phrases, remedy))

    def _message(self, phrases: list[str], remedy: str) -> str:
        return f"{self.package} wanted {' and '.join(phrases)}, which it may not. {remedy}"

    def _log(self, denial: Denial) -> None:
        wanted = denial.action or denial.wanted
        try:
            log.record(
                self._places, "denied", package=denial.package, permission=denial.permission, wanted=wanted
            )
        except OSError as error:
            self.warn(f"That could not be added to {log.log_path(self._places)}: {error.strerror}")
