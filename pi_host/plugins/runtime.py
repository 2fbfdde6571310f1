"""What runs an extension: one protocol, and a folder for each language."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pi_host.config.places import Places
from pi_host.plugins.extension import Extension, Runner, SessionFacts
from pi_sdk.context import Link

if TYPE_CHECKING:
    from pi_host.security.sandbox.interface import Program


class Placement(NamedTuple):
    """What a runtime may use to run one extension: the workspace's folders, workers and link."""

    places: Places
    all: Sequence[Extension]
    worker: Callable[[], Any]  # makes a `WorkerRunner` for it, confined as it must be
    shared: dict[str, Any]  # the runtime's own, which is handed on when the session changes
    link: Callable[[], Link]  # to the host, outside any call
    facts: Callable[[], SessionFacts]
    allowance: object = None  # if it is confined. A process is handed on only while this stays the same


class Start(NamedTuple):
    """The folders that a worker's program is given as it starts, and a way to tell the user something."""

    places: Places
    compiled: Path  # for code that it compiles; it may write here, and in `scratch`
    scratch: Path
    note: Callable[[str], object]
    memory_mb: int  # that it may use; 0 for no limit
    asked: float  # when the worker was asked for, by `time.monotonic`


class Runtime(Protocol):
    """Runs the extensions of one language. Each is the `runtime.py` of a folder here."""

    def runner(self, extension: Extension, placement: Placement) -> Runner:
        """Return what will run an extension: in this process, or in a worker."""

    def program(self, extension: Extension, start: Start) -> "Program":
        """Return the program of the extension's worker. This may block."""


def runtime_for(path: str) -> str:
    """Return the name of the runtime that a file needs, going by its ending."""
    return "python" if path.endswith(".py") else "node"


def runtime_of(extension: Extension) -> Runtime:
    """Import and return an extension's runtime."""
    found: Runtime = importlib.import_module(f"pi_host.plugins.{extension.runtime}.runtime")
    return found
