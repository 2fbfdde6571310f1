"""Confining a process to what it was granted, with the operating system as the enforcer.

`launcher.py` starts all confined code. `profile.py` says what it may reach, and one file for each mechanism
(bubblewrap, Landlock, Seatbelt) holds it to that. None is used until it has passed its `proof`.
"""

import importlib
import sys
from functools import cache
from typing import TYPE_CHECKING

from pi_host.security.sandbox.interface import Mechanism

if TYPE_CHECKING:
    from pi_host.security.sandbox.proof_record import Proof
    from pi_sdk.errors import PiError

MECHANISMS = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")
LIMITS_MEMORY = sys.platform != "darwin"  # macOS refuses RLIMIT_DATA


def mechanism(name: str) -> Mechanism:
    """Import and return the mechanism of this name."""
    found: Mechanism = importlib.import_module(f"{__name__}.{name}")
    return found


@cache
def proved(*mechanisms: str) -> "Proof":
    """Return the proof of the first of these mechanisms that passes on this machine."""
    from pi_host.security.sandbox.proof_record import proof_of

    return proof_of(mechanisms)


def enforcer() -> str | None:
    """Return the name of the best mechanism that has passed its proof here, or None if none has."""
    return proved(*MECHANISMS).mechanism


def works(name: str) -> bool:
    """Say whether one mechanism, which may not be the best, passes its proof here."""
    return name in MECHANISMS and (name == enforcer() or proved(name).mechanism is not None)


def why_not_enforced() -> "PiError | None":
    """Return None if code can be confined here, and otherwise the cause with its remedy."""
    if enforcer():
        return None
    from pi_host.security.sandbox.proof.wording import as_error

    return as_error(proved(*MECHANISMS))
