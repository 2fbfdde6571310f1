"""The host's own part of the temporary folder, which a grant of that folder leaves out."""

import os
import stat
import tempfile
from pathlib import Path

from pi_sdk.errors import PiError


def hosts_folder() -> Path:
    """Return the path of that part. It is short, since a socket's whole path must fit in about 100 bytes."""
    usual = tempfile.gettempdir()
    is_too_long = len(os.fsencode(usual)) > 56 and os.access("/tmp", os.W_OK)
    return Path("/tmp" if is_too_long else usual, f"pi-host-{os.getuid()}")


def new_folder(prefix: str) -> str:
    """Make a folder in that part. The caller removes it."""
    parent = hosts_folder()
    parent.mkdir(mode=0o700, exist_ok=True)
    status = parent.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PiError(
            f"{parent} is not a folder of yours alone", "Remove it, or set TMPDIR to another folder."
        )
    return tempfile.mkdtemp(prefix=prefix, dir=parent)
