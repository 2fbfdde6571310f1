"""What to tell the user about a denial: the change that would really allow it, if any would."""

import json
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from pi_common.permissions import Permissions
from pi_host.security.gate.leeway import Leeway
from pi_host.security.sandbox.denials import Denial
from pi_sdk import PiError

_NO_REMEDY = "No permission allows that."


class Grantee(NamedTuple):
    """A confined package or server, as `pi grant` knows it."""

    name: str  # for a server, mcp:NAME
    scope: str  # user, project, temporary, or builtin for the agent's own tools under --sandbox
    permissions: Permissions  # as it was loaded
    leeway: Leeway
    source: str = ""  # for `pi install`

    @property
    def is_installed(self) -> bool:
        """Whether a scope lists it, so that commands can change its grant."""
        return self.scope in ("user", "project")

    def can_be_granted(self, wanted: Permissions) -> bool:
        """Say whether `pi grant` would give it these permissions."""
        is_limited = self.leeway.is_beyond_policy(wanted) or self.leeway.is_undeclared(wanted)
        return self.is_installed and self.leeway.has_entry and not is_limited

    def command(self, verb: str, *words: str) -> str:
        """Return a command line of `pi` for its scope."""
        flags = ["-l"] if self.scope == "project" else []
        return shlex.join(["pi", verb, *flags, *words])


def wanted_for(denials: Sequence[Denial]) -> Permissions | None:
    """Return the permissions that would allow all of some denials, or None if none would."""
    from pi_common.manifest import parse_words  # a healthy start has no use for it

    words = [word for denial in denials for word in denial.words]
    if not all(denial.words for denial in denials) or not all(word.isprintable() for word in words):
        return None
    try:
        return parse_words(words, "a denial")
    except PiError:  # which `pi grant` would refuse too
        return None


def remedy_for(denials: Sequence[Denial], grantee: Grantee) -> str:
    """Return the sentence that follows some denials."""
    if obstacle := next((denial.obstacle for denial in denials if denial.obstacle), None):
        return obstacle
    if grantee.scope == "builtin":
        if denials[0].permission == "network":
            return f"To allow it, add --allow-host {denials[0].wanted}."
        return "That is outside the sandbox."
    wanted = wanted_for(denials)
    if wanted is None:
        return _NO_REMEDY
    if grantee.leeway.is_beyond_policy(wanted):
        return "Policy does not let it have that. `pi policy` shows the rules."
    if grantee.leeway.is_undeclared(wanted):
        return f"Its author can ask for that in pi.toml, under [permissions]: {_as_toml(wanted, grantee)}"
    if not grantee.is_installed:
        return "Only a package that is installed can be granted more."
    grant = grantee.command("grant", grantee.name, *wanted.as_typed())
    if not grantee.leeway.has_entry:
        return f"To allow it: {grantee.command('install', '--confine', grantee.source)} && {grant}"
    return f"To allow it: {grant}"


def reminder_for(grantee: Grantee, permissions: Permissions) -> str:
    """Say that something is confined, for a failure that its sandbox may have caused unseen."""
    held = shlex.join(permissions.as_typed()) or "no permissions"
    reminder = f"{grantee.name} is confined, with {held}, and so is each program that it starts."
    if not (grantee.is_installed and grantee.leeway.has_entry) or grantee.leeway.declared:
        return reminder
    command = grantee.command("grant", grantee.name)
    return f"{reminder} If it lacked a file, a program or a secret, the user can run: {command} KIND=VALUE"


def _as_toml(wanted: Permissions, grantee: Grantee) -> str:
    table = wanted.plus(grantee.leeway.declared or Permissions()).table()
    return ", ".join(f"{key} = {json.dumps(table[key])}" for key in wanted.as_written())
