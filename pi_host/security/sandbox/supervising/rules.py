"""What a profile lets a supervised process do with a real path."""

import os
from collections.abc import Mapping

from pi_host.security.sandbox.interface import LEAST_FIRST, Access, Profile, access_to

_GONE = " (deleted)"  # as the kernel marks the path of an open file that has lost its name


class Rules:
    """A profile's rules, by name. So they hold for a place that is missing, or that the user replaces."""

    def __init__(self, profile: Profile) -> None:
        frozen = [path for path in (*profile.pinned, *profile.absent) if profile.access(path) == "write"]
        self._paths: Mapping[str, Access] = {**profile.paths, **dict.fromkeys(frozen, "read")}
        self._sealed = set(profile.sealed)
        # Some file systems, such as a Mac's folder in a container, take `.GIT` for `.git`.
        least_last = sorted(self._paths.items(), key=lambda rule: -LEAST_FIRST.index(rule[1]))
        self._in_any_case = {path.casefold(): access for path, access in least_last}
        self._fixed: set[str] = set()
        for path in self._in_any_case:
            while path not in self._fixed:
                self._fixed.add(path)
                path = os.path.dirname(path)

    def may_read(self, path: str) -> bool:
        """Say whether a file may be read, or a folder listed."""
        return self._access(path) != "none" or path in self._sealed

    def may_write(self, path: str) -> bool:
        """Say whether a file may be changed, or made."""
        return self._access(path) == "write"

    def is_fixed(self, path: str) -> bool:
        """Say whether a path has a rule or leads to one, so that to move or replace it would evade that."""
        return path.casefold() in self._fixed

    def _access(self, path: str) -> Access:
        if not path.startswith("/"):
            return "none"
        found = [access_to(self._paths, path), access_to(self._in_any_case, path.casefold())]
        if path.endswith(_GONE):
            found.append(self._access(path.removesuffix(_GONE)))
        return min(found, key=LEAST_FIRST.index)
