"""What an extension is about to run on: Pi's libraries, and compiled code. An install may not have made them.

A loose file has had no install, and a new host may compile in a new way.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pi_host.config.places import Places
from pi_host.packages.node.compiled import compile_trees, compiled_key
from pi_host.packages.node.runtime import runtime_key
from pi_host.packages.store.artefacts import PackageStore
from pi_host.packages.store.fence import fence_store
from pi_sdk.errors import PiError

_TO_MIRROR = (
    "They come with any TypeScript package. Ask someone who publishes there to mirror one, with this pi-host."
)


class Compiled(NamedTuple):
    """The real paths of a tree in the store and of its compiled form."""

    tree: str
    folder: str


def node_libraries(places: Places, note: Callable[[str], Any]) -> Compiled:
    """Return Pi's libraries, after fetching and compiling them if the store has no intact copy."""
    store, key = PackageStore(places), runtime_key()
    is_fetched = store.intact(key) is not None
    if not is_fetched or not store.intact(compiled_key(key)):
        from pi_host.packages.manager import ManagerOptions, managing
        from pi_host.web.network import offline_by_default

        if not is_fetched:
            note("Fetching Pi's libraries, which TypeScript extensions import. This is done once.")
        options = ManagerOptions(offline=offline_by_default(), tell=lambda each: note(str(each)))
        step = "fetched"
        try:
            with managing(places, options) as manager:
                manager.fetcher(manager.user).trees.obtain_runtime()
                store, step = PackageStore(manager.places), "compiled"
                compile_trees(store, [key])
        except PiError as error:
            from pi_host.packages.sources.mirror.client import NotMirrored

            hint = _TO_MIRROR if isinstance(error, NotMirrored) else error.hint
            raise PiError(f"Pi's libraries could not be {step}: {error.message}", hint) from None
    return _places_of(store, key)


def borrow_libraries(scratch: Places, lender: Places) -> None:
    """Link Pi's libraries into a scratch store, if the lender has them, so that no test downloads them."""
    lent, own = PackageStore(lender), PackageStore(scratch)
    keys = (runtime_key(), compiled_key(runtime_key()))
    if has_libraries(scratch) or not all(map(lent.intact, keys)):
        return
    fence_store(lender)
    for place in (Path(kind, key) for kind in ("trees", "records") for key in keys):
        (own.folder / place).parent.mkdir(parents=True, exist_ok=True)
        (own.folder / place).symlink_to(lent.folder / place)


def has_libraries(places: Places) -> bool:
    """Say whether the store has Pi's libraries at all, without checking them."""
    return PackageStore(places).tree(runtime_key()).is_dir()


def unchecked_libraries(places: Places) -> Compiled | None:
    """Return where `node_libraries` is going to find them, or put them back, if that is already certain."""
    store = PackageStore(places)
    found = _places_of(store, runtime_key())
    is_in_place = all(
        os.path.isdir(path) and path.startswith(os.path.realpath(store.folder)) for path in found
    )
    return found if is_in_place and store.is_writable else None


def compiled_package(places: Places, key: str) -> Compiled | None:
    """Return a stored package's compiled form, making it if need be. Without one, it compiles as it loads."""
    store = PackageStore(places)
    if store.intact(compiled_key(key)):
        return _places_of(store, key)
    if store.is_writable:
        with suppress(PiError, OSError), store.held(lambda waiting: None):
            compile_trees(store, [key])
    return _places_of(store, key) if store.intact(compiled_key(key)) else None


def _places_of(store: PackageStore, key: str) -> Compiled:
    return Compiled(os.path.realpath(store.tree(key)), os.path.realpath(store.tree(compiled_key(key))))
