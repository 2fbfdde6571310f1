"""What two sets of permissions both allow."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import PurePath

from pi_common.permissions import Permissions

# To name one of these grants this machine, or its network, which no wildcard reaches.
_BEYOND_WILDCARDS = re.compile(r"\$|\[|.*:.*:|(localhost|[\d.]+)(:\d+)?$", re.I)


def narrowed(one: Permissions, other: Permissions) -> Permissions:
    """Return only what both sets of permissions allow."""
    return Permissions(
        agent=_agent(one, other),
        credentials=_common(one.credentials, other.credentials, _same),
        filesystem=_common(one.filesystem, other.filesystem, _place),
        network=_common(one.network, other.network, _host),
        process=one.process and other.process,
    )


def _agent(one: Permissions, other: Permissions) -> tuple[str, ...]:
    both = one.agent_in_effect & other.agent_in_effect
    if "tools" in both and not ("calls" in one.agent and "calls" in other.agent):
        both -= {"calls"}  # which goes without saying
    return tuple(sorted(both))


def _common(
    ones: Sequence[str], others: Sequence[str], meet: Callable[[str, str], str | None]
) -> tuple[str, ...]:
    """Pair up two lists. `meet` says what is left of its second entry within its first, if anything."""
    found = {meet(one, other) or meet(other, one) for one in ones for other in others}
    return tuple(sorted(entry for entry in found if entry))


def _same(wide: str, narrow: str) -> str | None:
    return narrow if wide == narrow else None


def _host(wide: str, narrow: str) -> str | None:
    if _BEYOND_WILDCARDS.match(narrow) and wide.startswith("*"):
        return None
    for host in (narrow.lower(), re.sub(r":\d+$", "", narrow.lower())):
        if wide.lower() in (host, "*") or (wide.startswith("*.") and host.endswith(wide[1:].lower())):
            return narrow
    return None


def _place(wide: str, narrow: str) -> str | None:
    outer, inner = (re.sub(r":(read|write)$", "", each) for each in (wide, narrow))
    if not _plain(inner).is_relative_to(_plain(outer)):
        return None
    return f"{inner}:read" if wide.endswith(":read") else narrow


def _plain(place: str) -> PurePath:
    """Resolve a place, so that a link in a granted folder grants nothing outside that folder."""
    place = os.path.expanduser(place)
    return PurePath(os.path.realpath(place) if os.path.isabs(place) else os.path.normpath(place))
