"""The first thing that a confined process does. As a program, it then becomes any other.

    python -m pi_host.security.sandbox.entry PROGRAM [ARGUMENT...]

With no PROGRAM, it becomes the `command` that its setup describes.
Stdin begins with a line that holds a length, and that many bytes of JSON, the setup, from `launcher.py`: the
`mechanism`, the `profile`, and how to reach the proxy. The rest of stdin is the program's.
"""

import json
import os
import resource
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from pi_host.security import sandbox
from pi_host.security.sandbox.interface import Profile


def confine() -> tuple[dict[str, Any], Profile]:
    """Read the setup from stdin, confine this process for good, and return the setup and its profile."""
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        size, data = int(stdin.readline()), b""
        while len(data) < size and (chunk := stdin.read(size - len(data))):
            data += chunk
    setup = json.loads(data)
    profile = Profile(*setup["profile"])
    if setup["mechanism"]:
        enter(setup, profile)
    return setup, profile


def enter(setup: dict[str, Any], profile: Profile) -> None:
    """Enter the sandbox and say so, giving the host the socket on which to serve the proxy."""
    way_out, port = sandbox.mechanism(setup["mechanism"]).enter(profile), setup["proxyPort"]
    with socket.socket(fileno=setup["handover"]) as handover:
        if way_out:
            with way_out.source:
                socket.send_fds(handover, [b"."], [way_out.source.fileno()])
            port = way_out.port
        else:
            handover.send(b".")
    if port:
        names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "PI_PROXY")
        os.environ.update(dict.fromkeys(names, f"http://127.0.0.1:{port}"))
    if profile.memory_mb:
        with suppress(ValueError, OverflowError):  # the user's own limit is lower, or this one is vast
            resource.setrlimit(resource.RLIMIT_DATA, (profile.memory_mb << 20,) * 2)


def _become_command(setup: dict[str, Any], profile: Profile) -> None:
    if "stdin" in setup:
        os.dup2(setup["stdin"], 0)
        os.close(setup["stdin"])
    program, *arguments = setup["command"]
    if profile.access(program) == "none":  # a link to it is not there
        program = setup["realProgram"]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.chdir(setup["cwd"])
        os.execve(program, [program, *arguments], setup["env"] | dict(os.environ))
    except OSError as error:
        sys.exit(f"{error.filename or program}: {error.strerror}, in its sandbox")


def run(setup: dict[str, Any], profile: Profile) -> None:
    """Become the program that the arguments name, or else the setup's command."""
    if sys.argv[1:]:
        os.execv(sys.argv[1], sys.argv[1:])
    _become_command(setup, profile)


if __name__ == "__main__":
    run(*confine())
