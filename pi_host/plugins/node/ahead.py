"""Starting the Node process with full access while the host is still checking the packages' files.

It runs only Pi's libraries until it is told to load something. So a wrong guess costs no more than time.
"""

from contextlib import suppress
from pathlib import Path

from pi_host.config.owners import Owner
from pi_host.config.places import Places
from pi_host.plugins.extension import Extension

AHEAD = "node, started ahead"  # the worker's key among what the runtimes share
NO_EXTENSION = Extension(Owner("builtin:node", "builtin"), "", "", runtime="node")


def was_needed(places: Places) -> bool:
    """Say whether the last session needed that process as it began."""
    return _note(places).exists()


def note_need(places: Places, is_needed: bool) -> None:
    """Note for the next session whether this one needs that process as it begins."""
    with suppress(OSError):
        if is_needed:
            _note(places).touch()
        else:
            _note(places).unlink()


def _note(places: Places) -> Path:
    return places.cache_dir / "starts-node-with-full-access"
