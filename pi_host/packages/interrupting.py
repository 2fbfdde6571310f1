"""Letting Ctrl-C stop a change of packages that is made inside an event loop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopped_by_ctrl_c() -> Iterator[None]:
    """Have Ctrl-C raise KeyboardInterrupt in this block.

    asyncio only cancels a task at its next `await`, by when a blocking install would have gone through.
    """
    if threading.current_thread() is not threading.main_thread():  # which alone hears signals
        yield
        return
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
