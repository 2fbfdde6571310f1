"""What confined code may touch: the keys of `[permissions]`, as one frozen value."""

from collections.abc import Mapping
from typing import Any, Self

from pi_sdk.records import record

AGENT_PERMISSIONS = {
    "conversation": "read messages and events",
    "steer": "send messages, and change the input, context, prompt, model or active tools",
    "calls": "see tool calls and their results, and block calls",
    "tools": "see, block, rewrite, replace and call other tools",
    "providers": "see or alter model requests",
    "model": "ask a model its own questions",
    "events": "exchange events with other packages",
}
GIT = "git"  # as an entry of `filesystem`: objects and refs of its own in the project's repository
LIST_KEYS = ("agent", "credentials", "filesystem", "network")


@record
class Permissions:
    """What a package or server may touch. With no arguments, nothing.

    Full access is not one of these values: wherever permissions are optional, `None` stands for it.
    `manifest.parse_permissions` makes one from what a person wrote.
    """

    agent: tuple[str, ...] = ()  # keys of AGENT_PERMISSIONS
    credentials: tuple[str, ...] = ()  # names of variables and providers
    filesystem: tuple[str, ...] = ()  # `workspace` or a path, with `:read` if it may not write there
    network: tuple[str, ...] = ()  # hosts
    process: bool = False  # whether it may start programs

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """Rebuild permissions from what `table` gave. Nothing is checked again."""
        lists: dict[str, Any] = {key: tuple(table.get(key, ())) for key in LIST_KEYS}
        return cls(**lists, process=table.get("process", False))

    @property
    def agent_in_effect(self) -> frozenset[str]:
        """Its `agent` permissions with those that they include: `tools` includes `calls`."""
        included = ["calls"] if "tools" in self.agent else []
        return frozenset([*self.agent, *included])

    def table(self) -> dict[str, Any]:
        """Return every key as JSON, the way that locks, records and reports hold permissions."""
        lists: dict[str, Any] = {key: list(getattr(self, key)) for key in LIST_KEYS}
        return lists | {"process": self.process}

    def as_written(self) -> dict[str, Any]:
        """Return only the keys that allow something, the way that a person would write them."""
        return {key: value for key, value in self.table().items() if value}

    def words(self) -> list[str]:
        """List each single permission, such as `network example.com` or `process`."""
        words = [f"{key} {value}" for key in LIST_KEYS for value in getattr(self, key)]
        if self.process:
            words.append("process")
        return words

    def plus(self, more: "Permissions") -> "Permissions":
        """Return what either of the two allows."""
        lists: dict[str, Any] = {
            key: tuple(sorted({*getattr(self, key), *getattr(more, key)})) for key in LIST_KEYS
        }
        return Permissions(**lists, process=self.process or more.process)


def table_of(permissions: Permissions | None) -> dict[str, Any] | None:
    """Return permissions as JSON, where full access is null."""
    return None if permissions is None else permissions.table()


def permissions_of(table: Mapping[str, Any] | None) -> Permissions | None:
    """Rebuild what `table_of` gave."""
    return None if table is None else Permissions.from_table(table)


def locked_in_words(permissions: Permissions | None) -> str:
    """Put the permissions that a lock records into a few words."""
    import json

    if permissions is None:
        return "not limited by its pi.toml"
    given = permissions.as_written()
    return json.dumps(given) if given else "no permissions"
