"""A program that stands in for a confined command, for a library that insists on starting the process itself.

    python -I -S stand_in.py ADDRESS

It gives its stdin, stdout and stderr to the host's `Relay`, which launches the command on them, and it ends
as the command does. If it is killed, the host kills the command. It imports nothing of the host's.
"""

import os
import socket
import sys

TICKET_VARIABLE = "PI_RELAY_TICKET"
NOT_RUN = 125  # the exit code when the command never ran, or its end is not known


def main() -> int:
    """Hand over the streams, and return the command's exit code."""
    with socket.socket(socket.AF_UNIX) as host:
        try:
            host.connect(socket_address(sys.argv[1]))
            socket.send_fds(host, [os.environ[TICKET_VARIABLE].encode()], [0, 1, 2])
            code = host.recv(1)
        except OSError as error:
            print(f"the host that was to confine it cannot be reached: {error}", file=sys.stderr)
            return NOT_RUN
    return code[0] if code else NOT_RUN


def socket_address(written: str) -> str:
    """Return the address of a Unix socket. `@NAME` is one of Linux's, which has no file."""
    return "\0" + written[1:] if written.startswith("@") else written


if __name__ == "__main__":
    sys.exit(main())
