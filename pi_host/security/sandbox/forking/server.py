"""The template's program: import what the host names, and fork when it asks.

It has one thread, and of the host's variables only the locale's. A launch's setup goes straight to the fork,
on a socket that the template never reads, so no fork finds another's secrets in the memory that it inherits.
"""

import gc
import importlib
import os
import signal
import socket
import sys
from types import ModuleType

from pi_host.security import sandbox
from pi_host.security.sandbox.forking import keeper
from pi_host.security.sandbox.linux import adopt_orphans

CONTROL = 3  # as in template.py


def serve() -> tuple[ModuleType, list[int]]:
    """Serve the host until it ends. This returns only in a fork, with its module and its descriptors."""
    # A sandbox cannot finish ending until its process is reaped, which falls here if its keeper is killed.
    adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=CONTROL) as control:
        while True:
            name, descriptors, _, _ = socket.recv_fds(control, 256, keeper.DESCRIPTORS)
            if not name:
                os._exit(0)
            if name.decode() not in sys.modules:
                getattr(importlib.import_module(name.decode()), "prepare", lambda: None)()
                gc.freeze()  # a collection in a fork would copy every page that it looks at
            if len(descriptors) == keeper.DESCRIPTORS and _is_fork():
                return sys.modules[name.decode()], descriptors
            for descriptor in descriptors:
                os.close(descriptor)


def _is_fork() -> bool:
    try:
        return os.fork() == 0
    except OSError:  # the host sees its sockets close, and starts the process in the usual way
        return False


def main() -> None:
    """Be the template, and in each fork go on to the module's `run`, confined."""
    gc.disable()
    for name in sandbox.MECHANISMS:
        sandbox.mechanism(name)
    template = os.getpid()
    module, descriptors = serve()
    setup, profile = keeper.fork_confined(template, descriptors)
    sys.argv = [str(module.__file__), *setup["arguments"]]
    gc.enable()
    module.run(setup, profile)


if __name__ == "__main__":
    main()
