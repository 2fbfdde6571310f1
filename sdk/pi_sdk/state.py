"""An extension's own document, kept in the session."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import field
from typing import Any, Generic, TypeVar

from pi_sdk.context import Context
from pi_sdk.errors import PiError
from pi_sdk.records import record

T = TypeVar("T")


@record
class State(Generic[T]):
    """A versioned JSON value saved in the session. Going back in the session's tree restores its old value.

    `migrations[n]` turns a value saved at version `n` into one for version `n + 1`.
    """

    name: str
    default: T
    version: int = 1
    migrations: Mapping[int, Callable[[Any], Any]] = field(default_factory=dict)

    async def load(self, ctx: Context) -> T:
        saved = await ctx._load_state(self.name)
        if saved is None:
            return deepcopy(self.default)
        steps = range(saved["version"], self.version)
        if saved["version"] > self.version or any(step not in self.migrations for step in steps):
            raise PiError(
                f"state {self.name!r} was saved at version {saved['version']}, "
                f"and this extension has no way from there to version {self.version}"
            )
        value: T = saved["value"]
        for step in steps:
            value = self.migrations[step](value)
        return value

    def save(self, ctx: Context, value: T) -> None:
        ctx._save_state(self.name, self.version, value)
