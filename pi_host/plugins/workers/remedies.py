"""What to tell the user about a worker's denial: the change that would allow it, if any would."""

import json
import shlex
from pathlib import Path

from pi_common.permissions import Permissions
from pi_host.plugins.extension import Extension
from pi_host.security.sandbox.denials import Denial
from pi_host.security.sandbox.interface import Profile

_NO_REMEDY = "No permission allows that."


def remedy_for(denial: Denial, extension: Extension, profile: Profile | None, workspace: Path) -> str:
    """Return the sentence that follows a denial. `profile` is the worker's, once it has started."""
    permission, wanted = denial.permission, denial.wanted
    is_of_a_file = permission in ("read", "write")
    sealed = profile.sealed_around(wanted) if is_of_a_file and profile else None
    if sealed:
        return (
            f"{sealed} has places for keys or start-up code, so a grant of it covers only the ordinary "
            "folders that are in it, and its ordinary files for reading."
        )
    if extension.owner.scope == "builtin":  # the agent's own tools, under --sandbox
        if permission == "network":
            return f"To allow it, add --allow-host {wanted}."
        return "That is outside the sandbox."
    if permission == "never" or (is_of_a_file and profile and _is_closed(wanted, profile)):
        return _NO_REMEDY
    if is_of_a_file:
        place = "workspace" if Path(wanted).is_relative_to(workspace) else wanted
        return _how_to_grant(extension, "filesystem", f"{place}:read" if permission == "read" else place)
    return _how_to_grant(extension, permission, wanted)


def _is_closed(path: str, profile: Profile) -> bool:
    closed = (place for place, access in profile.paths.items() if access == "none")
    return any(map(Path(path).is_relative_to, closed))


def _how_to_grant(extension: Extension, key: str, value: str) -> str:
    """Say how the user, or else the author, can add a value to a key of `[permissions]`."""
    if key == "process":
        word, line = "process", "process = true"
    else:
        granted = (extension.permissions or Permissions()).table()[key]
        if value in granted:
            return "It must go through the proxy in HTTPS_PROXY." if key == "network" else _NO_REMEDY
        word, line = f"{key}={value}", f"{key} = {json.dumps([*granted, value])}"
    if extension.grant_command:
        return f"To allow it: {extension.grant_command} {shlex.quote(word)}"
    return f"Its author can ask for that in pi.toml, under [permissions]: {line}"
