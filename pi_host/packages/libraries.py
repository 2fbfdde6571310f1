"""Pi's libraries, when an extension is about to need them. A loose file has had no install to fetch them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pi_host.config.places import Places
from pi_host.packages.node.runtime import runtime_key
from pi_host.packages.store.artefacts import PackageStore
from pi_sdk.errors import PiError


def node_libraries(places: Places, note: Callable[[str], Any]) -> Path:
    """Return the `node_modules` that holds Pi's libraries, fetching them if the store has no intact copy."""
    if not PackageStore(places).intact(runtime_key()):
        from pi_host.packages.manager import ManagerOptions, managing
        from pi_host.web.network import offline_by_default

        note("Fetching Pi's libraries, which TypeScript extensions import. This is done once.")
        try:
            with managing(
                places, ManagerOptions(offline=offline_by_default(), tell=lambda each: note(str(each)))
            ) as manager:
                manager.fetcher(manager.user).trees.obtain_runtime()
        except PiError as error:
            raise PiError(f"Pi's libraries could not be fetched: {error.message}", error.hint) from None
        places = manager.places
    return PackageStore(places).tree(runtime_key()) / "node_modules"
