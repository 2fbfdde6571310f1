"""How far a user can widen what a confined package or server may touch."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, Self

from pi_common.permissions import Permissions, permissions_of, table_of
from pi_sdk.records import record


@record
class Leeway:
    """The limits that no `pi grant`, and no answer to a question, can pass. None is no limit."""

    declared: Permissions | None = None  # in its own pi.toml
    of_policy: Permissions | None = None
    has_entry: bool = False  # the settings, a bundle or `mcp.json` confine it, so there is a grant to add to

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """Rebuild what `table` gave."""
        return cls(permissions_of(table["declared"]), permissions_of(table["ofPolicy"]), table["hasEntry"])

    def table(self) -> dict[str, Any]:
        """Return it as JSON."""
        limits = {"declared": table_of(self.declared), "ofPolicy": table_of(self.of_policy)}
        return limits | {"hasEntry": self.has_entry}

    def allowed_of(self, wanted: Permissions) -> Permissions:
        """Return the part of some permissions that is within the limits."""
        from pi_host.security.gate.narrowing import narrowed  # a start has no use for it

        return reduce(narrowed, filter(None, [self.declared, self.of_policy]), wanted)

    def is_beyond_policy(self, wanted: Permissions) -> bool:
        """Say whether policy forbids any of these permissions."""
        return _is_beyond(wanted, self.of_policy)

    def is_undeclared(self, wanted: Permissions) -> bool:
        """Say whether its own pi.toml leaves out any of these permissions."""
        return _is_beyond(wanted, self.declared)


def _is_beyond(wanted: Permissions, limit: Permissions | None) -> bool:
    from pi_host.security.gate.grants import permissions_beyond  # a start has no use for these
    from pi_host.security.gate.narrowing import narrowed

    return limit is not None and bool(permissions_beyond(wanted, narrowed(limit, wanted)))
