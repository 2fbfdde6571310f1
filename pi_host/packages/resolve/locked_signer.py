"""Whether the signer that a lock names still stands, as keys come and go in policy."""

from enum import Enum, auto

from pi_host.packages.lock import Pin
from pi_host.packages.resolve.fetcher import Artefact, Fetcher
from pi_host.packages.sources.interface import Source
from pi_sdk.errors import PiError


class LockedSigner(Enum):
    """What a release's signatures make of the signer in its pin."""

    HOLDS = auto()  # it is verified, or the pin names none
    REPLACED = auto()  # a signer whom policy lists for the package has signed the very same bytes
    UNCHECKED = auto()  # a signature that may be its own cannot be checked here
    WRONG = auto()


def locked_signer(source: Source, pin: Pin, artefact: Artefact, fetcher: Fetcher) -> LockedSigner:
    """Compare a pin's signer with the one that is verified for the pinned bytes."""
    if pin.signer is None or pin.signer.is_same(artefact.signer):
        return LockedSigner.HOLDS
    if fetcher.lists_all(source, pin, [artefact.signer]):
        return LockedSigner.REPLACED
    if artefact.doubt and not (artefact.signer and fetcher.rules.can_check(pin.signer)):
        return LockedSigner.UNCHECKED
    return LockedSigner.WRONG


def is_signed_again(source: Source, pin: Pin, fetcher: Fetcher) -> bool:
    """Say whether a signer whom policy lists has taken the place of a locked release's own.

    The release is fetched if need be. One that cannot be had is not known to be signed again.
    """
    try:
        fetcher.screen(pin.name, pin.version, fetcher.subject(source, pin).origins)
        artefact = fetcher.stored(source, pin, {}) or fetcher.fetch(source, pin, is_locked=True)
    except PiError:
        return False
    return locked_signer(source, pin, artefact, fetcher) is LockedSigner.REPLACED
