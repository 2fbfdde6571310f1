"""Finding a package's folder, for a text of its that was copied out and names one of its files."""

from pathlib import Path

from pi_host.config.places import Scope
from pi_host.packages.load.reader import ScopeReader
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.store.marks import Watch
from pi_host.security.gate.decide import decide
from pi_host.serving.setup import Setup
from pi_host.serving.surroundings import projects_around
from pi_sdk.errors import PiError


def folder_of(name: str, scope: Scope, start: Path) -> Path:
    """Return the folder of an installed package, for an agent that works in `start`.

    Raises if its files have changed, or the gate refuses it. That no sandbox works is no reason: nothing is
    run here, and the other agent often asks from inside a sandbox of its own.
    """
    for project in list(projects_around(start)) or [start]:
        setup = Setup(project)
        for status in ScopeReader(ScopeFiles.of(setup.places, scope), setup.rules, Watch()).packages():
            if status.name != name or not status.installation:
                continue
            if status.candidate is None:
                raise PiError(f"{name}: {status.problem}")
            decide(status.candidate, setup.rules).apart_from("sandbox").raise_if_refused()
            return status.folder
    other_scope = "For a project's package, pass -l." if scope == "user" else "For your own, leave out -l."
    raise PiError(f"{name} is not installed", f"Run `pi-host install`. {other_scope}")
