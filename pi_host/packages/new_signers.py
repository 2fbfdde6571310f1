"""After policy's `signers` change: finding who else has signed the installed releases of a dropped signer."""

from contextlib import suppress
from dataclasses import replace

from pi_host.packages.report.pinned_files import artefact_of
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import Installation, all_installations
from pi_host.packages.scopes.locked import read_all_locked
from pi_host.security import log
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError


def with_dropped_signers(scope: ScopeFiles, rules: Rules) -> list[Installation]:
    """List what a scope has installed under a signer whom policy does not list for it."""
    items = all_installations(scope.state().now).values()
    return [item for item in items if item.key and rules.passes_over_signer_of(item.subject)]


def take_new_signers(scope: ScopeFiles, fetcher: Fetcher) -> None:
    """Record the listed signer, if there is one, of each such release. Call it with the store held.

    The bytes are those that the user agreed to, and the lock is left as it is.
    """
    state, found = scope.state(), dict[str, Installation]()
    locks = {locked.server: locked for locked in read_all_locked(scope)}
    for item in with_dropped_signers(scope, fetcher.rules):
        locked = locks.get(item.pin.server)
        source = locked.source(item.pin) if locked else None
        if source is None or not fetcher.store.intact(item.key or ""):  # a fetch would hide what changed
            continue
        with suppress(PiError):  # then it stays refused, and the refusal says what to do
            signer = artefact_of(item.pin, source, fetcher).signer
            if fetcher.lists_all(source, item.pin, [signer]):
                found[item.pin.slot] = replace(item, signer=signer)
    if not found:
        return
    packages = {**state.now.packages, **{slot: item.table() for slot, item in found.items()}}
    scope.switch(replace(state, now=replace(state.now, packages=packages)), {}, None)
    for item in found.values():
        log.record(scope.places, "signed again", package=item.pin.name, scope=scope.folder, new=item.signer)
