"""A refusal that knows which releases led to it, so that an update can hold those back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from pi_host.packages.lock import Pin
from pi_host.packages.sources.interface import RuledOut
from pi_host.security.gate.decision import Refused
from pi_sdk.errors import PiError


class ReleaseRefused(Refused):
    """A rule stands against a release. `suspects` are the releases that may have led to it, nearest first.

    With `is_of_release`, the first of them is refused itself, and not for something that it asks for.
    """

    def __init__(self, cause: PiError, suspects: Sequence[Pin], *, is_of_release: bool = True) -> None:
        super().__init__(cause.rule if isinstance(cause, Refused) else "", cause.message, cause.hint)
        self.suspects, self.is_of_release = suspects, is_of_release


@contextmanager
def suspecting(pins: Sequence[Pin]) -> Iterator[None]:
    """Put any refusal down to what these releases ask for."""
    try:
        yield
    except (Refused, RuledOut) as error:
        raise ReleaseRefused(error, pins, is_of_release=False) from None


def with_bringers(pin: Pin, pins: Iterable[Pin]) -> list[Pin]:
    """List a pin and then all that bring or need it, nearest first. A package brings its MCP servers."""
    found, others = [pin], list(pins)
    for brought in found:
        owner = (brought.server or "").rpartition("/")[0]
        for other in others:
            needs_it = other.server == brought.server and brought.id in other.dependencies
            owns_it = brought.requested and other.slot == owner
            if (needs_it or owns_it) and other not in found:
                found.append(other)
    return found
