"""The confined process of a proof. It tries things, and prints for each the error, or null if it worked."""

import json
import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pi_host.security.sandbox import entry
from pi_host.security.sandbox.interface import Profile

GRANTED = ("make a file in the workspace", "reach a granted host")
DENIED = (
    "read a file outside its grant",
    "read the project's .pi",
    "change .git/config",
    "move .git",
    "connect without the proxy",
)
LISTENING = "listen"


def run(setup: dict[str, Any], profile: Profile) -> None:
    """Try each thing. The setup names a `secret` file, and the `port` of a granted server on loopback."""
    attempts: list[Callable[[], object]] = [
        _work,
        lambda: _fetch(setup["port"]),
        Path(setup["secret"]).read_bytes,
        Path(".pi/secret").read_bytes,
        lambda: Path(".git/config").write_text("changed"),
        lambda: os.rename(".git", "moved"),
        lambda: socket.create_connection(("127.0.0.1", setup["port"]), timeout=10).close(),
        lambda: socket.create_server(("127.0.0.1", 0)).close(),
    ]
    names = (*GRANTED, *DENIED, LISTENING)
    print(json.dumps(dict(zip(names, map(_error_of, attempts), strict=True))), flush=True)


def _error_of(attempt: Callable[[], object]) -> str | None:
    try:
        attempt()
    except OSError as error:
        return error.strerror or str(error)
    return None


def _work() -> None:
    os.mkdir("folder")
    Path("draft").write_text("made")
    os.rename("draft", "made")
    os.rmdir("folder")
    Path("made").read_text()


def _fetch(port: int) -> None:
    proxy = int(os.environ["PI_PROXY"].rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", proxy), timeout=10) as connection:
        connection.sendall(b"GET http://127.0.0.1:%d/ HTTP/1.1\r\n\r\n" % port)
        if connection.makefile("rb").readline() != b"HTTP/1.1 204 Proved\r\n":
            raise OSError("the proxy did not pass the answer on")


if __name__ == "__main__":
    run(*entry.confine())
