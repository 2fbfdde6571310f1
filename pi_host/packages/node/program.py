"""The Node on this user's PATH, and whether it is new enough for Pi's libraries."""

import re
import subprocess
from contextlib import suppress
from functools import cache

from pi_host.security.programs import behind_shim, find_program
from pi_sdk.errors import PiError

OLDEST = (22, 19)  # what Pi's libraries ask for


def require_node(*, is_confined: bool = False) -> str:
    """Return the path of a Node that is new enough, or raise with how to get one.

    For a sandbox it is the real program, where PATH may have a shim.
    """
    try:
        found = behind_shim(find_program("node")) if is_confined else find_program("node")
        version = version_of(found)
        if tuple(map(int, version.split("."))) < OLDEST:
            raise PiError(f"{found} is Node {version.rpartition('.')[0]}, which is too old")
    except PiError as error:
        raise PiError(
            error.message, "Install Node {}.{} or later, and put it on PATH.".format(*OLDEST)
        ) from None
    return found


@cache
def version_of(program: str) -> str:
    """Return the version of a Node as three numbers. Raises if it does not start."""
    said = ""
    with suppress(OSError, subprocess.SubprocessError):
        # As it ends, Node resets any terminal among its streams, though the editor has taken that meanwhile.
        said = subprocess.check_output(
            [program, "--version"], text=True, timeout=30, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
    match = re.match(r"v(\d+\.\d+\.\d+)", said)
    if not match:
        raise PiError(f"{program} does not start")
    return match[1]
