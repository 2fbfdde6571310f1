"""What a proof means for the user: why nothing can be confined, or what holds and what is weaker."""

import sys
from collections.abc import Iterator

from pi_host.security.sandbox.proof_record import Proof
from pi_sdk.errors import PiError
from pi_sdk.text import printable

_PROVED = (
    "proved: a worker made a file and reached a granted host, "
    "and was kept from other files, .git, .pi and a direct connection"
)


def as_error(proof: Proof) -> PiError:
    """Return the cause and the remedy of a proof that no mechanism passed."""
    causes = "; ".join(_failures(proof)) or "no sandbox passed its proof"
    return PiError(f"nothing can be confined here ({causes})", _remedy(proof))


def findings(proof: Proof) -> Iterator[str]:
    """Word a proof that passed, a line at a time."""
    yield f"{proof.mechanism}, {_PROVED}"
    yield from (f"not used: {each}" for each in _failures(proof))
    yield from (f"weaker here: {each}" for each in _weaknesses(proof))


def _failures(proof: Proof) -> list[str]:
    return [f"{name}: {printable(cause)}" for name, cause in proof.failures.items()]


def _weaknesses(proof: Proof) -> Iterator[str]:
    if proof.mechanism == "seatbelt":
        yield "there is no limit on memory, and beyond this proof Seatbelt is untested"
        return
    from pi_host.security.sandbox import bubblewrap, landlock

    if proof.mechanism == "bubblewrap" and not bubblewrap.sets_modes():
        yield "with bubblewrap before 0.5, a hidden folder looks empty, and a read there is not named"
    if not proof.has_own_network:
        yield "with no user namespaces, confined code cannot listen on a port, and opens files more slowly"
        yield "it can learn that a hidden file or a process exists, and use your System V shared memory"
        if not landlock.keeps_signals_in():
            yield "before Linux 6.12, it can send signals to your other processes, and so end them"


def _remedy(proof: Proof) -> str:
    if sys.platform != "linux":
        return "Use a Linux container or virtual machine. On macOS, start pi outside any other sandbox."
    from pi_host.security.sandbox.bubblewrap import NOT_INSTALLED

    if proof.failures.get("bubblewrap", NOT_INSTALLED) == NOT_INSTALLED:
        return "Install bubblewrap, then run `pi doctor`."
    return (
        "Let bwrap make user namespaces (on Ubuntu, by an AppArmor profile; in a container, by its seccomp "
        "profile), or use Linux 6.2 or later with Landlock. Then run `pi doctor`."
    )
