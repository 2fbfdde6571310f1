"""Reading what was piped in, without waiting in silence for a pipe that nobody closes."""

import os
import select
import signal
import sys
import time

from pi_host.cli.output import note
from pi_sdk import PiError

MAX_STDIN_BYTES = 64 << 20
QUIET_SECONDS = 3


def piped(max_seconds: float | None = None) -> str:
    if sys.stdin.isatty():
        return ""
    handler = signal.signal(signal.SIGINT, lambda *_: sys.exit(128 + signal.SIGINT))
    try:
        return _read(sys.stdin.fileno(), max_seconds).decode("utf-8-sig", "replace").strip()
    finally:
        signal.signal(signal.SIGINT, handler)


def _read(descriptor: int, max_seconds: float | None) -> bytearray:
    data, began, is_told = bytearray(), time.monotonic(), False
    while True:
        if select.select([descriptor], [], [], 0.1)[0]:
            if not (chunk := os.read(descriptor, 1 << 20)):
                return data
            data += chunk
        waited = time.monotonic() - began
        if len(data) > MAX_STDIN_BYTES:
            raise PiError(f"stdin holds more than the limit of {MAX_STDIN_BYTES >> 20} MiB")
        if max_seconds is not None and waited > max(max_seconds, 0.1):
            raise PiError(f"stdin was still open at the budget of {max_seconds:g} seconds", "Add </dev/null.")
        if waited > QUIET_SECONDS and not is_told:
            note("Waiting for stdin to end. If nothing is coming, add </dev/null.")
            is_told = True
