"""Connecting a supervised process to the host's proxy, and to nothing else.

Nothing listens at the proxy's address, so no other user of the machine can reach it. The supervisor makes a
connected pair, gives one end to the host, and puts the other in place of the process's socket.
"""

import errno
import os
import socket
import struct

from pi_host.security.sandbox.supervising.caller import Caller, as_int, failure, real_path

PROXY_PORT = 61080
_PORT, _LOOPBACK = struct.pack("!H", PROXY_PORT), bytes([127, 0, 0, 1])
_OF_IPV4 = struct.pack("H", socket.AF_INET) + _PORT + _LOOPBACK
_OF_IPV6 = struct.pack("H", socket.AF_INET6) + _PORT + bytes(14) + b"\xff\xff" + _LOOPBACK


def connect(host: socket.socket, caller: Caller, theirs: int, address: int, size: int, *_: int) -> None:
    """Make the call `connect`. `host` takes the proxy's end of each connection."""
    if not caller.read(address, min(size & 0xFFFF, len(_OF_IPV6))).startswith((_OF_IPV4, _OF_IPV6)):
        raise failure(errno.EPERM)
    if not real_path(caller.file(theirs)).startswith("socket:"):
        raise failure(errno.ENOTSOCK)
    flags = int(caller.fact(f"fdinfo/{as_int(theirs)}", "flags"), 8)
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as near:
        near.settimeout(5)
        listener.settimeout(5)
        near.connect(listener.getsockname())
        far, peer = listener.accept()
        with far:
            if peer != near.getsockname():  # another process came first
                raise failure(errno.ECONNREFUSED)
            socket.send_fds(host, [b"."], [far.fileno()])
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        near.setblocking(not flags & os.O_NONBLOCK)
        caller.replace(as_int(theirs), near.fileno(), flags)
