"""Changes of packages that the agent's own process makes, once the user has agreed to them elsewhere."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pi_host.config.places import Places
from pi_host.packages import prompts
from pi_host.packages.changing import Choices, Unattended, carry_out
from pi_host.packages.manager import Manager, ManagerOptions, managing
from pi_host.packages.notes import Note, warning
from pi_host.packages.resolve.consent import Consent, consents_of
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.entries import Listed
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.servers import servers_of
from pi_host.web.network import offline_by_default
from pi_sdk.errors import PiError
from pi_sdk.text import printable


def install_lock(places: Places, ask: Callable[[str], bool] | None) -> list[Note]:
    """Install the project's lock exactly, as after `git pull`. Return what each package does, and warnings.

    The user has agreed to the lock's own word. They are asked again if the files show more cause.
    """
    described: list[Note] = []
    unchecked: list[Note] = []

    def plan(manager: Manager) -> Plan:
        planned = manager.sync(manager.project, frozen=True)
        consents, notes = consents_of(planned)
        unchecked.extend(notes)
        _ask_about([each for each in consents if each.is_alarming], ask)
        described.extend(Note(each.summary) for each in consents if each.behaviour and not each.is_alarming)
        return planned

    try:
        notes = _change(places, plan, Choices(yes=True, is_brief=True), Unattended(), offline=False)
    except (PiError, OSError) as error:
        return [warning(f"The lock was not installed: {error}")]
    return [*described, *(note for note in notes if note.is_warning), *unchecked]


def install_listed(
    places: Places, agreed: Mapping[ScopeFiles, Sequence[Listed]], ask: Callable[[str], bool]
) -> list[str]:
    """Install all that these scopes' settings list. Return what to tell the user, failures included.

    The user has `agreed` to some entries. If anything else needs consent, it is shown and they are asked.
    """
    audience = Unattended()
    options = ManagerOptions(offline_by_default(), tell=audience.tell, renews_policy=True)
    try:
        with _stopped_by_ctrl_c(), managing(places, options) as manager:
            plans, others = [], []
            for scope, entries in agreed.items():
                plans.append(manager.sync(ScopeFiles.of(manager.places, scope.name)))
                others += [each for each in consents_of(plans[-1])[0] if not _covers(entries, each)]
            _ask_about(others, ask)
            carry_out(manager, plans, Choices(yes=True, is_brief=True), audience)
    except (PiError, OSError) as error:
        audience.tell(warning(str(error)))
    return list(dict.fromkeys(map(str, audience.notes)))


def _ask_about(consents: Sequence[Consent], ask: Callable[[str], bool] | None) -> None:
    """Raise unless the user agrees to these, if there are any."""
    question = "\n".join([*(each.summary for each in consents), "This needs your consent too. Install?"])
    if consents and not (ask and ask(question)):
        raise PiError("nothing was installed", "`pi install SOURCE` installs one package.")


def _covers(entries: Sequence[Listed], consent: Consent) -> bool:
    """Say whether a yes to these entries is a yes to this. Locking a listed server only holds it still."""
    if consent.request.reasons or consent.is_alarming:
        return False
    demand = consent.request.node.demand
    while demand.parent:
        demand = demand.parent.demand
    return demand.role == "server" or any(
        item.source and item.source.id == demand.source.id for item in entries
    )


def lock_server(
    places: Places, name: str, *, project: bool, offline: bool, proposal: str | None
) -> list[str]:
    """Bring the lock and the store into line with one entry of `mcp.json`. Return what to tell the user.

    With `proposal`, a new download is confined: "ask" puts the question if there is a terminal.
    """

    def plan(manager: Manager) -> Plan:
        scope = manager.project if project else manager.user
        is_locked = any(pin.server == name for pin in manager.planner(scope).served)
        if is_locked or any(entry.name == name for entry in servers_of(scope)):
            return manager.install(scope, [f"mcp:{name}"])
        return manager.remove(scope, [])  # no package changes, and other agents lose their entry for it

    audience = InTerminal() if proposal == "ask" and prompts.has_terminal() else Unattended()
    choices = Choices(yes=not audience.can_answer, stance="propose" if proposal else "leave")
    try:
        return [str(note) for note in _change(places, plan, choices, audience, offline=offline)]
    except KeyboardInterrupt:  # as an error, so that the caller takes its entry out again
        raise PiError("interrupted") from None


@dataclass
class InTerminal(Unattended):
    """An audience that keeps what it is told, and prints that before it asks a question."""

    can_answer: bool = True

    def choose(self, question: str, others: Mapping[str, str], *, default: bool) -> str:
        """Ask in the terminal."""
        self._print()
        return prompts.choose(question, others, default=default)

    def line(self, prompt: str) -> str:
        """Read a line from the terminal."""
        self._print()
        return prompts.line(prompt)

    def _print(self) -> None:
        while self.notes:
            print(printable(str(self.notes.pop(0))), file=sys.stderr)


def _change(
    places: Places, plan: Callable[[Manager], Plan], choices: Choices, audience: Unattended, *, offline: bool
) -> list[Note]:
    """Make one plan and carry it out. Return all that is still to be said of it."""
    offline = offline or offline_by_default()
    options = ManagerOptions(offline, tell=audience.tell, renews_policy=True)
    with _stopped_by_ctrl_c(), managing(places, options) as manager:
        carry_out(manager, [plan(manager)], replace(choices, offline=offline), audience)
    return audience.notes


@contextmanager
def _stopped_by_ctrl_c() -> Iterator[None]:
    """Have Ctrl-C raise KeyboardInterrupt in this block.

    asyncio only cancels a task at its next `await`, by when a blocking install would have gone through.
    """
    if threading.current_thread() is not threading.main_thread():  # which alone hears signals
        yield
        return
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
