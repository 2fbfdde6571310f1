"""What a process can reach, as the operating system enforces it. One file for each mechanism."""

import importlib
import sys
from functools import cache

from pi_host.security.sandbox.interface import Mechanism

MECHANISMS = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")
LIMITS_MEMORY = sys.platform != "darwin"  # macOS refuses RLIMIT_DATA


def mechanism(name: str) -> Mechanism:
    found: Mechanism = importlib.import_module(f"{__name__}.{name}")
    return found


@cache
def enforcer() -> str | None:
    """The name of the best mechanism that works on this machine."""
    return next((name for name in MECHANISMS if mechanism(name).works()), None)
