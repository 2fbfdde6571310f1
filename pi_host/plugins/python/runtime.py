"""Python, as a `Runtime`."""

import os
from functools import partial
from typing import cast

from pi_host.plugins.extension import Extension, Runner
from pi_host.plugins.python.full_access import FullAccess
from pi_host.plugins.python.imported import Imported
from pi_host.plugins.runtime import Placement, Start
from pi_host.security.sandbox.interface import Program


def program(extension: Extension, start: Start) -> Program:
    setup: dict[str, object] = {
        "owner": list(extension.owner),
        "target": os.path.realpath(extension.target) if extension.is_file else extension.target,
        "importPaths": [os.path.realpath(path) for path in extension.import_paths],
        "root": extension.root,
        "bytecode": str(start.compiled),
        "dataDir": str(extension.data_dir(start.places)),
    }
    return Program(["-m", "pi_host.plugins.python.worker"], list(extension.import_paths), setup)


def runner(extension: Extension, placement: Placement) -> Runner:
    if extension.permissions is not None:
        return cast(Runner, placement.worker())
    places = placement.places
    here = partial(Imported, extension, places.cache_dir / "bytecode", partial(extension.data_dir, places))
    return FullAccess(extension, here, placement.worker) if extension.import_paths else here()
