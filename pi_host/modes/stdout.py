"""Keeping stdout for results alone."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from pi_host.modes.signals import Signals
from pi_sdk.wire import dumps


class Stdout:
    """Takes the real stdout, and points descriptor 1 at stderr: no `print` or child process can write to it.

    Writes block when the reader is behind, so a slow reader slows the run and memory does not grow.
    """

    def __init__(self) -> None:
        sys.stdout.flush()
        self._file = open(os.dup(1), "wb", buffering=1 << 16)  # noqa: SIM115
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._on_closed: Callable[[], None] = lambda: None
        self.is_terminal = self._file.isatty()
        self._flush_is_due = False

    def signals(self, stop: Callable[[], object]) -> Signals:
        """With the loss of the reader as one of them."""
        signals = Signals(stop)
        self._on_closed = lambda: signals.receive(signal.SIGPIPE)
        return signals

    def write_json(self, value: Any) -> None:
        self.write(dumps(value) + b"\n")

    def write(self, data: bytes) -> None:
        """Lines written in one go of the event loop leave together."""
        self._guarded(self._file.write, data)
        if not self._flush_is_due:
            self._flush_is_due = True
            asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> None:
        self._flush_is_due = False
        self._guarded(self._file.flush)

    def _guarded(self, action: Callable[..., Any], *arguments: bytes) -> None:
        try:
            action(*arguments)
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                print(f"error: stdout: {error.strerror}", file=sys.stderr)
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._file.fileno())
            self._on_closed()
