"""Confining a process to what it was granted, with the operating system as the enforcer.

`launcher.py` starts all confined code. `profile.py` says what it may reach, and one file for each mechanism
(bubblewrap, Landlock, Seatbelt) holds it to that.
"""

import importlib
import sys
from functools import cache

from pi_host.security.sandbox.interface import Mechanism

MECHANISMS = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")
LIMITS_MEMORY = sys.platform != "darwin"  # macOS refuses RLIMIT_DATA


def mechanism(name: str) -> Mechanism:
    """Import and return the mechanism of this name."""
    found: Mechanism = importlib.import_module(f"{__name__}.{name}")
    return found


@cache
def enforcer() -> str | None:
    """Return the name of the best mechanism that works on this machine, or None if none does."""
    return next((name for name in MECHANISMS if mechanism(name).works()), None)
