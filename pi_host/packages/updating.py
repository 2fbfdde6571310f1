"""Planning an update that holds back each release that is refused, and moves the rest."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pi_host.packages.lock import Pin
from pi_host.packages.resolve.bystanders import is_same_release
from pi_host.packages.resolve.graph import Conflict
from pi_host.packages.resolve.holds import Hold, Holds
from pi_host.packages.resolve.plan import HeldRelease, Plan
from pi_host.packages.resolve.planner import Planner
from pi_host.packages.resolve.refusals import ReleaseRefused
from pi_host.packages.scopes.installation import all_installations
from pi_host.packages.sources.parsing import kind_of
from pi_host.security.gate.decision import Refused
from pi_sdk.errors import PiError

MAX_RELEASES_TRIED = 5  # of one package, since each is downloaded to be judged


class _Reason(NamedTuple):
    """The newest release of a package that was tried, and the refusal for which it is held."""

    pin: Pin
    refusal: ReleaseRefused


@dataclass
class Update:
    """Plans one scope's update again and again, holding one more release back after each refusal."""

    planner: Planner
    only: Collection[str] | None  # these two are as for `Planner.plan`
    unlocked: Collection[str]
    named: Collection[str]  # the slots of what the command names, which must not be left where it is
    check: Callable[[Plan], None]  # raises if the plan could not be carried out
    _holds: dict[str, Hold] = field(default_factory=dict)  # these four are by slot
    _reasons: dict[str, _Reason] = field(default_factory=dict)
    _tries: Counter[str] = field(default_factory=Counter)
    _left: dict[str, Refused] = field(default_factory=dict)  # locked releases that are refused themselves

    def plan(self) -> Plan:
        """Return the plan that moves all that can move. Raises if holding releases back does not help."""
        plan = self._without_needless_holds(self._first_that_passes())
        after = {slot: item.pin for slot, item in all_installations(plan.after).items()}
        held = []
        for slot, (pin, refusal) in self._reasons.items():
            if slot in self.named and self._is_locked(after.get(slot, pin)):
                raise refusal
            if not self._is_locked(pin) or pin.slot not in plan.left_alone:
                held.append(HeldRelease(pin, refusal.message, _remedy(refusal)))
        return replace(plan, held=held)

    def _first_that_passes(self) -> Plan:
        while True:
            try:
                return self._attempt(self._holds)
            except ReleaseRefused as refusal:
                if not self._hold_one_more(refusal):
                    raise self._first_refusal_of_named() or refusal from None
            except Conflict:  # perhaps no release answers a range that was narrowed here
                narrowed = [slot for slot, hold in self._holds.items() if not hold.stays]
                if not narrowed:
                    raise
                self._holds[narrowed[-1]] = Hold()

    def _attempt(self, holds: Holds) -> Plan:
        planner = replace(self.planner, holds=dict(holds), refused=dict(self._left))
        plan = planner.plan(planner.listed, only=self.only, unlocked=self.unlocked, about=self.named)
        self.check(plan)
        return plan

    def _hold_one_more(self, refusal: ReleaseRefused) -> bool:
        """Hold the nearest suspect that can still be held, and say whether there was one."""
        for pin in refusal.suspects:
            if pin is refusal.suspects[0] and self._is_locked(pin) and refusal.is_of_release:
                if pin.slot not in {*self._left, *self.named}:
                    self._left[pin.slot] = refusal
                    return True
                continue
            old = next((each for each in self._locked if each.slot == pin.slot), None)
            if old and self._holds.get(pin.slot) != Hold():
                self._tries[pin.slot] += 1
                self._reasons.setdefault(pin.slot, _Reason(pin, refusal))
                self._holds.pop(pin.slot, None)  # so that the latest comes last
                self._holds[pin.slot] = self._hold_below(pin, old)
                return True
        return False

    def _hold_below(self, refused: Pin, old: Pin) -> Hold:
        """Let a package try the releases between its locked one and a refused one, if it has such."""
        has_tries_left = self._tries[refused.slot] < MAX_RELEASES_TRIED
        if kind_of(old).has_releases and has_tries_left and old.version and refused.version != old.version:
            return Hold(old.version, refused.version or "")
        return Hold()

    def _without_needless_holds(self, plan: Plan) -> Plan:
        """Free each package that was held on suspicion of bringing a refused release, and did not."""
        for slot, (pin, refusal) in list(self._reasons.items()):
            if pin is refusal.suspects[0] and refusal.is_of_release:
                continue
            with suppress(Refused, Conflict):
                plan = self._attempt({other: hold for other, hold in self._holds.items() if other != slot})
                del self._holds[slot], self._reasons[slot]
        return plan

    def _first_refusal_of_named(self) -> ReleaseRefused | None:
        """Return why a named package could not move, which says more than why it cannot stay."""
        reasons = (reason for slot, reason in self._reasons.items() if slot in self.named)
        return next((reason.refusal for reason in reasons), None)

    @property
    def _locked(self) -> list[Pin]:
        return [*self.planner.locked, *self.planner.served]

    def _is_locked(self, pin: Pin) -> bool:
        return any(is_same_release(pin, old) for old in self._locked)


def _remedy(refusal: Refused) -> str | None:
    """Say what would let a held release in. An advisory's own remedy is for whoever has that release."""
    if refusal.rule == "blockAdvisories":
        return "An update moves on once there is a release without that advisory."
    return refusal.hint


def require_progress(plans: Collection[Plan], *, is_of_everything: bool) -> None:
    """Raise if an update met with refusals and would move nothing, as it has then failed whole."""
    lines = [note.text for plan in plans for note in plan.notes_on_held()]
    if is_of_everything:
        lines += [str(refusal) for plan in plans for refusal in plan.left_alone.values()]
    if lines and not any(plan.writes_lock for plan in plans):
        raise PiError("\n".join(["nothing could be updated", *lines]))
