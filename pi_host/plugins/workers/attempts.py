"""What a worker says that it tries, and which of that the user is asked or told about.

The system has refused a file, a program or a variable by the time that the host hears of it. So the question
comes after the call. What a healthy package merely looks for is a probe: it is mentioned once, and no more.
"""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pi_host.config.places import Places
from pi_host.security.asking.allowance import Allowance
from pi_host.security.sandbox.denials import MAX_NAMED, Denial, Denials
from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.launcher import Launch
from pi_host.security.sandbox.openings import Openings
from pi_host.security.sandbox.profile import names_secret
from pi_host.security.sandbox.sensitive import entries_of

# "make" is of a folder. If that is missing, "add" comes too: when the host hears, it may be there.
KINDS = ("look", "read", "write", "make", "add", "process", "network", "listen", "secret")
MAX_ASKED_AT_ONCE = 3
GATHER_SECONDS = 1
_IN_PIS_FOLDERS = ("filesystem=~/.pi/", "filesystem=workspace/.pi/")
_HARMLESS = ("/dev/", "/proc/", "/sys/")
_PAST_THE_PROXY = "It went past the proxy in HTTPS_PROXY, and only full access allows that."
_IN_VAIN = "Its grant names that place, but this part of it is protected, or is newer than its process."
_ABOVE = "That folder is above the project, so no grant of it is suggested."
_UNREACHABLE = "Nothing outside its sandbox can reach it there, and only full access changes that."


class Refusal(NamedTuple):
    """One attempt that the sandbox refused, and when that is worth a question."""

    denial: Denial
    matters: Literal["always", "to a user's call", "to a failure"]


@dataclass(eq=False)
class Trace:
    """What was seen during one call."""

    refusals: dict[Denial, Refusal] = field(default_factory=dict)
    has_effects: bool = False  # so that to make the call again might do something twice
    has_run_a_program: bool = False  # whose own denials cannot be seen


class Attempts:
    """Hears the attempts of one worker, and sorts them into questions, warnings and probes."""

    def __init__(self, places: Places, allowance: Allowance, denials: Denials) -> None:
        self._places, self._allowance, self._denials = places, allowance, denials
        self._traces: list[Trace] = []
        self._between_calls = Trace()
        self._probes: dict[Denial, None] = {}
        self._unread: dict[Denial, None] = {}  # the files in Pi's folders that this worker was refused
        self._timer: asyncio.TimerHandle | None = None
        self._held: set[str] = set()  # the permissions that the worker started with
        self._asking: set[asyncio.Task[bool]] = set()
        self._has_run_a_program = False
        self._being_written: Callable[[], list[str]] = list
        self._worker: tuple[Profile, Openings, tuple[str, ...]] | None = None

    def follow(self, launch: Launch, code: list[str], home: Path, temporary: Sequence[str]) -> None:
        """Hear that a worker has started. What it writes in the `temporary` folders has no effect."""
        profile = launch.profile
        self._has_run_a_program, self._being_written = False, launch.files_being_written
        openings = Openings(self._denials.package, self._places, profile, code, home)
        self._unread = {}
        self._held = {*self._allowance.permissions.as_typed()}
        self._worker = profile, openings, tuple(os.path.realpath(each) + "/" for each in temporary)

    @contextmanager
    def tracing(self) -> Iterator[Trace]:
        """Gather the attempts during a call. If it is cut short, they are dealt with as between calls."""
        self._traces.append(trace := Trace())
        try:
            yield trace
        except BaseException:
            self._between_calls.refusals |= trace.refusals
            self._soon()
            raise
        finally:
            self._traces.remove(trace)

    def note_effect(self) -> None:
        """Hear that the worker has changed something."""
        for trace in self._traces:
            trace.has_effects = True

    def may_have_unseen_effects(self) -> bool:
        """Say whether the worker may act through a program or an open file from before the call."""
        temporary = self._worker[2] if self._worker else ()
        return self._has_run_a_program or any(
            not path.startswith(temporary) for path in self._being_written()
        )

    def note(self, kind: str, what: str) -> None:
        """Hear of one attempt, which is one of `KINDS`, whether or not the sandbox allows it."""
        traces = self._traces or [self._between_calls]
        is_full = all(len(trace.refusals) >= MAX_NAMED for trace in traces)
        if is_full:
            self.note_effect()  # as it is no longer looked at
        elif "\0" not in what and (refusal := self._refusal(kind, what)):
            if self._held & {*refusal.denial.words}:
                refusal = refusal._replace(denial=replace(refusal.denial, obstacle=_IN_VAIN))
            if _is_of_settings(refusal.denial) and len(self._unread) < MAX_NAMED:
                self._unread[refusal.denial] = None
            for trace in traces:
                trace.refusals.setdefault(refusal.denial, refusal)
            if not self._traces:
                self._soon()

    async def settle(
        self, trace: Trace, *, is_users: bool, has_failed: bool, said: str, is_verdict: bool = False
    ) -> bool:
        """Ask about, or name, what a call was refused. Return whether the user has allowed any of it.

        `is_users` says that the user or the model is waiting for the call, and `said` is its outcome.
        """
        refusals = list(trace.refusals.values())
        weights = ("always", "to a user's call") if is_users or has_failed else ("always",)
        needed = [each.denial for each in refusals if each.matters in weights]
        if has_failed and not needed:
            needed = list(trace.refusals)[-MAX_ASKED_AT_ONCE:]
        if is_users:  # it may have looked long before, as it loaded, and complain only now
            needed += [each for each in (*trace.refusals, *self._probes) if each.wanted in said]
        if is_verdict:  # a guard may have looked for its rules as it loaded
            needed += self._unread
        self._probe([each for each in trace.refusals if each not in needed])
        return await self._decide(list(dict.fromkeys(needed)))

    def unread_settings(self, trace: Trace) -> list[Denial]:
        """List the files in Pi's folders that a call could not read, and that a grant would open."""
        return [each for each in trace.refusals if each in self._unread]

    def flush(self, *, has_failed: bool = False) -> None:
        """Name all that is still unsaid, with no question: the worker has ended, or has failed to load."""
        for denial in self._take_needs(has_failed):
            self._denials.report(denial)
        self._mention()
        for task in self._asking:
            task.cancel()

    async def _decide(self, needed: list[Denial]) -> bool:
        if any(map(self._allowance.has_allowed, needed)):
            return True  # it was allowed for another call, and this worker is still the old one
        by_words = {each.words: each for each in needed if self._allowance.can_ask([each])}
        asked = list(by_words.values())[:MAX_ASKED_AT_ONCE]
        for denial in needed:
            if all(denial.words != each.words for each in asked):
                self._denials.report(denial)
        return bool(asked) and await self._denials.decide(*asked)

    def _soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(GATHER_SECONDS, self._catch_up)

    def _catch_up(self) -> None:
        if needed := self._take_needs(has_failed=False):
            self._asking.add(task := asyncio.create_task(self._decide(needed)))
            task.add_done_callback(self._asking.discard)
        self._mention()

    def _take_needs(self, has_failed: bool) -> list[Denial]:
        """Empty the trace between calls. Return what is no mere probe."""
        refusals, self._between_calls = self._between_calls.refusals, Trace()
        needed = [each.denial for each in refusals.values() if has_failed or each.matters == "always"]
        self._probe([each for each in refusals if each not in needed])
        return needed

    def _probe(self, denials: list[Denial]) -> None:
        for denial in denials:
            if denial not in self._probes and len(self._probes) < MAX_NAMED:
                self._probes[denial] = None
                self._soon()

    def _mention(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._denials.mention([each for each in self._probes if not self._allowance.has_allowed(each)])

    def _refusal(self, kind: str, what: str) -> Refusal | None:
        """Return the refusal that an attempt meets with, if the sandbox is what makes it fail."""
        if not self._worker:
            return None
        package = self._denials.package
        match kind:
            case "process" if self._worker[0].process:
                self.note_effect()
                self._has_run_a_program = True
                for trace in self._traces:
                    trace.has_run_a_program = True
                return None
            case "process":
                return Refusal(Denial(package, kind, what[:500]), "always")
            case "network":
                return Refusal(Denial(package, kind, what[:500], obstacle=_PAST_THE_PROXY), "always")
            case "listen":
                denial = Denial(package, "never", "listen", "to listen on a port", obstacle=_UNREACHABLE)
                return Refusal(denial, "to a failure")
            case "secret":
                is_granted = names_secret(self._allowance.permissions.credentials, what)
                if is_granted or not self._places.env.get(what):
                    return None
                return Refusal(Denial(package, "credentials", what), "to a failure")
        return self._refusal_of_file(kind, os.path.realpath(what))

    def _refusal_of_file(self, kind: str, path: str) -> Refusal | None:
        assert self._worker
        profile, openings, temporary = self._worker
        access = profile.access(path)
        if kind == "add":
            if access == "write" and not path.startswith(temporary):
                self.note_effect()
            return None
        if f"{path}/".startswith(_HARMLESS) or (kind == "make" and access != "none" and os.path.isdir(path)):
            return None
        if kind in ("write", "make"):
            if access != "write":
                return Refusal(openings.denial(path, writes=True, is_folder=kind == "make"), "always")
            if not path.startswith(temporary):
                self.note_effect()
            return None
        if path == os.path.realpath(self._places.project_dir) and (kind == "look" or not entries_of(path)):
            return None  # it may be only the sandbox's own placeholder
        if hidden := openings.denial_in_home(path):
            return Refusal(hidden, "to a user's call")
        if access != "none" or path in profile.sealed or not os.path.lexists(path):
            return None
        is_on_the_way = any(
            each.startswith(f"{path.rstrip('/')}/") for each in (*profile.paths, f"{profile.cwd}/")
        )
        if kind == "look" and is_on_the_way:  # such a folder is there, and empty
            return None
        if Path(profile.cwd).parent.is_relative_to(path):  # a search up the tree must not ask for all of it
            return Refusal(Denial(self._denials.package, "read", path, obstacle=_ABOVE), "to a failure")
        is_sought = kind == "read" or openings.is_in_workspace(path)
        return Refusal(
            openings.denial(path, writes=False), "to a user's call" if is_sought else "to a failure"
        )


def _is_of_settings(denial: Denial) -> bool:
    is_file = denial.permission == "read" and os.path.isfile(denial.wanted)
    return is_file and any(word.startswith(_IN_PIS_FOLDERS) for word in denial.needs)
