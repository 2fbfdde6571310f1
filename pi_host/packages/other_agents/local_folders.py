"""Keeping what is written for other agents out of the local packages that it is written from.

A package such as `./.claude` would take the copies for its own parts. Each install would copy them again,
and they would outlast the packages that they came from.
"""

from pathlib import Path

from pi_host.packages.other_agents.wanted import EVERY_AGENT, Wanted

_DEPTH_OF_PARTS = 2  # as in `skills/NAME`
_PLUGINS_LISTS = (".mcp.json", "mcp.json", "hooks.json")  # of servers or hooks, at a package's top


def keep_out_of(wanted: Wanted, package: str, root: Path) -> None:
    """Stop wanting all that would lie where a local package has its parts, and say so."""
    owners: set[str] = set()
    for path in list(wanted.copies):
        if path.is_relative_to(root) and len(path.relative_to(root).parts) <= _DEPTH_OF_PARTS:
            owners.add(wanted.copies.pop(path).package)
    for name in _PLUGINS_LISTS:
        owners.update(entry.package for entry in wanted.entries.pop(root / name, ()))
    if package in owners:
        what = "the parts that an agent reads from its folder as they are, past the gate"
        wanted.left_out.setdefault((package, EVERY_AGENT), []).append(what)
    if owners - {package}:
        wanted.failures.append(
            f"{root} is both an agent's folder and the local package {package}, so nothing else is written "
            "among its parts. Move the package to a folder of its own"
        )
