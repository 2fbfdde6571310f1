"""Getting a pin's files into the store, so that a report can read them with nothing installed."""

from pi_common.modules import modules_of
from pi_host.packages.lock import Pin
from pi_host.packages.resolve.fetcher import Artefact, Fetcher
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.sources.interface import Source


def artefact_of(pin: Pin, source: Source, fetcher: Fetcher) -> Artefact:
    """Return a pin's release from the store, or else from its source, with its signature verified afresh."""
    fetcher.screen(pin.name, pin.version, fetcher.subject(source, pin).origins)
    return fetcher.stored(source, pin, {}) or fetcher.fetch(source, pin, is_locked=True)


def key_with_modules(pin: Pin, artefact: Artefact, installed: Installation | None, fetcher: Fetcher) -> str:
    """Return the store's key for a release together with its npm dependencies. No install script is run."""
    if installed and installed.tree and pin.same_content(installed.pin) and pin.same_tree(installed.pin):
        return installed.tree
    if not (pin.modules or pin.links):
        return artefact.record.key
    return fetcher.trees.obtain(artefact.record, modules_of(pin.modules), pin.links, ())
