"""How far a package may move in an update, once a newer release of it has been refused."""

from collections.abc import Mapping
from typing import NamedTuple


class Hold(NamedTuple):
    """The versions that a package may move between. With none, it stays as it is locked."""

    at_least: str = ""
    below: str = ""

    @property
    def stays(self) -> bool:
        """Whether the package may not move at all."""
        return not self.below


Holds = Mapping[str, Hold]  # by `Pin.slot`


def holds_for(holds: Holds, server: str) -> dict[str, Hold]:
    """Pick out the holds on one MCP server's packages, by id."""
    prefix = f"mcp:{server} "
    return {slot.removeprefix(prefix): hold for slot, hold in holds.items() if slot.startswith(prefix)}
