"""What confined code was refused: the value, who is asked about it, and how the user learns of it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pi_host.config.places import Places
from pi_host.security import log
from pi_sdk.errors import describe

MAX_NAMED = 20  # different denials of one package, so that it cannot flood the user
MAX_KEPT = 10_000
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

    @property
    def phrase(self) -> str:
        """The words that follow "NAME wanted" in a message."""
        return self.action or _ACTIONS[self.permission].format(self.wanted)


# Decides a denial while the confined code waits. True lets that one request go on.
DenialHandler = Callable[[Denial], Awaitable[bool]]


class Denials:
    """Handles the denials of one package or server. Each that stands is named to the user and logged."""

    def __init__(
        self,
        package: str,
        places: Places,
        *,
        handler: DenialHandler,
        warn: Callable[[str], None],
        remedy: Callable[[Denial], str],
    ) -> None:
        self.package = package
        self.messages: list[str] = []  # one for each denial so far, so that a failed call can quote them
        self._places, self._handler, self._warn, self._remedy = places, handler, warn, remedy
        self.warn = warn
        self._seen: set[str] = set()
        self._gathered: dict[str, list[str]] | None = None  # phrases by their remedy, during `gathering`

    async def decide(self, denial: Denial) -> bool:
        """Wait for the handler's answer. Anything but True, a failure included, is a no, and is reported."""
        try:
            if await self._handler(denial) is True:
                return True
        except Exception as error:
            if len(self._seen) < MAX_NAMED:
                self._warn(f"What {denial.package} wanted could not be decided: {describe(error)}")
        except BaseException:  # such as the end of the process that was waiting
            self.report(denial)
            raise
        self.report(denial)
        return False

    def report(self, denial: Denial) -> str:
        """Name a denial to the user and add it to the audit log, once. Return the message."""
        remedy = self._remedy(denial)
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
        elif len(self._seen) <= MAX_NAMED:
            self._warn(message)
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
            self._warn(self._message(phrases, remedy))

    def _message(self, phrases: list[str], remedy: str) -> str:
        return f"{self.package} wanted {' and '.join(phrases)}, which it may not. {remedy}"

    def _log(self, denial: Denial) -> None:
        wanted = denial.action or denial.wanted
        try:
            log.record(
                self._places, "denied", package=denial.package, permission=denial.permission, wanted=wanted
            )
        except OSError as error:
            self._warn(f"That could not be added to {log.log_path(self._places)}: {error.strerror}")
