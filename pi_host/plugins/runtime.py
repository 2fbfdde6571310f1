"""What runs an extension: one protocol, and a folder for each language."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pi_host.config.places import Places
from pi_host.plugins.extension import Extension, Runner, SessionFacts
from pi_host.security.sandbox.interface import Program
from pi_sdk.context import Link


class Placement(NamedTuple):
    """What a workspace offers to one extension's runtime."""

    places: Places
    all: Sequence[Extension]
    worker: Callable[[], Any]  # makes a `WorkerRunner` for it, confined as it must be
    shared: dict[str, Any]  # the runtime's own, which is handed on when the session changes
    link: Callable[[], Link]  # to the host, outside any call
    facts: Callable[[], SessionFacts]


class Start(NamedTuple):
    """The surroundings of a worker's process."""

    places: Places
    compiled: Path  # for code that it compiles; it may write here, and in `scratch`
    scratch: Path
    note: Callable[[str], object]


class Runtime(Protocol):
    def runner(self, extension: Extension, placement: Placement) -> Runner: ...

    def program(self, extension: Extension, start: Start) -> Program:
        """For a worker. It may block."""


def runtime_for(path: str) -> str:
    return "python" if path.endswith(".py") else "node"


def runtime_of(extension: Extension) -> Runtime:
    found: Runtime = importlib.import_module(f"pi_host.plugins.{extension.runtime}.runtime")
    return found
