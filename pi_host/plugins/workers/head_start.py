"""Starting the workers' template before the host's own imports, where the last session needed it at once.

The program calls this first of all, so it imports nothing more unless it starts the template.
"""

import os
import sys
from collections.abc import Collection
from contextlib import suppress

# For each runtime, the module that its confined workers begin in. The quickest to import is first.
MODULES = {"node": "pi_host.security.sandbox.entry", "python": "pi_host.plugins.python.worker"}


def start_if_noted() -> None:
    """Start the template for the runtimes that the last session noted. A wrong note costs only time."""
    agent_dir = os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")
    _start([module for runtime, module in MODULES.items() if os.path.exists(_note(agent_dir, runtime))])


def start_for_command() -> None:
    """Start the template for a server or a hook, which is likely to be confined."""
    _start([MODULES["node"]])  # any command begins in the same module as Node does


def _start(modules: Collection[str]) -> None:
    # The number of a closed stream would go to the template's socket.
    if not modules or sys.platform != "linux" or None in (sys.stdin, sys.stdout, sys.stderr):
        return
    from pi_host.security.sandbox.forking.template import TEMPLATE

    for module in modules:
        TEMPLATE.preload(module)


def note_needs(agent_dir: os.PathLike[str], runtimes: Collection[str]) -> None:
    """Note the runtimes of the confined workers that a session needs as it begins."""
    for runtime in MODULES:
        path = _note(agent_dir, runtime)
        with suppress(OSError):  # there is none to remove, or the folder is read-only
            if runtime in runtimes:
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            else:
                os.remove(path)


def _note(agent_dir: str | os.PathLike[str], runtime: str) -> str:
    return os.path.join(agent_dir, "cache", f"starts-{runtime}-workers")
