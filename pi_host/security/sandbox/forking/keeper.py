"""A fork of the template that makes one sandbox, forks the process into it, and tells the host how it ended.

The keeper stays outside the sandbox's space of processes, and all that is in there dies with it.
"""

import json
import os
import signal
import time
from typing import Any

from pi_host.security import sandbox
from pi_host.security.sandbox import entry
from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.linux import adopt_orphans, close_all_but, die_with_parent, exit_code_of

# The line to the host, which brings the setup and takes the keeper's id and the exit code. Then the
# handover of `entry.py`, and the process's stdin, stdout and stderr.
DESCRIPTORS = 5


def fork_confined(template: int, descriptors: list[int]) -> tuple[dict[str, Any], Profile]:
    """Be a keeper. This returns only in the confined process, with its setup and its profile.

    Until then stderr leads nowhere. If anything fails, the host starts the process afresh, and that says why.
    """
    line, handover, *streams = descriptors
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    die_with_parent(template)
    close_all_but(descriptors)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    os.write(line, b"%d\n" % os.getpid())
    with open(line, "rb", closefd=False) as source:
        setup = json.loads(source.readline()) | {"handover": handover}
    profile = Profile(*setup["profile"])
    os.chdir(profile.cwd)
    sandbox.mechanism(setup["mechanism"]).surround(profile, setup["words"])
    die_with_parent(template)  # a change of namespace can undo it
    adopt_orphans()  # so that the host's watch on memory still finds them
    if child := os.fork():
        for descriptor in (handover, *streams):
            os.close(descriptor)
        os.write(line, b"%d\n" % exit_code_of(child))
        os._exit(0)
    close_all_but([handover, *streams])
    _take_variables(setup["variables"])
    entry.enter(setup, profile)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    close_all_but([])
    return setup, profile


def _take_variables(variables: dict[str, str]) -> None:
    """Replace the template's variables, but for the LC_CTYPE that Python may have chosen as it started."""
    for name in os.environ.keys() - {"LC_CTYPE"}:
        del os.environ[name]
    os.environ.update(variables | dict(os.environ))
    time.tzset()
