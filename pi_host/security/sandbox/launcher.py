"""The first thing that a confined process does. As a program, it then becomes any other.

    python -m pi_host.security.sandbox.launcher PROGRAM [ARGUMENT...]

With no PROGRAM, it becomes the command that the supervisor describes.
Stdin begins with a line that holds a length, and that many bytes of JSON: the `mechanism`, the `profile`, and
how to reach the proxy. The rest of stdin is the program's.
"""

import json
import os
import resource
import socket
import sys
from contextlib import suppress
from typing import Any

from pi_host.security import sandbox
from pi_host.security.sandbox.interface import Profile


def confine() -> tuple[dict[str, Any], Profile]:
    """Returns all that stdin began with."""
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        size, data = int(stdin.readline()), b""
        while len(data) < size and (chunk := stdin.read(size - len(data))):
            data += chunk
    setup = json.loads(data)
    profile = Profile(*setup["profile"])
    if setup["mechanism"]:
        _enter(setup, profile)
    return setup, profile


def _enter(setup: dict[str, Any], profile: Profile) -> None:
    """With a network of its own, the process opens the proxy's port there and hands it to the host."""
    own_network, port = sandbox.mechanism(setup["mechanism"]).enter(profile), setup["proxyPort"]
    with socket.socket(fileno=setup["handover"]) as handover:
        if own_network:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                socket.send_fds(handover, [b"."], [listener.fileno()])
                port = listener.getsockname()[1]
    if port:
        names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "PI_PROXY")
        os.environ.update(dict.fromkeys(names, f"http://127.0.0.1:{port}"))
    if profile.memory_mb:
        with suppress(ValueError):  # the user's own limit is lower
            resource.setrlimit(resource.RLIMIT_DATA, (profile.memory_mb << 20,) * 2)


def _become_command(job: dict[str, Any]) -> None:
    os.write(job["telling"], b".")
    os.close(job["telling"])
    os.dup2(job["stdin"], 0)
    os.close(job["stdin"])
    try:
        os.chdir(job["cwd"])
        os.execvpe(job["command"][0], job["command"], job["env"] | dict(os.environ))
    except OSError as error:
        sys.exit(f"{error.filename or job['command'][0]}: {error.strerror}, in its sandbox")


if __name__ == "__main__":
    job = confine()[0]
    if sys.argv[1:]:
        os.execv(sys.argv[1], sys.argv[1:])
    _become_command(job)
