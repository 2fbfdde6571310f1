"""Running any command in a sandbox, with this process's stdin, stdout and stderr.

    python -I -m pi_host.security.sandbox.supervisor

`PI_CONFINE` holds what `commands.confined` made. This process stays outside, serves the proxy, and ends as
the command does. The command's variables take effect only once it is confined.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any

from pi_host.security import sandbox
from pi_host.security.sandbox.interface import Profile

VARIABLE = "PI_CONFINE"
NO_SANDBOX = 125  # its exit code when the command never ran


def supervise(job: dict[str, Any], scratch: str) -> int:
    profile, (ours, theirs), stdin = Profile(*job["profile"]), socket.socketpair(), os.dup(0)
    profile = profile._replace(paths=dict(sorted({**profile.paths, scratch: "write"}.items())))
    listener = socket.create_server(("127.0.0.1", 0)) if job["mechanism"] == "seatbelt" else None
    port = listener.getsockname()[1] if listener else None
    confined, telling = os.pipe()
    inside = [sys.executable, "-I", "-B", "-m", "pi_host.security.sandbox.launcher"]
    child = subprocess.Popen(
        [*sandbox.mechanism(job["mechanism"]).command(profile, port), *inside],
        stdin=subprocess.PIPE,
        pass_fds=[theirs.fileno(), stdin, telling],
        env={"TMPDIR": scratch},
    )
    signal.signal(signal.SIGTERM, lambda number, frame: child.kill())
    setup = job | {"profile": profile, "handover": theirs.fileno(), "proxyPort": port, "stdin": stdin}
    setup["telling"] = telling
    os.close(telling)
    assert child.stdin
    with suppress(BrokenPipeError), child.stdin, theirs:
        child.stdin.write(b"%d\n%s" % (len(data := json.dumps(setup).encode()), data))
    for descriptor in socket.recv_fds(ours, 1, 1)[1]:
        listener = socket.socket(fileno=descriptor)
    if listener:
        import threading

        threading.Thread(target=_serve_proxy, args=(job, profile.hosts, listener), daemon=True).start()
    is_confined, code = os.read(confined, 1), child.wait()
    return code if is_confined else NO_SANDBOX


def _serve_proxy(job: dict[str, Any], hosts: list[str], listener: socket.socket) -> None:
    import select

    select.select([listener], [], [])  # most commands never connect, and need none of these imports
    import asyncio
    from pathlib import Path

    from pi_host.config.places import Places
    from pi_host.security import log
    from pi_host.security.sandbox.proxy import Proxy
    from pi_sdk.network import NetworkRules

    def deny(host: str) -> None:
        print(f"{job['name']} wanted to reach {host}, which it may not", file=sys.stderr)
        places = Places(Path(job["cwd"]), Path(job["agentDir"]))
        log.record(places, "denied", package=job["name"], permission="network", wanted=host)

    async def serve() -> None:
        await Proxy(hosts, deny, NetworkRules.of(os.environ, job["httpProxy"])).serve(listener)
        await asyncio.Event().wait()

    asyncio.run(serve())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="pi-command-", ignore_cleanup_errors=True) as folder:
        try:
            code = supervise(json.loads(os.environ[VARIABLE]), os.path.realpath(folder))
        except Exception as failure:
            print(failure, file=sys.stderr)
            code = NO_SANDBOX
    sys.exit(code if code >= 0 else 128 - code)
