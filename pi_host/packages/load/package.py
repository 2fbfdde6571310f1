"""A package as the agent is handed it: one that loads, or one that is held back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pi_common.permissions import Permissions
from pi_host.security.gate.leeway import Leeway
from pi_sdk.records import record

if TYPE_CHECKING:
    from pi_common.layouts.resources import Kind

EVERY_ENTRY = "*"


@record
class InstalledPackage:
    """A package that may load: where its files are, which of them are on, and what it may touch."""

    name: str  # two packages of different sources may share one
    version: str | None
    source: str
    scope: Literal["user", "project", "temporary"]
    root: Path
    digest: str
    modules: tuple[str, ...]
    import_paths: tuple[Path, ...]
    resources: Mapping["Kind", tuple[str, ...]]
    permissions: Permissions | None  # None is full access
    run: Literal["in-process", "isolated"]
    import_digests: Sequence[str]
    keys: Sequence[str]  # in the store: its own and its libraries'
    entry: str  # the id of the entry in the settings that it is there for
    leeway: Leeway = Leeway()  # how far `pi grant` can widen its permissions
    id: str = ""  # in the lock
    parts: Mapping[str, Any] = field(
        default_factory=dict
    )  # its servers, and what it has as another agent's plugin
    members: Sequence[str] = ()  # by name, if it is a bundle
    origin: str = ""
    identity: str = ""  # what its data folder belongs to
    served_by: str = ""
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # as it declares them
    config: dict[str, Any] = field(
        default_factory=dict
    )  # what its bundles set and, once configured, the rest
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # once configured; never cached

    @property
    def enforced(self) -> Permissions | None:
        """The permissions that a sandbox holds it to, or None if it runs with full access."""
        return (self.permissions or Permissions()) if self.run == "isolated" else None

    @property
    def credentials(self) -> tuple[str, ...]:
        """The variables and providers whose keys its permissions name."""
        return self.permissions.credentials if self.permissions else ()

    def may_guard(self) -> bool:
        """Whether it may guard tool calls, to judge by its files."""
        from pi_common.layouts.interface import Contents
        from pi_common.runnable import CommandHook
        from pi_host.packages.guarding import may_guard

        modules = dict.fromkeys(self.modules, "")
        hooks = [CommandHook.from_table(hook) for hook in self.parts.get("hooks", ())]
        return may_guard(Contents(modules=modules, resources=self.resources, hooks=hooks), self.root)


def servers_brought(packages: Iterable[InstalledPackage]) -> dict[str, tuple[InstalledPackage, str]]:
    """Map the name that each MCP server of these packages goes by to its package and its own name.

    If two use one name, the later is prefixed with its package's.
    """
    found: dict[str, tuple[InstalledPackage, str]] = {}
    for package in packages:
        for name in package.parts.get("servers", ()):
            found[_prefixed(package, name) if name in found else name] = package, name
    return found


def _prefixed(package: InstalledPackage, name: str) -> str:
    from pi_common.runnable import server_name

    return server_name(f"{package.name}-{name}")


class HeldBack(NamedTuple):
    """A package or loose file that is listed and does not load, or not all of which does."""

    name: str
    entry: str  # the id of its entry in the settings, or EVERY_ENTRY
    may_guard: bool
    is_read: bool = True  # False if nobody here has seen what it holds
