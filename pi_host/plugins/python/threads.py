"""Running an extension's plain functions so that one which never returns holds nothing up."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pi_sdk import PiError
from pi_sdk.process import kill_trees
from pi_sdk.system import children_of_thread

GRACE_SECONDS = 0.5
_ABANDONED = "abandoned"


async def invoke(function: Callable[..., Any], keywords: dict[str, Any], abort: threading.Event) -> Any:
    """Call an extension's function, in a thread unless it is async. Cancelling this sets `abort`."""
    try:
        if inspect.iscoroutinefunction(function):
            return await function(**keywords)
        value = await _in_thread(lambda: function(**keywords), abort)
        return await value if inspect.isawaitable(value) else value
    except asyncio.CancelledError:
        abort.set()
        raise
    except SystemExit as error:
        raise PiError(f"it tried to exit the program, with {error.code!r}") from None


async def _in_thread(function: Callable[[], Any], abort: threading.Event) -> Any:
    """Run a function in a daemon thread. A pool would fill up with hung calls, and wait for them at exit."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def run() -> None:
        try:
            ending: tuple[Any, BaseException | None] = (function(), None)
        except BaseException as error:
            ending = (None, error)
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(outcome.set_result, ending)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        value, error = await asyncio.shield(outcome)
    except asyncio.CancelledError:
        abort.set()
        _kill_children(thread)
        await asyncio.wait([outcome], timeout=GRACE_SECONDS)
        if not outcome.done():
            thread.name = _ABANDONED
        raise
    if error:
        raise error
    return value


def any_abandoned() -> bool:
    """Say whether a function that was told to stop is still running."""
    return any(thread.name == _ABANDONED for thread in threading.enumerate())


def _kill_children(thread: threading.Thread) -> None:
    """Kill the programs that a thread started, on systems that can list them."""
    if pids := children_of_thread(thread.native_id):
        kill_trees(pids)
