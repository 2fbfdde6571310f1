"""Running a command with no network but some ports of the host's loopback, which reach it by Unix sockets.

Run as a script with a folder of such sockets and a command, this is the side inside the namespace.
"""

import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def island(*ports):
    """Gives the words to put before a command."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        listeners = [socket.create_server(f"{folder}/{port}", family=socket.AF_UNIX) for port in ports]
        for port, listener in zip(ports, listeners, strict=True):
            _start(_relay, listener, socket.AF_INET, ("127.0.0.1", port))
        yield ["bwrap", "--unshare-net", "--dev-bind", "/", "/", sys.executable, "-I", __file__, folder]
        for listener in listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()


def _start(work, *arguments):
    (thread := threading.Thread(target=work, args=arguments, daemon=True)).start()
    return thread


def _relay(listener, family, address):
    with suppress(OSError):
        while True:
            _start(_join, listener.accept()[0], family, address)


def _join(near, family, address):
    with suppress(OSError), near, socket.socket(family) as far:
        far.connect(address)
        back = _start(_copy, far, near)
        _copy(near, far)
        back.join()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    for path in Path(sys.argv[1]).iterdir():
        _start(_relay, socket.create_server(("127.0.0.1", int(path.name))), socket.AF_UNIX, str(path))
    sys.exit(subprocess.call(sys.argv[2:]))
