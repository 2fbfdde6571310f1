"""Working where `~/.pi` is read-only: a package can still be tried, and nothing can be installed."""

from dataclasses import replace
from pathlib import Path

from pi_host.config.places import Places
from pi_sdk.errors import PiError


def with_spare_store(places: Places) -> Places:
    """Return places with a temporary store, so that a package can be tried where `~/.pi` is read-only."""
    import atexit
    import shutil
    import tempfile

    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="pi-store-"), ignore_errors=True)
    return replace(places, spare_dir=Path(folder))


def require_writable(places: Places) -> None:
    """Raise if these places have a spare store, which is to say that the real one is read-only."""
    if places.spare_dir:
        raise PiError(
            f"{places.agent_dir} is read-only",
            "Set PI_CODING_AGENT_DIR to a folder that you may write.",
        )
