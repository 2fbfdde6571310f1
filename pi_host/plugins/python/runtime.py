"""The runtime of Python extensions: whether each runs here or in a worker, and that worker's program."""

import os
from functools import partial
from typing import TYPE_CHECKING, cast

from pi_host.plugins.extension import Extension, Runner
from pi_host.plugins.python.full_access import FullAccess
from pi_host.plugins.python.imported import Imported
from pi_host.plugins.runtime import Placement, Start

if TYPE_CHECKING:
    from pi_host.security.sandbox.interface import Program


def program(extension: Extension, start: Start) -> "Program":
    """Return the Python worker's program, with the setup that tells it which extension to import."""
    from pi_host.plugins.node.memory import RESERVED_MB
    from pi_host.security.sandbox.interface import Program  # most sessions have no worker

    setup: dict[str, object] = {
        "owner": list(extension.owner),
        "target": os.path.realpath(extension.target) if extension.is_file else extension.target,
        "importPaths": [os.path.realpath(path) for path in extension.import_paths],
        "root": extension.root,
        "bytecode": str(start.compiled),
        "dataDir": str(extension.data_dir(start.places)),
    }
    worker = Program(["-m", "pi_host.plugins.python.worker"], list(extension.import_paths), setup)
    may_start_node = extension.permissions is not None and extension.permissions.process
    return worker._replace(reserved_mb=RESERVED_MB) if may_start_node else worker


def runner(extension: Extension, placement: Placement) -> Runner:
    """Return a worker for a confined extension, and for any other a runner in this process if it can be."""
    if extension.permissions is not None:
        return cast(Runner, placement.worker())
    places = placement.places
    here = partial(Imported, extension, places.cache_dir / "bytecode", partial(extension.data_dir, places))
    return FullAccess(extension, here, placement.worker) if extension.import_paths else here()
