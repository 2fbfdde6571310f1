"""The Node on this user's PATH, and whether it is new enough for Pi's libraries."""

import re
import subprocess
from contextlib import suppress
from functools import cache

from pi_host.security.programs import find_program
from pi_sdk.errors import PiError

OLDEST = (22, 19)  # what Pi's libraries ask for


def require_node() -> str:
    """Return the path of a Node that is new enough, or raise with how to get one."""
    try:
        found, version = find_program("node"), node_version()
        if tuple(map(int, version.split("."))) < OLDEST:
            raise PiError(f"{found} is Node {version.rpartition('.')[0]}, which is too old")
    except PiError as error:
        raise PiError(
            error.message, "Install Node {}.{} or later, and put it on PATH.".format(*OLDEST)
        ) from None
    return found


def node_version() -> str:
    """Return its version as three numbers. Raises if there is no Node that starts."""
    return _version_of(find_program("node"))


@cache
def _version_of(program: str) -> str:
    said = ""
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            [program, "--version"], text=True, timeout=30, stdin=subprocess.DEVNULL
        )
    match = re.match(r"v(\d+\.\d+\.\d+)", said)
    if not match:
        raise PiError(f"{program} does not start")
    return match[1]
