"""What the gate answers: refused, in need of consent, or free to run with a grant."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from pi_host.security.audit.findings import Finding
from pi_host.security.gate.grants import Grant
from pi_host.security.gate.leeway import Leeway
from pi_host.security.policy.stack import LEVELS
from pi_sdk.errors import PiError
from pi_sdk.records import record

__all__ = ["LEVELS", "Decision", "Refused"]


class Refused(PiError):
    """One rule's refusal. `rule` is its key in policy.json, so that no code need read the message."""

    def __init__(self, rule: str, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.rule = rule


@record
class Decision:
    """The gate's answer about one candidate. It may run if there are no `refusals` and it `asks` nothing."""

    refusals: Sequence[Refused]
    level: str  # what policy makes of its signer
    grant: Grant  # what it gets, if it runs
    asks: Sequence[str] = ()  # in words: what the grant allows beyond what the user has agreed to
    withheld: frozenset[str] = frozenset()  # kinds of code that were never agreed to; the rest may run
    is_unlimited: bool = False  # it has code, and neither it nor its entry nor policy says how that runs
    leeway: Leeway = Leeway()  # how far the user can widen the grant
    heard: Sequence[Finding] = ()  # advisories and yanks of its releases, whether or not they refuse it

    @property
    def refusal(self) -> Refused | None:
        """The refusal to tell the user of, if there are any."""
        return self.refusals[0] if self.refusals else None

    def refusal_by(self, *rules: str) -> Refused | None:
        """Return the first refusal that one of these rules made."""
        return next((each for each in self.refusals if each.rule in rules), None)

    def apart_from(self, rule: str) -> Self:
        """Leave out one rule's refusals, for a caller that applies that rule at a later step."""
        return replace(self, refusals=[each for each in self.refusals if each.rule != rule])

    def raise_if_refused(self) -> None:
        """Raise the first refusal, if there are any."""
        if self.refusal:
            raise self.refusal
