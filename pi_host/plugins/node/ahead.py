"""Starting the Node process with full access while the host is still importing, and checking packages' files.

It runs only Pi's libraries until it is told to load something. So a wrong guess costs no more than time.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pi_host.config.places import Places
from pi_sdk import PiError

if TYPE_CHECKING:
    from pi_host.plugins.workers.runner import WorkerRunner

_waiting: "dict[Places, WorkerRunner]" = {}  # one at most, as only the command line starts it


async def start_if_noted(places: Places, note: Callable[[str], None]) -> None:
    """Start the process, if the last session needed it as it began. Nothing is fetched on a guess."""
    if not _note(places).exists():
        return
    from pi_host.packages.libraries import has_libraries

    if not has_libraries(places):
        return
    from pi_host.config.owners import Owner
    from pi_host.plugins.extension import Extension
    from pi_host.plugins.workers.runner import worker_with_full_access

    nothing = Extension(Owner("builtin:node", "builtin"), "", "", runtime="node")
    _waiting[places] = worker = worker_with_full_access(nothing, places, note)
    with suppress(PiError):  # an extension that needs it reports that
        await worker.start()


def take(places: Places) -> "WorkerRunner | None":
    """Return the process that was started for these places, if there is one, which is then the caller's."""
    return _waiting.pop(places, None)


async def end_unused() -> None:
    """End a process that no extension has taken, and have the next session start none."""
    while _waiting:
        places, worker = _waiting.popitem()
        await worker.close()
        with suppress(OSError):
            _note(places).unlink()


def note_need(places: Places) -> None:
    """Note for the next session that this one needs the process as it begins."""
    with suppress(OSError):
        _note(places).touch()


def _note(places: Places) -> Path:
    return places.cache_dir / "starts-node-with-full-access"
