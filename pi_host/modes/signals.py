"""Stopping in good order when asked to."""

import asyncio
import os
import signal
from collections.abc import Callable


class Signals:
    """The first SIGINT, SIGTERM or SIGHUP calls `stop`. A second ends the process at once."""

    def __init__(self, stop: Callable[[], object]) -> None:
        self.exit_code: int | None = None
        self._stop = stop
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self.receive, number)

    def receive(self, number: int) -> None:
        if self.exit_code and number != signal.SIGPIPE:
            os._exit(128 + number)
        self.exit_code = self.exit_code or 128 + number
        self._stop()
