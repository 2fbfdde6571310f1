"""Pi's libraries, which every TypeScript extension imports. This host pins them, so no lock does."""

import hashlib
from functools import cache
from pathlib import Path

from pi_common.modules import Module, modules_of
from pi_sdk.wire import loads

NAME = "the Node runtime"
LIBRARY = "@earendil-works/pi-coding-agent"
PINS = Path(__file__).with_name("runtime.json")  # written by scripts/follow_pi.py
NEVER_RUN = (".map", ".d.ts", ".d.mts", ".d.cts")  # left out: each file kept costs a `stat` at every start


@cache
def runtime_modules() -> list[Module]:
    """List Pi's libraries and all that they need, as this host pins them."""
    return modules_of(loads(PINS.read_bytes()))


def pi_version() -> str:
    """Return the release of Pi that this host follows."""
    return next(module.version for module in runtime_modules() if module.name == LIBRARY)


@cache
def runtime_key() -> str:
    """Return the key of Pi's libraries in the store."""
    return hashlib.sha256(PINS.read_bytes()).hexdigest()
